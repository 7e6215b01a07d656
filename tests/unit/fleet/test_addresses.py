"""No static address is ever given twice."""

import pytest

from tests.support.wire import OUT_OF_RESOURCES
from tests.support.world import World

HOSTS = [{"name": "a"}, {"name": "b"}]


def world_with(span="10.0.5.20-10.0.5.23"):
    return World(hosts=HOSTS, machine={"addresses": {"range": span}})


def given(world):
    return sorted(each for machine in world.machines().values() for each in machine.addresses)


def ending(*numbers):
    return [f"10.0.5.{number}" for number in numbers]


@pytest.mark.parametrize(
    ("span", "expected"),
    [
        ("10.0.5.255-10.0.6.9", ["10.0.5.255", "10.0.6.0"]),
        ("fd00::9-FD00::ffff:ffff:ffff:ffff", ["fd00::9", "fd00::a"]),
    ],
)
def test_addresses_count_up_from_the_first(span, expected):
    world = world_with(span)
    world.add(2)
    assert given(world) == expected
    assert sorted(m["addresses"][0] for m in world.status()["machines"]) == expected


def test_an_exhausted_range_is_out_of_resources_until_a_machine_goes():
    world = world_with()
    slots = world.add(5)
    ((failed, error),) = world.client.refresh().failed("workers").items()
    assert error.instanceErrorClass == OUT_OF_RESOURCES
    assert error.errorMessage == "every address of 10.0.5.20-10.0.5.23 is in use"
    world.client.delete("workers", failed, slots[1].id)
    world.run().add()
    assert given(world) == ending(20, 21, 22, 23)


def test_a_silent_host_keeps_its_addresses_across_a_restart():
    world = world_with()
    world.add(2)
    world.faults({"effect": "tryAgain", "host": "a"})
    world.restart()
    world.add(2)
    assert given(world) == ending(20, 21, 22, 23)


def test_a_launch_whose_answer_was_lost_keeps_its_address_across_a_restart():
    world = world_with()
    world.faults({"effect": "tryAgain", "operation": "create", "when": "after"})
    world.admin_requests.add("workers", 1)
    while not world.machines():
        world.run(0.5)
    (made,) = world.machines().values()
    world.faults({"effect": "tryAgain", "host": made.host})
    world.restart()
    world.add()
    assert given(world) == ending(20, 21)


def test_with_the_journal_lost_none_is_given_until_every_host_has_answered():
    world = world_with()
    world.add(2)
    world.faults({"effect": "tryAgain", "host": "a"})
    world.journal.documents.clear()
    world.restart()
    world.run().restart()
    (slot,) = world.add()
    assert "host a has never answered" in world.run(30).state_of(slot)["lastError"]
    world.faults()
    world.run().add()
    assert given(world) == ending(20, 21, 22)


def test_a_forgotten_machine_keeps_its_address_until_its_host_is_forgotten_again():
    world = world_with()
    (lost,) = world.add()
    world.faults({"effect": "tryAgain", "host": lost.host})
    world.run().admin_requests.forget(lost.host, dry_run=False)
    world.restart()
    assert world.add()[0].addresses == ("10.0.5.21",)
    world.admin_requests.forget(lost.host, dry_run=False)
    assert world.add()[0].addresses == lost.addresses


def test_the_addresses_of_machines_that_are_not_ours_are_passed_over():
    world = world_with()
    world.by_hand("theirs", cluster="other", addresses=ending(20))
    world.by_hand("damaged", "b", cluster="test", addresses=ending(21))
    assert world.add()[0].addresses == ("10.0.5.22",)


def test_a_wider_range_outdates_no_machine():
    world = world_with()
    (slot,) = world.add()
    world.groups["workers"]["machine"] = {"addresses": {"range": "10.0.5.20-10.0.5.99"}}
    world.provider.configure(world.config())
    world.run().add(5)
    assert (len(given(world)), world.state_of(slot)["outdated"]) == (6, False)


def test_the_address_of_a_machine_that_vanished_is_held_back():
    world = world_with()
    (gone,) = world.add()
    world.sim.store.remove(gone.name)
    assert not world.run(60).fleet.slots
    assert world.add()[0].addresses == ("10.0.5.21",)
    assert world.run(15 * 60, step=10).add()[0].addresses == gone.addresses
