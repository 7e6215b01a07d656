from contextlib import contextmanager

import pytest

from cloudprovider.sdk.conformance import Conformance, Subject
from tests.support.ec2_groups import group_of


class TestEc2(Conformance):
    @pytest.fixture
    def subject(self, ec2, connect):
        ec2.aws.is_full = lambda kind, zone, market: kind == "m5.24xlarge"

        @contextmanager
        def handmade(cluster):
            identity = ec2.by_hand({"Name": "pet", "hotnode:adoptable": cluster})
            yield "pet"
            ec2.client.terminate_instances(InstanceIds=[identity])

        return Subject(
            backend=connect,
            group=group_of(ec2.machine(subnets=ec2.subnets), types=["m5.xlarge"]),
            oversized_group=group_of(ec2.machine(instanceType="m5.24xlarge")),
            misconfigured_group=group_of(ec2.machine(image="ami-0bad")),
            silence=ec2.outage,
            resources=ec2.aws.resources,
            handmade=handmade,
        )
