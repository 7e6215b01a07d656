"""examples/overflow, with a real libvirt host that has no room, and the simulator for EC2."""

from pathlib import Path

import pytest
import yaml

from testbed import autoscaler
from testbed.certs import Authority
from tests.support import libvirt_hosts, tiny_guest
from tests.support.ec2 import IMAGE
from tests.support.provider import Provider
from tests.support.waiting import until
from tests.support.wire import OUT_OF_RESOURCES

EXAMPLE = Path(__file__).parents[3] / "examples/overflow"
CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"

needs_autoscaler = pytest.mark.skipif(not autoscaler.binary(), reason="needs CLUSTER_AUTOSCALER")


def example(name):
    return yaml.safe_load((EXAMPLE / name).read_text())


@pytest.fixture(scope="module")
def host():
    """With no bridge: nothing is ever launched on it."""
    with libvirt_hosts.running_host() as host:
        yield host


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "certificates")


@pytest.fixture
def provider(ec2, cluster, kubelets, host, authority, tmp_path):
    config = example("hotnode.yaml")
    del config["listen"]
    config["kubernetes"] = {"kubeconfig": cluster.kubeconfig}
    config["backends"]["kvm"] |= libvirt_hosts.settings([host.uri], reserved={"memory": "1Pi"})
    workers, burst = config["groups"].values()
    workers["machine"]["image"] = tiny_guest.SETTINGS["image"]
    burst["machine"] |= {
        "image": IMAGE,
        "subnets": ec2.subnets[:2],
        "securityGroups": [ec2.security_group],
    }
    with Provider(tmp_path, config, authority=authority) as provider:
        yield provider


def autoscale(provider, cluster):
    return autoscaler.Autoscaler(
        [autoscaler.binary()],
        provider.directory,
        kubeconfig=cluster.kubeconfig,
        provider_port=provider.address.rpartition(":")[2],
        identity=provider.identity,
        options={"expander": "priority", "scan-interval": "1s"},
    )


def test_a_full_libvirt_group_is_out_of_resources_while_ec2_scales(ec2, cluster, host, provider):
    client = provider.client
    client.increase("workers", 1)
    [(slot, error)] = until(lambda: client.refresh().failed("workers")).items()
    assert error.instanceErrorClass == OUT_OF_RESOURCES
    client.delete("workers", slot)
    cluster.create_pod("web", cpu=1, nodeSelector={"pool": "general"})
    provider.add("burst")
    assert until(cluster.running_pods)["web"]["spec"]["nodeName"] == ec2.aws.instances()[0].id
    assert (client.refresh().target("workers"), host.domains()) == (0, [])


@needs_autoscaler
def test_the_autoscaler_tries_libvirt_first_and_overflows_to_ec2(ec2, cluster, host, provider):
    cluster.api.create(CONFIG_MAPS, example("priority-expander.yaml"))
    with autoscale(provider, cluster):
        cluster.create_workload("Deployment", "web", cpu="1500m", replicas=2)
        until(lambda: len(cluster.running_pods()) == 2, "the pods to run on EC2")
    assert len(ec2.aws.instances()) == 2
    assert {failure["group"] for failure in provider.status()["failures"]} == {"workers"}
    assert (provider.client.refresh().target("workers"), host.domains()) == (0, [])


@needs_autoscaler
def test_the_autoscaler_tries_three_full_groups_once_each_and_then_the_fourth(
    ec2, cluster, kubelets, serve, authority
):
    kinds = ["m5.large", "c5.large", "r5.large", "t3.large"]
    ec2.aws.is_full = lambda kind, zone, market: kind != kinds[-1]
    priorities = example("priority-expander.yaml")
    ranks = {len(kinds) - index: [kind[:2]] for index, kind in enumerate(kinds)}
    priorities["data"]["priorities"] = yaml.safe_dump(ranks)
    cluster.api.create(CONFIG_MAPS, priorities)
    groups = {kind[:2]: {"machine": ec2.machine(instanceType=kind)} for kind in kinds}
    with autoscale(serve(groups, cluster, authority), cluster):
        cluster.create_pod("web", cpu=1)
        until(cluster.running_pods)
    assert [each["InstanceType"] for each in ec2.requests("RunInstances")] == kinds
