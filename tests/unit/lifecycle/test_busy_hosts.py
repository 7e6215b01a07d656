"""A host whose listing waits behind other work is not a silent one."""

from cloudprovider.sdk import TryAgainError
from tests.support.world import World


def world_with_a_held_listing(ping):
    world = World()
    (slot,) = world.add()
    world.sim.ping = ping
    world.hung = {"list a"}
    return world, slot


def test_a_host_that_answers_pings_is_busy_for_five_minutes():
    world, slot = world_with_a_held_listing(lambda host: None)
    assert world.run(280, step=2).state_of(slot)["state"] == "running"
    machine = world.run(60, step=2).state_of(slot)
    assert machine["state"] == "unreachable"
    assert "it answers, but has listed nothing" in machine["lastError"]
    world.hung.clear()
    assert world.run().state_of(slot)["state"] == "running"


def test_a_host_that_fails_its_pings_is_silent_and_its_machines_say_why():
    def refuse(host):
        raise TryAgainError("no route")

    world, slot = world_with_a_held_listing(refuse)
    machine = world.run(30).state_of(slot)
    assert (machine["state"], machine["lastError"]) == ("unreachable", "no answer for over 10 s")


def test_a_host_that_hangs_while_it_is_busy_is_silent():
    world, slot = world_with_a_held_listing(lambda host: None)
    world.run(60).hung.add("ping a")
    assert world.run(15).state_of(slot)["state"] == "unreachable"
