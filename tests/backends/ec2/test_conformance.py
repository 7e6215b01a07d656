from contextlib import contextmanager

import pytest

from cloudprovider.sdk.conformance import Conformance, Subject
from tests.support.ec2_groups import group_of, instance_id
from tests.support.ec2_queues import spot_warning


class TestEc2(Conformance):
    @pytest.fixture
    def subject(self, ec2, connect):
        queue = ec2.sqs.create_queue()
        ec2.aws.page_limit = 2
        ec2.aws.is_full = lambda kind, zone, market: kind == "m5.24xlarge"

        @contextmanager
        def handmade(cluster):
            identity = ec2.by_hand({"Name": "pet", "hotnode:adoptable": cluster})
            yield "pet"
            ec2.client.terminate_instances(InstanceIds=[identity])

        def backend(cluster):
            queue.redeliver()  # As if the restart had outlasted the time that SQS hides a message.
            return connect(cluster, interruption_queue=queue.name, launch_rate=100)

        return Subject(
            backend=backend,
            group=group_of(ec2.machine(subnets=ec2.subnets), types=["m5.xlarge"]),
            oversized_group=group_of(ec2.machine(instanceType="m5.24xlarge")),
            misconfigured_group=group_of(ec2.machine(image="ami-0bad")),
            silence=ec2.outage,
            resources=ec2.aws.resources,
            handmade=handmade,
            power_off=lambda machine: ec2.client.stop_instances(InstanceIds=[instance_id(machine)]),
            user_data=lambda machine: ec2.instance(instance_id(machine)).user_data.decode(),
            warn=lambda machine: queue.send(spot_warning(instance_id(machine))),
            crowd=5,
        )
