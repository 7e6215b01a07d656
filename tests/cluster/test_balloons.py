import pytest

from cloudprovider.fleet.k8s.names import BALLOON_TAINT
from cloudprovider.sdk import GiB, Size
from tests.support.balloons import BALLOONED, balloon_on, inflation
from tests.support.waiting import until


@pytest.fixture
def node(site):
    site.start(**BALLOONED | {"resize": BALLOONED["resize"] | {"auto": True}})
    (name,) = site.add()
    until(lambda: not site.taints(name))
    return name


def test_no_workload_lands_before_the_balloon_and_the_template_has_the_whole_machine(site, cluster):
    site.start(**BALLOONED)
    assert site.client.template_resources("workers").capacity["cpu"] == 8000
    assert not site.client.template("workers").spec.taints
    cluster.create_pod("too-large", cpu=3)
    cluster.create_pod("small")
    (name,) = site.add()
    assert site.node_of("small") == name
    assert inflation(cluster, name) == (6, 12)
    assert not cluster.pod("too-large")["spec"].get("nodeName")
    assert balloon_on(cluster, name)["spec"]["preemptionPolicy"] == "Never"

    site.provider.config["groups"]["workers"].pop("resize")
    site.provider.write_config()
    site.provider.cli("delete", name, "--force")
    until(lambda: not cluster.api.items("/apis/apps/v1/daemonsets"))


def test_the_balloon_deflates_after_the_hardware_and_inflates_before_it(site, cluster, node):
    site.sim.faults({"effect": "hang", "operation": "resize", "when": "after"})
    site.provider.cli("resize", node, "--cpu", 8, "--memory", "16Gi", "--no-wait")
    until(lambda: site.size_of(node) == Size(8, 16 * GiB))
    assert inflation(cluster, node) == (6, 12)
    site.sim.faults()
    assert site.outcome(node)["state"] == "done"
    assert inflation(cluster, node) == (0, 0)

    site.sim.faults({"effect": "hang", "operation": "resize"})
    site.provider.cli("resize", node, "--cpu", 2, "--memory", "4Gi", "--no-wait")
    until(lambda: inflation(cluster, node) == (6, 12))
    assert site.size_of(node) == Size(8, 16 * GiB)
    site.sim.faults()
    until(lambda: site.machine(node)["nodeGroup"] == "workers")
    assert site.size_of(node) == Size(2, 4 * GiB)


def test_a_shrink_that_kubelet_turns_down_fails_and_evicts_nothing(site, cluster, node):
    site.provider.cli("resize", node, "--cpu", 4)
    site.kubelets.set(follow_resizes=False)
    site.provider.cli("resize", node, "--cpu", 2, "--no-wait")
    until(lambda: site.machine(node)["resize"]["step"] == "inflate")
    site.run_pod("late", cpu=3, nodeName=node)
    site.kubelets.set(follow_resizes=True)
    assert "the balloon does not fit" in site.outcome(node)["error"]
    assert (site.size_of(node).cpu, inflation(cluster, node)) == (4, (4, 12))
    assert site.taints(node) == []
    assert "late" in cluster.running_pods()


def test_the_planner_grows_it_and_a_replacement_balloon_is_corrected_under_a_taint(
    site, cluster, node
):
    assert site.run_pod("large", cpu=5) == node
    assert inflation(cluster, node) == (3, 12)
    site.outcome(node)

    site.kubelets.set(ready=False)
    old = balloon_on(cluster, node)["metadata"]
    cluster.api.delete(f"/api/v1/namespaces/{old['namespace']}/pods/{old['name']}")
    until(lambda: BALLOON_TAINT in site.taints(node))
    site.kubelets.set(ready=True)
    until(lambda: not site.taints(node))
    assert inflation(cluster, node) == (3, 12)
    assert site.size_of(node).cpu == 5, "a pending balloon must not cause growth"


def test_a_node_that_has_lost_the_balloons_label_gets_it_back(cluster, node):
    cluster.label(node, "hotnode/ballooned", None)
    until(lambda: cluster.node(node)["metadata"]["labels"].get("hotnode/ballooned") == "workers")
