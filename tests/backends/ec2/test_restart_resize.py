"""`hotnode resize` on EC2, with a real API server."""

import pytest

from cloudprovider.rpc.generated import admin_pb2
from tests.support.cluster import NODES
from tests.support.ec2_groups import after_listings
from tests.support.waiting import until

SHIELD = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
TYPE_LABELS = "node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"
RESIZE = {"mode": "restart", "types": ["m5.2xlarge", "m6g.xlarge", "m5.xlarge", "m5.large"]}


@pytest.fixture
def provider(cluster, kubelets, serve):
    return serve({"burst": {"resize": RESIZE}}, cluster)


@pytest.fixture
def machine(provider):
    [machine] = provider.add("burst")
    return machine


def node_facts(cluster, machine):
    """CPUs, the type that its labels name, and whether it is cordoned and shielded."""
    node = cluster.node(machine["node"])
    [kind] = {node["metadata"]["labels"][key] for key in TYPE_LABELS}
    is_shielded = SHIELD in node["metadata"].get("annotations", {})
    marks = node["spec"].get("unschedulable", False), is_shielded
    return node["status"]["capacity"]["cpu"], kind, *marks


def instances(ec2):
    return [(each.type, each.state) for each in ec2.aws.instances()]


def test_the_smallest_type_that_fits_is_chosen_and_the_template_stays(
    ec2, cluster, provider, machine
):
    until(lambda: provider.status()["groups"][0]["template"] == "recorded")
    template = provider.client.refresh().template_resources("burst")
    provider.cli("resize", machine["providerId"], "--cpu", 3)
    assert instances(ec2) == [("m5.xlarge", "running")]
    assert node_facts(cluster, machine) == ("4", "m5.xlarge", False, False)
    assert provider.client.refresh().group_of(machine["providerId"]) == "burst.resized"
    assert provider.client.template_resources("burst") == template


def test_the_old_type_label_does_not_return_with_kubelet(ec2, cluster, provider, machine):
    assert node_facts(cluster, machine)[1] == "m5.large"
    assert b"instance-type" not in ec2.aws.instances()[0].user_data
    provider.cli("resize", machine["name"], "--cpu", 4)
    # As a kubelet does at each start, if it has them among its flags.
    old = {"metadata": {"labels": dict.fromkeys(TYPE_LABELS, "m5.large")}}
    cluster.api.patch(f"{NODES}/{machine['node']}", old)
    until(lambda: node_facts(cluster, machine)[1] == "m5.xlarge", "the true type", timeout=20)


def test_a_kill_after_each_step_is_survived(ec2, cluster, kubelets, provider, machine):
    cluster.create_pod("web", labels={"app": "web"})
    until(cluster.running_pods)
    kubelets.set(finish_pods=False, follow_resizes=False)
    steps = [
        ec2.hold(action)
        for action in ("StopInstances", "ModifyInstanceAttribute", "StartInstances")
    ]
    provider.admin.Resize(admin_pb2.ResizeRequest(machine=machine["name"], cpu=4))

    def kill():
        provider.kill()
        assert node_facts(cluster, machine)[2:] == (True, True)
        provider.start()

    def resize():
        return provider.machines()[machine["name"]]["resize"]

    until(lambda: "deletionTimestamp" in cluster.pod("web")["metadata"], "the eviction")
    kill()
    after_listings(ec2)
    assert not ec2.requests("StopInstances")
    kubelets.set(finish_pods=True)
    for step in steps:
        step.wait()
        kill()
    until(lambda: resize()["step"] == "confirm")
    kill()
    kubelets.set(follow_resizes=True)
    until(lambda: resize()["state"] != "running")
    assert (resize()["state"], resize()["error"]) == ("done", "")
    assert instances(ec2) == [("m5.xlarge", "running")]
    assert node_facts(cluster, machine) == ("4", "m5.xlarge", False, False)
    assert len(ec2.requests("RunInstances")) == 1


def test_a_pod_that_lands_after_the_drain_is_evicted_before_the_stop(
    ec2, cluster, kubelets, provider, machine
):
    stopping = ec2.fail("StopInstances", "Unavailable", 503, when=lambda p: "DryRun" not in p)
    provider.admin.Resize(admin_pb2.ResizeRequest(machine=machine["name"], cpu=4))
    stopping.wait()
    provider.kill()
    stopping.release()
    cluster.api.patch(f"{NODES}/{machine['node']}", {"spec": {"unschedulable": False}})
    cluster.create_pod("late")
    until(cluster.running_pods)

    provider.start()
    until(lambda: instances(ec2) == [("m5.xlarge", "running")])
    assert cluster.pod("late") is None


def test_a_failed_start_goes_back_to_the_old_type_or_says_that_it_cannot(
    ec2, cluster, provider, machine
):
    ec2.aws.is_full = lambda kind, zone, market: kind == "m5.xlarge"
    result = provider.cli("resize", machine["name"], "--cpu", 4, check=False)
    assert result.returncode != 0
    assert "InsufficientInstanceCapacity" in result.stderr
    assert instances(ec2) == [("m5.large", "running")]
    assert node_facts(cluster, machine) == ("2", "m5.large", False, False)

    provider.wait_for(1)
    ec2.aws.is_full = lambda *_: True
    result = provider.cli("resize", machine["name"], "--cpu", 4, check=False)
    assert result.returncode != 0
    assert "failed too" in " ".join(result.stderr.split())
    assert instances(ec2) == [("m5.large", "stopped")]
    provider.wait_for(1, "stopped")


def test_the_node_does_not_get_a_type_that_has_yet_to_start(ec2, cluster, provider, machine):
    retyped = ec2.hold("ModifyInstanceAttribute")
    provider.admin.Resize(admin_pb2.ResizeRequest(machine=machine["name"], cpu=4))
    retyped.wait()
    after_listings(ec2)
    assert instances(ec2) == [("m5.xlarge", "stopped")]
    assert node_facts(cluster, machine)[1] == "m5.large"


def test_a_refusal_comes_before_the_cordon(ec2, cluster, provider, machine):
    ec2.aws.alter(machine["node"], tags={"aws:autoscaling:groupName": "web"})
    result = provider.cli("resize", machine["name"], "--cpu", 4, check=False)
    assert result.returncode != 0
    assert "Auto Scaling group" in " ".join(result.stderr.split())
    assert node_facts(cluster, machine) == ("2", "m5.large", False, False)
    assert not ec2.requests("StopInstances")
