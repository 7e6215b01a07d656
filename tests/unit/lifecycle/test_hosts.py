"""Placement, and hosts that are full, silent, or have lost a machine."""

from collections import Counter

import pytest
import structlog

from cloudprovider import logs
from cloudprovider.sdk import MachineState
from tests.support.wire import OTHER_ERROR, OUT_OF_RESOURCES
from tests.support.world import World

THREE = [{"name": name, "cpu": 16, "memory": "64Gi"} for name in "abc"]


def spread(world):
    return Counter(machine.host for machine in world.machines().values())


def test_launches_go_on_where_there_is_room_left():
    world = World(hosts=[{"name": "a", "cpu": 4}, {"name": "b", "cpu": 16}])
    world.add(8)
    assert spread(world) == {"a": 2, "b": 6}


def test_an_overcommitted_host_does_not_hide_another_hosts_room():
    world = World(hosts=[{"name": "a", "cpu": 16, "foreignCpu": 24}, {"name": "b", "cpu": 2}])
    world.hung = {"create"}
    world.client.increase("workers", 1)
    world.run().client.increase("workers", 1)
    (error,) = world.run().client.failed("workers").values()
    assert (error.errorCode, error.instanceErrorClass) == ("NoCapacity", OUT_OF_RESOURCES)
    world.hung.clear()
    assert spread(world.run()) == {"b": 1}


def test_a_refused_launch_moves_to_the_next_host():
    world = World(hosts=THREE)
    world.faults(*({"effect": "noCapacity", "operation": "create", "host": h} for h in "ab"))
    world.add(2)
    assert spread(world) == {"c": 2}


def test_a_misconfigured_launch_is_not_called_a_shortage():
    world = World(hosts=THREE)
    world.faults({"effect": "misconfigured", "operation": "create"})
    world.add()
    (error,) = world.client.failed("workers").values()
    assert (error.errorCode, error.instanceErrorClass) == ("Misconfigured", OTHER_ERROR)


def test_work_on_one_host_is_limited():
    world = World(hosts=THREE[:2])
    world.hung = {"create"}
    world.add(10)
    assert sum(name.startswith("create") for name, _ in world.runtime.pending) == 2 * 4


def test_a_launch_avoids_a_host_that_has_only_just_hung():
    world = World(hosts=THREE)
    world.hung = {"list a"}
    world.add(4)
    assert spread(world) == {"b": 2, "c": 2}


def test_a_silent_host_keeps_its_machines_across_our_restart():
    world = World(hosts=THREE)
    ids = sorted(slot.id for slot in world.add(3))
    world.faults({"effect": "tryAgain", "host": "a"})
    world.run(3600, step=30).restart()
    assert world.client.running("workers") == ids
    assert Counter(m["state"] for m in world.status()["machines"]) == {
        "running": 2,
        "unreachable": 1,
    }


def test_a_delete_on_a_silent_host_waits_for_it():
    world = World()
    (slot,) = world.add()
    world.faults({"effect": "tryAgain"})
    world.client.delete("workers", slot.id)
    world.run(600, step=10).restart()
    assert world.state_of(slot)["state"] == "deleting"
    world.faults()
    assert not world.run().machines()


def test_an_uncertain_launch_never_goes_to_a_second_host():
    world = World(hosts=THREE)
    world.faults(
        {"effect": "tryAgain", "operation": "create", "when": "after"},
        {"effect": "tryAgain", "operation": "create", "host": "b"},
    )
    (slot,) = world.add()
    assert spread(world) == {"a": 1}
    assert world.client.running("workers") == [slot.id], "the listing proves that it worked"


def test_with_every_host_silent_a_launch_waits_a_little_and_then_fails():
    world = World()
    world.faults({"effect": "tryAgain"})
    world.add()
    assert not world.client.failed("workers")
    assert [e.errorCode for e in world.run(30).client.failed("workers").values()] == ["Unreachable"]


def test_a_stopped_machine_is_kept():
    world = World()
    (slot,) = world.add()
    world.change(slot.name, state=MachineState.STOPPED)
    assert world.run(3600, step=30).state_of(slot)["state"] == "stopped"
    assert world.client.target("workers") == 1


def test_a_machine_is_not_called_running_while_a_resize_would_find_it_starting():
    world = World()
    (slot,) = world.add()
    world.change(slot.name, state=MachineState.STARTING)
    assert world.run(60).state_of(slot)["state"] == "starting"
    world.change(slot.name, state=MachineState.RUNNING)
    assert world.run(60).state_of(slot)["state"] == "running"


def test_a_starting_machine_is_followed_however_long_the_inventory_interval():
    sim = {"type": "sim", "hosts": [{"name": "a"}], "inventoryInterval": "1h"}
    world = World(keys={"backends": {"sim": sim}})
    (slot,) = world.add()
    world.change(slot.name, state=MachineState.STARTING)
    world.restart()
    assert world.state_of(slot)["state"] == "starting"
    world.change(slot.name, state=MachineState.RUNNING)
    assert world.run(10).state_of(slot)["state"] == "running"
    world.change(slot.name, state=MachineState.STOPPED)
    assert world.run(60).state_of(slot)["state"] == "running", "an idle host is left in peace"


def test_a_machine_removed_by_hand_leaves_the_target():
    world = World(hosts=THREE)
    (slot,) = world.add()
    world.sim.store.remove(slot.name)
    assert world.run(45).client.target("workers") == 0
    assert world.fleet.departed[slot.name].provider_id == slot.id


@pytest.mark.parametrize("to", ["a", "c"])
def test_a_migrated_machine_is_never_taken_for_gone(to):
    world = World(hosts=THREE)
    slot = next(slot for slot in world.add(3) if slot.host == "b")
    world.change(slot.name, host=to)
    world.hung = {f"list {to}"}
    world.run(8)
    assert slot.name in world.fleet.slots
    world.hung.clear()
    assert world.run().state_of(slot)["host"] == to
    assert not world.fleet.departed


def test_machines_are_found_again_when_the_journal_is_lost():
    world = World()
    first, _ = world.add(2)
    world.resize(first, cpu=4)
    before = world.run().status()["groups"], world.client.groups()
    world.journal.documents.clear()
    world.restart()
    assert (world.status()["groups"], world.client.groups()) == before
    assert world.state_of(first)["initial"]["cpu"] == 2


def test_our_own_half_made_machine_is_removed_when_its_launch_is_lost():
    world = World()
    world.faults({"effect": "tryAgain", "operation": "create", "when": "midway"})
    (slot,) = world.add()
    assert world.machines()[slot.name].state is MachineState.INCOMPLETE
    world.journal.documents.clear()
    world.restart()
    assert not world.run().machines()


def test_a_machine_with_a_record_from_a_later_release_is_left_alone():
    world = World()
    (slot,) = world.add()
    world.change(slot.name, record={"format": "2"}, state=MachineState.INCOMPLETE)
    world.journal.documents.clear()
    world.restart()
    assert world.run(60).machines()[slot.name].record == {"format": "2"}
    assert slot.name in world.status()["warnings"][0]


def test_a_machine_that_migrated_while_we_were_down_is_not_taken_for_gone():
    world = World(hosts=THREE)
    (slot,) = world.add()
    world.change(slot.name, host="c")
    world.hung = {"list c"}
    world.restart()
    assert not world.run(5).fleet.departed


def test_a_backends_unexpected_exception_puts_no_token_in_the_log_or_the_status(capsys):
    def leak(launch):
        raise ValueError("bad user-data: token: abcdef." + "0123456789abcdef")

    world = World()
    world.sim.create = leak
    logs.configure(as_json=False, level="info")
    try:
        world.add()
    finally:
        structlog.reset_defaults()
    written = capsys.readouterr().err
    assert "Traceback" in written
    assert "abcdef.0123456789abcdef" not in written + str(world.status())
