"""Growth beside the autoscaler's own scale-up. The Node shows a growth only once it has asked."""

from tests.support.balloons import BALLOONED, inflation
from tests.support.cluster import PODS
from tests.support.growth import APART
from tests.support.waiting import until

DELAY = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"
AUTO = {"maxCpu": 6, "maxMemory": "16Gi", "auto": True}


def full_node(world, **groups):
    world.start(**groups)
    name = world.run_pod("resident", cpu="1500m", nodeSelector={"hotnode/group": "workers"})
    world.loops(2)
    world.kubelets.set(follow_resizes=False)
    return name


def ask_during_growth(world, cluster, *pods, cpu="1500m", **spec):
    """Keep the pods from the autoscaler until their growth is under way."""
    world.provider.cli("pause")
    for pod in pods:
        cluster.create_pod(pod, cpu=cpu, annotations={DELAY: "1h"}, **spec)
    until(lambda: all(cluster.pod(pod)["status"].get("conditions") for pod in pods))
    world.provider.cli("resume")
    until(lambda: cluster.events("Growing"))
    for pod in pods:
        cluster.api.patch(f"{PODS}/{pod}", {"metadata": {"annotations": {DELAY: None}}})


def settle(world, pods, machines):
    world.kubelets.set(follow_resizes=True)
    nodes = [world.node_of(pod) for pod in pods]
    world.provider.wait_for(machines, None)
    world.loops(4)
    assert world.provider.log().count("] creating") == len(world.sim.machines()) == machines
    return nodes


def test_one_pod_gets_growth_and_no_node(world, cluster):
    name = full_node(world, workers={"resize": AUTO})
    ask_during_growth(world, cluster, "one")
    world.provider.wait_for(1, "held")
    assert settle(world, ["one"], machines=1) == [name]
    assert world.nodes_asked_for == 2
    assert not cluster.events("ScaleUpFailed") + cluster.events("ScaleUpTimedOut")


def test_of_eight_pods_growth_covers_three(world, cluster):
    name = full_node(world, workers={"resize": AUTO})
    pods = [f"pod-{n}" for n in range(8)]
    ask_during_growth(world, cluster, *pods)
    world.provider.wait_for(3, "held")
    assert settle(world, pods, machines=6).count(name) == 3


def test_of_three_small_pods_that_keep_apart_growth_covers_one(world, cluster):
    name, pods = full_node(world, workers={"resize": AUTO}), ["one", "two", "three"]
    ask_during_growth(world, cluster, *pods, cpu="600m", **APART)
    world.provider.wait_for(1, "held")
    assert settle(world, pods, machines=3).count(name) == 1


def test_at_the_maximum_a_second_groups_slot_is_held_and_withdrawn(world, cluster):
    name = full_node(world, workers={"resize": AUTO, "maxSize": 1}, second={})
    ask_during_growth(world, cluster, "one")
    assert world.provider.wait_for(1, "held")[0]["group"] == "second"
    assert len(world.provider.restart().machines("held")) == 1, "a crash changes nothing"
    assert settle(world, ["one"], machines=1) == [name]


def test_a_failed_growth_ends_in_a_new_node(world, cluster):
    name = full_node(world, workers={"resize": AUTO | {"timeout": "5s"}})
    ask_during_growth(world, cluster, "one")
    assert world.node_of("one") != name
    assert cluster.events("GrowthFailed")
    assert len(world.sim.machines()) == 2


def test_a_balloon_group_scales_by_its_usable_size_from_zero_from_a_node_and_back(world, cluster):
    world.start({"ignore-daemonsets-utilization": "true"}, workers=BALLOONED)
    until(lambda: cluster.api.items("/apis/apps/v1/daemonsets"))
    world.loops(1)
    cluster.create_pod("too-large", cpu=3)
    world.wait_for_refusal("too-large")
    for pod in "ab":
        cluster.create_pod(pod, cpu="1500m")
    nodes = {world.node_of(pod) for pod in "ab"}
    assert [inflation(cluster, node) for node in nodes] == [(6, 12)] * 2
    assert world.nodes_asked_for == 2

    for pod in "cd":
        cluster.create_pod(pod, cpu="1500m")
    assert len(nodes | {world.node_of(pod) for pod in "cd"}) == world.nodes_asked_for == 4
    for pod in "abcd":
        cluster.delete_pod(pod)
    world.wait_until_empty()
