"""Target sizes, and the view that the autoscaler reads them from."""

import pytest

from cloudprovider.fleet.errors import InvalidRequestError, RefusalError, UnknownError
from cloudprovider.journal import JournalError
from cloudprovider.requests import scaling
from tests.support.sim import WORKERS
from tests.support.wire import CREATING, DELETING, OUT_OF_RESOURCES
from tests.support.world import World

TWO_GROUPS = {"workers": WORKERS, "other": WORKERS}


def test_an_increase_is_listed_before_any_backend_call():
    world = World()
    world.client.refresh().increase("workers", 3)
    assert world.client.target("workers") == 3
    assert [s.instanceState for s in world.client.instances("workers").values()] == [CREATING] * 3
    assert not world.machines()
    assert not world.runtime.pending


def test_a_slot_keeps_its_id_as_it_becomes_a_machine():
    world = World()
    world.client.increase("workers", 2)
    ids = sorted(world.client.instances("workers"))
    assert {world.client.group_of(each) for each in ids} == {"workers"}
    assert world.run().client.running("workers") == ids


@pytest.mark.parametrize(
    ("group", "delta", "error"),
    [
        ("workers", 0, InvalidRequestError),
        ("workers", -1, InvalidRequestError),
        ("workers", 11, RefusalError),
        ("workers", 2**31 - 1, RefusalError),
        ("workers.resized", 1, RefusalError),
        ("nope", 1, UnknownError),
    ],
)
def test_a_bad_increase_changes_nothing(group, delta, error):
    world = World()
    with pytest.raises(error):
        world.client.increase(group, delta)
    assert not world.fleet.slots


def test_an_increase_that_cannot_be_journalled_changes_nothing():
    world = World()
    world.journal.failing = True
    with pytest.raises(JournalError):
        world.client.increase("workers", 1)
    assert world.client.target("workers") == 0
    assert not world.run().machines()


def test_one_loop_sees_one_world_and_its_own_writes():
    world = World()
    world.client.refresh()
    world.add(2)
    assert world.client.target("workers") == 0
    world.client.increase("workers", 1)
    assert world.client.target("workers") == 1
    assert world.client.refresh().target("workers") == 3


def test_the_view_follows_events_a_minute_after_the_last_refresh():
    world = World()
    world.client.refresh()
    world.add(2)
    assert world.run(45).client.target("workers") == 0
    assert world.run(10).client.target("workers") == 2


def test_the_maximum_counts_what_the_view_does_not_show_yet():
    world = World(maxSize=2)
    world.client.refresh()
    world.add(2)
    with pytest.raises(RefusalError, match="maxSize 2"):
        world.client.increase("workers", 1)


def test_delete_removes_the_named_machine_only_and_can_be_repeated():
    world = World()
    kept, named = world.add(2)
    world.client.refresh().delete("workers", named.id, named.id)
    assert world.client.target("workers") == 1
    assert world.client.instances("workers")[named.id].instanceState == DELETING
    for _ in range(2):
        world.run().client.refresh().delete("workers", named.id)
    assert world.client.running("workers") == [kept.id]
    assert list(world.machines()) == [kept.name]


def test_delete_goes_by_name_only_when_there_is_no_provider_id():
    world = World()
    (slot,) = world.add()
    with pytest.raises(UnknownError):
        world.client.call(
            "NodeGroupDeleteNodes", id="workers", nodes=[{"name": slot.name, "providerID": "x://y"}]
        )
    world.client.call("NodeGroupDeleteNodes", id="workers", nodes=[{"name": slot.name}])
    assert not world.run().machines()


@pytest.mark.parametrize(
    "intruder", ["hotnode://test/other-002", "hotnode://prod/x", "aws:///a/i-1", ""]
)
def test_one_wrong_node_refuses_the_whole_delete(intruder):
    world = World(groups=TWO_GROUPS)
    (ours,), _ = world.add(), world.add(group="other")
    with pytest.raises(RefusalError):
        world.client.delete("workers", ours.id, intruder)
    assert len(world.run().machines()) == 2


def test_healthy_machines_stay_at_the_minimum():
    world = World(minSize=2)
    first, second, _ = world.add(3)
    with pytest.raises(RefusalError, match="minSize 2"):
        world.client.delete("workers", first.id, second.id)
    world.client.delete("workers", first.id)
    assert len(world.run().machines()) == 2


def test_launches_do_not_make_up_the_minimum():
    world = World(minSize=1)
    (slot,) = world.add()
    world.client.increase("workers", 1)
    with pytest.raises(RefusalError, match="minSize 1"):
        world.client.delete("workers", slot.id)


def test_failed_and_unregistered_instances_pass_the_minimum():
    world = World(hosts=[{"name": "a", "cpu": 2}], minSize=2)
    running, failed = world.add(2)
    world.client.delete("workers", failed.id)
    fake = {"k8s.io/cluster-autoscaler/fake-node-reason": "unregistered"}
    nodes = [{"providerID": running.id, "name": running.id, "annotations": fake}]
    world.client.call("NodeGroupDeleteNodes", id="workers", nodes=nodes)
    assert not world.run().fleet.slots


def test_a_decrease_clamps_and_never_takes_a_machine():
    world = World()
    (slot,) = world.add()
    world.client.refresh().increase("workers", 2)
    world.client.decrease("workers", -5)
    assert world.client.target("workers") == 1
    assert list(world.run().machines()) == [slot.name]
    with pytest.raises(InvalidRequestError):
        world.client.decrease("workers", 1)


@pytest.mark.parametrize("give_up", ["decrease", "delete"])
def test_nothing_launches_late_after_a_failed_scale_up(give_up):
    world = World(hosts=[{"name": "a", "cpu": 4}], groups=TWO_GROUPS)
    (neighbour,) = world.add(group="other")
    world.client.increase("workers", 3)
    failed = world.run().client.failed("workers")
    assert [error.instanceErrorClass for error in failed.values()] == [OUT_OF_RESOURCES] * 2

    world.client.delete("other", neighbour.id)
    assert len(world.run(60).machines()) == 1, "room came back, and a failed launch took it"
    if give_up == "decrease":
        world.client.decrease("workers", -3)
    else:
        world.client.delete("workers", *failed)
    assert world.run(60).client.target("workers") == len(world.machines()) == 1


def test_a_launch_withdrawn_in_flight_leaves_no_machine():
    world = World()
    world.hung = {"create"}
    world.client.increase("workers", 1)
    world.run().client.decrease("workers", -1)
    world.hung.clear()
    assert not world.run().machines()
    assert not world.fleet.slots


def test_a_group_that_leaves_the_config_keeps_its_machines():
    world = World(groups=dict(TWO_GROUPS))
    (slot,) = world.add(group="other")
    del world.groups["other"]
    world.restart()
    assert list(world.run(120).machines()) == [slot.name]
    assert world.client.group_of(slot.id) == ""
    assert "group other is not in the config" in world.status()["warnings"][0]


@pytest.mark.parametrize(
    ("change", "outdated"),
    [({"cpu": 4}, True), ({"machine": {"image": "new"}}, True), ({"maxSize": 5}, False)],
)
def test_a_changed_group_affects_new_machines_only(change, outdated):
    world = World()
    (slot,) = world.add()
    before = world.machines()
    world.groups["workers"] |= change
    world.restart()
    assert world.run().machines() == before
    assert world.state_of(slot)["outdated"] is outdated


def test_a_machine_that_has_joined_is_not_deleted_as_a_failed_one():
    world = World()
    (slot,) = world.add()
    stale = scaling.NodeRef(slot.id, slot.id, unregistered=True)
    with pytest.raises(RefusalError, match="has joined after all"):
        scaling.delete_nodes(world.fleet, "workers", [stale], has_node=lambda _: True)


def test_an_empty_group_is_listed_only_once_it_has_a_template():
    world = World(groups={"busy": WORKERS, "empty": WORKERS})
    world.add(group="busy")
    world.hung = {"survey"}
    world.restart()
    assert list(world.client.groups()) == ["busy", "busy.resized"]
    world.hung.clear()
    assert "empty" in world.run().client.groups()
