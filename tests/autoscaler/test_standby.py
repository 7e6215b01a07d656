import pytest

from tests.support.cluster import PODS
from tests.support.standby import LARGE, asleep, launches, pool
from tests.support.waiting import until

DELAY = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"
FIVE = [f"pod-{n}" for n in range(5)]


def settle(world, cluster, sleepers):
    nodes = {world.node_of(pod) for pod in FIVE}
    assert len(nodes) == 5
    assert set(sleepers) < nodes
    world.provider.wait_for(5)
    asleep(world.provider, cluster, 2)
    world.loops(6)
    assert launches(world.provider) - len(sleepers) == 3 + 2
    assert len(world.sim.machines()) == 7
    assert not cluster.events("ScaleUpFailed") + cluster.events("ScaleUpTimedOut")


def test_five_pods_take_two_sleepers_and_three_launches(world, cluster):
    world.start(workers=pool())
    sleepers = asleep(world.provider, cluster, 2)
    world.loops(6)
    assert sorted(world.sim.machines()) == sleepers, "an unneeded Node would have gone by now"

    # Or the first launches could be up, and the pool with them, before the last pod is seen.
    world.kubelets.set(join_delay=5)
    for pod in FIVE:
        cluster.create_pod(pod, cpu=LARGE)
    settle(world, cluster, sleepers)


@pytest.mark.parametrize("second_group", [{}, {"other": {}}], ids=["one group", "two groups"])
def test_so_they_do_if_it_asks_while_the_sleepers_are_waking(world, cluster, second_group):
    world.start(workers=pool(), **second_group)
    sleepers = asleep(world.provider, cluster, 2)
    world.sim.faults({"effect": "hang", "operation": "wake"})
    for pod in FIVE:
        cluster.create_pod(pod, cpu=LARGE, annotations={DELAY: "1h"})
    world.provider.wait_for(2, "waking")
    for pod in FIVE:
        cluster.api.patch(f"{PODS}/{pod}", {"metadata": {"annotations": {DELAY: None}}})
    until(lambda: len(cluster.running_pods()) == 3)
    world.loops(3)

    world.sim.faults()
    settle(world, cluster, sleepers)


def test_many_sleepers_do_not_stop_it_scaling(world, cluster):
    world.start({"max-node-startup-time": "1s"}, workers=pool(5), large={"cpu": 4})
    asleep(world.provider, cluster, 5)
    world.loops(4)

    assert world.run_pod("large", cpu=3).startswith("large-")


def test_it_scales_up_to_a_scheduled_minimum_from_the_pool(world, cluster):
    world.start({"enforce-node-group-min-size": "true"}, workers=pool(1))
    (sleeper,) = asleep(world.provider, cluster, 1)
    always = {"cron": "* * * * *", "duration": "1h", "minSize": 2}
    world.provider.config["groups"]["workers"]["schedules"] = [always]
    world.provider.write_config()

    assert sleeper in {machine["name"] for machine in world.provider.wait_for(2)}
