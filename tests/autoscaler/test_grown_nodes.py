"""The autoscaler copies a live node in preference to a template, and keeps the copy for years."""

import pytest

from cloudprovider.sdk import GiB, Size
from tests.support.waiting import until


@pytest.fixture
def node(world):
    """The only node of a 2-CPU group. The autoscaler has copied it, and cannot remove it."""
    world.start(workers={"resize": {"maxCpu": 8, "maxMemory": "16Gi"}})
    name = world.run_pod("anchor", cpu=1)
    until(lambda: world.provider.status()["groups"][0]["template"] == "recorded")
    world.loops(2)
    return name


def let_the_node_go(world, cluster):
    cluster.delete_pod("anchor")
    world.wait_until_empty()


def assert_plans_with_two_cpus(world, cluster):
    before = world.nodes_asked_for
    # With no new Node to learn from, the autoscaler cannot mend a wrong plan.
    world.kubelets.set(join=False)

    cluster.create_pod("large", cpu=6)
    world.wait_for_refusal("large")
    assert world.nodes_asked_for == before

    cluster.create_workload("Deployment", "web", cpu="1500m", replicas=3)
    until(lambda: world.nodes_asked_for == before + 3, "a node for each of three pods")
    world.kubelets.set(join=True)
    until(lambda: sum(name.startswith("web-") for name in cluster.running_pods()) == 3)
    assert world.nodes_asked_for == before + 3


def test_a_grown_node_does_not_become_its_groups_template(world, cluster, node):
    world.provider.cli("resize", node, "--cpu", 8)
    assert world.run_pod("filler", cpu=7) == node
    world.loops(2)

    assert_plans_with_two_cpus(world, cluster)


def test_a_grown_node_is_scaled_down_and_leaves_no_trace_in_the_template(world, cluster, node):
    world.provider.cli("resize", node, "--cpu", 8)
    world.loops(2)

    let_the_node_go(world, cluster)

    assert_plans_with_two_cpus(world, cluster)


def test_the_copy_of_a_node_resized_behind_the_providers_back_is_dropped(world, cluster, node):
    # The provider is kept from noticing until the autoscaler has copied the grown node.
    world.sim.faults({"effect": "hang", "operation": "list"})
    world.loops(1)
    world.sim.change(node, size=Size(8, 4 * GiB))
    until(lambda: cluster.node(node)["status"]["capacity"]["cpu"] == "8")
    world.loops(2)
    world.sim.faults()

    until(lambda: world.provider.machines()[node]["nodeGroup"] == "workers.resized")
    let_the_node_go(world, cluster)
    world.loops(4)

    assert_plans_with_two_cpus(world, cluster)
