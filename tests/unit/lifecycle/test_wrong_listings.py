"""Backends that leave machines out, or list copies of them."""

from dataclasses import replace

import pytest

from cloudprovider.fleet.errors import RefusalError
from cloudprovider.sdk import MachineState
from tests.support.world import World


def distort(world, change):
    """Pass each listing's machines through `change`."""

    def list_machines(host):
        listing = type(world.sim).list_machines(world.sim, host)
        return replace(listing, machines=tuple(change(listing.machines)))

    world.sim.list_machines = list_machines


def states(world):
    return [(m["state"], m["lastError"]) for m in world.status()["machines"]]


def test_machines_outlast_a_few_empty_listings():
    world = World()
    world.add(2)
    distort(world, lambda _: ())
    assert states(world.run(20)) == [("missing", "host a does not list it")] * 2
    assert world.client.target("workers") == 2
    distort(world, tuple)
    assert states(world.run(60)) == [("running", "")] * 2
    assert not world.fleet.departed


def test_the_silence_of_a_host_is_no_part_of_the_grace():
    world = World()
    world.add()
    distort(world, lambda _: ())
    world.run().faults({"effect": "tryAgain"})
    assert world.run(600, step=10).client.target("workers") == 1


def test_a_terminated_machine_has_no_grace():
    world = World()
    world.add(5)
    distort(world, lambda found: (replace(m, state=MachineState.TERMINATED) for m in found))
    assert world.run().client.target("workers") == 0


def test_many_that_vanish_at_once_are_kept_until_an_operator_forgets_them():
    world = World()
    kept, *vanished = world.add(5)
    distort(world, lambda found: (m for m in found if m.name == kept.name))
    assert world.run(3600, step=30).client.target("workers") == 5
    (warning,) = world.status()["warnings"]
    assert "stopped listing 4 machines" in warning

    forgotten = world.admin_requests.forget("a", dry_run=False)
    assert [slot.name for slot in forgotten] == [slot.name for slot in vanished]
    assert (list(world.run().fleet.slots), world.status()["warnings"]) == ([kept.name], [])
    with pytest.raises(RefusalError, match="answers"):
        world.admin_requests.forget("a", dry_run=False)


def test_a_missing_machine_can_be_deleted_while_the_brake_holds():
    world = World()
    first, *_ = slots = world.add(5)
    for slot in slots:
        world.sim.store.remove(slot.name)
    world.run().client.delete("workers", first.id)
    assert list(world.run().fleet.departed) == [first.name]


def unbooted(machine):
    return replace(machine, state=MachineState.INCOMPLETE)


@pytest.mark.parametrize(
    ("copies", "warning"),
    [
        (lambda m: (m, unbooted(m)), "is listed twice"),
        (lambda m: (unbooted(m),), "has never booted"),
        (lambda m: (replace(m, provider_id="other://1"),), "has the name of another machine"),
        (lambda m: (m, replace(m, name="clone")), "has another machine's provider ID"),
    ],
)
def test_a_copy_is_reported_and_neither_is_touched(copies, warning):
    world = World()
    (slot,) = world.add()
    before = world.machines()
    distort(world, lambda found: [copy for machine in found for copy in copies(machine)])
    assert world.run(120, step=2).client.running("workers") == [slot.id]
    assert (world.machines(), list(world.fleet.slots)) == (before, [slot.name])
    assert [warning in each for each in world.status()["warnings"]] == [True]


def test_a_delete_waits_while_its_name_is_ambiguous():
    world = World()
    (slot,) = world.add()
    distort(world, lambda found: found * 2)
    world.run().client.delete("workers", slot.id)
    assert world.run(60).machines()
    distort(world, tuple)
    assert not world.run().machines()


def test_a_clone_is_known_for_one_with_the_journal_lost():
    world = World()
    (slot,) = world.add()
    distort(world, lambda found: [*(replace(m, name="clone") for m in found), *found])
    world.journal.documents.clear()
    world.restart()
    assert list(world.fleet.slots) == [slot.name]


def test_a_listing_that_still_shows_a_finished_machine_half_made_deletes_nothing():
    world = World()
    (slot,) = world.admin_requests.add("workers", 1)
    create, listing = world.sim.create, world.sim.list_machines

    def lagging(host):
        found = listing(host)
        half_made = (replace(each, state=MachineState.INCOMPLETE) for each in found.machines)
        return replace(found, machines=tuple(half_made))

    def create_and_lag(launch):
        world.sim.list_machines = lagging
        return create(launch)

    world.sim.create = create_and_lag
    world.run()
    world.sim.list_machines = listing
    assert world.run().state_of(slot)["state"] == "running"


@pytest.mark.parametrize(("state", "left"), [("stopped", 1), ("incomplete", 0)])
def test_a_machine_that_is_ahead_of_a_restored_journal_is_not_launched_again(state, left):
    world = World()
    (slot,) = world.admin_requests.add("workers", 1)
    backup = dict(world.journal.documents)
    world.run().change(slot.name, state=MachineState(state))
    world.journal.documents = backup
    world.restart()
    assert [each["state"] for each in world.run(20).status()["machines"]] == [state] * left
    assert len(world.machines()) == left


def test_a_launch_from_a_restored_journal_is_not_made_again_while_its_host_is_silent():
    world = World(hosts=[{"name": "a"}, {"name": "b"}])
    (slot,) = world.admin_requests.add("workers", 1)
    backup = dict(world.journal.documents)
    host = world.run().machines()[slot.name].host
    world.faults({"effect": "tryAgain", "host": host})
    world.journal.documents = backup
    world.restart()
    assert f"may have been made on {host}" in world.run(40).state_of(slot)["lastError"]
    world.faults()
    state = world.run().state_of(slot)
    assert (state["state"], state["host"], state["lastError"]) == ("running", host, "")


def test_a_machine_that_is_first_listed_as_terminated_leaves_the_id_of_its_node():
    world = World()
    (slot,) = world.admin_requests.add("workers", 1)
    world.faults({"effect": "tryAgain", "operation": "create", "when": "after"})
    distort(world, lambda _: ())
    (machine,) = type(world.sim).list_machines(world.run(3).sim, "a").machines
    world.client.delete("workers", slot.id)
    remains = replace(machine, provider_id="cloud:///i-1", state=MachineState.TERMINATED)
    distort(world, lambda _: [remains])
    assert world.run(60).fleet.departed[slot.name].provider_id == "cloud:///i-1"
