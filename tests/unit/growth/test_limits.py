import pytest

from cloudprovider.config import ConfigError
from cloudprovider.growth import bursts, limits
from tests.support.growth import AUTO
from tests.support.planner import burst, decide, machine
from tests.support.world import World


def test_a_node_may_grow_five_times_in_ten_minutes():
    world = World(resize=AUTO | {"auto": False})
    (slot,) = world.add()
    fleet = world.fleet
    for minute in range(5):
        assert limits.why_resting(fleet, slot, 60 * minute) == ""
        fleet = limits.note(fleet, [slot], 60 * minute)
    assert "for up to 5 min more" in limits.why_resting(fleet, slot, 300)
    assert limits.why_resting(fleet, slot, 600) == ""
    assert limits.note(fleet, [], 840).growths == {}


def test_the_nodes_that_may_grow_take_as_many_pods_as_they_can():
    grown, _ = decide(burst(9, 2.5), *map(machine, "abc"), nodes=2)
    assert [len(growth[2:]) for growth in grown.values()] == [3, 3]


def test_a_pod_of_another_namespace_gets_room_that_exists_and_no_more():
    assert decide(burst(2, 1.5), machine(), serves=lambda _: False) == ({}, {"p0": "a"})


@pytest.mark.parametrize(
    ("growth", "served"),
    [
        ({}, ["default", "team-a", "team-b"]),
        ({"namespaces": ["team-*"], "exceptNamespaces": ["team-b"]}, ["team-a"]),
    ],
)
def test_the_choice_of_namespaces(growth, served):
    allowance = limits.allowance(World(keys={"growth": growth}).fleet)
    assert list(filter(allowance.serves, ["default", "team-a", "team-b"])) == served


@pytest.mark.parametrize(
    ("growth", "complaint"),
    [
        ({"namespaces": ["Team_A"]}, "is not a namespace"),
        ({"namespaces": []}, "growth.namespaces"),
        ({"maxAtOnce": 0}, "growth.maxAtOnce"),
        ({"startupTaints": ["a=b:NoSchedule"]}, "is not a valid key"),
    ],
)
def test_a_mistake_is_named(growth, complaint):
    with pytest.raises(ConfigError, match=complaint):
        World(keys={"growth": growth})


def test_limits_outdate_no_machine():
    plain, limited = (
        World(resize={"maxCpu": 4} | more) for more in ({}, {"growthLimit": {"max": 1}})
    )
    digests = {each.fleet.groups["workers"].launch_digest for each in (plain, limited)}
    assert len(digests) == 1


def test_a_lone_pod_waits_least_and_an_endless_burst_a_second():
    burst = bursts.extended(None, 1, 0)
    assert burst.ends(more_are_coming=False) < 0.1 < burst.ends(more_are_coming=True)
    for step in range(1, 20):
        assert step * 0.05 < burst.ends(more_are_coming=False)
        burst = bursts.extended(burst, 1, step * 0.05)
    assert burst.ends(more_are_coming=True) == 1
