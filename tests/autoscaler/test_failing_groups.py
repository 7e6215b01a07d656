import pytest

from cloudprovider.sdk import MachineState
from tests.support.waiting import until


def failures(world):
    past = world.provider.status()["failures"]
    return [(each["group"], each["failure"]["code"]) for each in past]


def test_a_group_without_capacity_gives_way_to_the_next_best(world):
    world.start(snug={}, loose={"cpu": 8, "memory": "16Gi"})
    world.sim.faults({"effect": "noCapacity", "operation": "create", "group": "snug"})

    assert world.run_pod("web", cpu="1500m").startswith("loose-")

    assert until(lambda: failures(world)) == [("snug", "NoCapacity")]
    assert [machine["group"] for machine in world.provider.machines().values()] == ["loose"]


@pytest.mark.parametrize("minimum", [0, 1], ids=["above its minimum", "at its minimum"])
def test_a_machine_that_never_joins_is_removed_while_another_group_scales(world, cluster, minimum):
    world.start(bad={"minSize": minimum, "joinTimeout": "8s"}, good={})
    world.kubelets.set("bad", join=False)
    in_good = {"cpu": "1500m", "nodeSelector": {"hotnode/group": "good"}}
    cluster.create_pod("unlucky", nodeSelector={"hotnode/group": "bad"})
    (name,) = until(
        lambda: [m.name for m in world.sim.machines().values() if m.state is MachineState.RUNNING]
    )
    world.sim.change(name, state=MachineState.STOPPED)

    first = world.run_pod("meanwhile", **in_good)
    assert until(lambda: failures(world)) == [("bad", "JoinTimeout")]
    second = world.run_pod("afterwards", **in_good)

    assert world.sim.machines().keys() == {first, second}
    assert world.autoscaler.metric("errors_total") == 0
