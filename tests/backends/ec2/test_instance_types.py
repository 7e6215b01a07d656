"""Groups with an ordered list of instance types."""

from pathlib import Path

import pytest

from cloudprovider import config
from cloudprovider.bootstrap import TYPE_LABELS
from cloudprovider.sdk import MisconfiguredError
from providers.ec2.catalog import InstanceType
from tests.support.ec2 import ZONES
from tests.support.ec2_groups import group_of, running, with_types

ONE_TYPE = b"""
apiVersion: hotnode/v1
cluster: lab
backends:
  aws: {type: ec2, region: eu-west-1}
groups:
  burst:
    backend: aws
    maxSize: 3
    machine: {instanceType: m5.large, image: ami-0abc, subnets: [subnet-0a], market: spot}
"""


def test_a_group_of_one_type_keeps_the_digests_of_the_first_release():
    group = config.parse(ONE_TYPE, "config", Path()).groups["burst"]
    assert (group.hardware_digest, group.launch_digest) == ("00abf35724cf", "fac3eb581a8f")


def test_every_type_is_tried_as_spot_before_any_on_demand(ec2, backend):
    keys = with_types(ec2.machine(market="spot-or-on-demand"), "m5a.large", "m5.large")
    placements = backend.describe(group_of(keys)).placements
    assert [(each.rank, each.variant.partition("/")[2]) for each in placements] == [
        (0, "spot/m5a.large"),
        (1, "spot/m5.large"),
        (2, "on-demand/m5a.large"),
        (3, "on-demand/m5.large"),
    ]
    assert running(backend, keys, placement=1).type == "m5.large"


def test_the_shape_promises_only_what_every_type_has(ec2, backend):
    shape = backend.describe(group_of(with_types(ec2.machine(), "m5.large", "m4.large")))
    assert shape.labels.keys().isdisjoint(TYPE_LABELS)
    assert shape.max_pods == 20  # An m5.large has 29.


@pytest.mark.parametrize(
    ("types", "reason"),
    [
        (
            ["m5.large", "m5a.large", "c5.xlarge"],
            "and c5.xlarge differ in vCPUs (2 and 4)",
        ),
        (["m5.large", "c5.large"], "differ in memory (8Gi and 4Gi)"),
        (["m5.large", "m6g.large"], "differ in architecture (x86_64 and arm64)"),
        (["m5.xlarge", "g4dn.xlarge"], "differ in GPUs (none and 1 nvidia.com/gpu)"),
        (["g6.xlarge", "g6f.xlarge"], "(1 nvidia.com/gpu and 0.125 nvidia.com/gpu)"),
        (["m5.large", "m5.imaginary"], "no instance type m5.imaginary"),
    ],
)
def test_types_that_one_template_cannot_stand_for_are_refused(ec2, backend, types, reason):
    group = group_of(with_types(ec2.machine(), *types))
    with pytest.raises(MisconfiguredError):
        backend.describe(group)
    [finding] = backend.check([group])
    assert reason in finding.problem


def test_check_rehearses_each_type_and_each_subnet_but_not_each_pair(ec2, backend):
    keys = with_types(ec2.machine(subnets=ec2.subnets), "m5.large", "m5a.large")
    assert backend.check([group_of(keys)]) == []
    runs = [each.parameters for each in ec2.calls if each.action == "RunInstances"]
    assert {each["InstanceType"] for each in runs} == {"m5.large", "m5a.large"}
    assert ({each["SubnetId"] for each in runs}, len(runs)) == (set(ec2.subnets), 4)


def test_a_slice_of_a_gpu_is_found_though_botocore_is_too_old_to_count_it():
    facts = {"GpuInfo": {"Gpus": [{"Name": "L4", "Manufacturer": "NVIDIA", "Count": 0}]}}
    assert InstanceType(facts).gpus == {"nvidia.com/gpu": 1}


def test_each_node_has_its_own_type_and_zone_and_the_template_neither(
    ec2, cluster, kubelets, serve
):
    keys = with_types(ec2.machine(subnets=ec2.subnets[:2]), "m5.large", "m5a.large")
    provider = serve({"burst": {"machine": keys}}, cluster)
    provider.add("burst")
    ec2.aws.is_full = lambda kind, zone, market: kind == "m5.large"
    provider.client.refresh().increase("burst", 1)
    provider.wait_for(2)

    instances, labels = ec2.aws.instances(), (*TYPE_LABELS, "topology.kubernetes.io/zone")
    assert [(each.type, each.zone) for each in instances] == [
        ("m5.large", ZONES[0]),
        ("m5a.large", ZONES[1]),
    ]
    for each in instances:
        found = cluster.node(each.id)["metadata"]["labels"]
        assert [found[key] for key in labels] == [each.type, each.type, each.zone]
        assert f"topology.kubernetes.io/zone={each.zone}" in each.user_data.decode()
    assert set(provider.client.refresh().template("burst").metadata.labels).isdisjoint(labels)
