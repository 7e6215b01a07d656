"""Pauses, cordons, forgotten hosts, the limit on deletions, and a reloaded config."""

import pytest

from cloudprovider.fleet.errors import RefusalError, UnknownError
from tests.support.sim import WORKERS
from tests.support.world import World

TWO_HOSTS = [{"name": "a", "cpu": 16}, {"name": "b", "cpu": 16}]


def pause(world, group="", deletions=False, paused=True):
    world.admin_requests.pause(group, deletions=deletions, paused=paused)


def test_a_pause_stops_what_was_accepted_refuses_the_rest_and_survives_a_restart():
    world = World()
    named, other = world.add(2)
    world.client.delete("workers", named.id)
    world.client.increase("workers", 1)
    pause(world)
    world.restart()
    before = world.machines()
    for request in (
        lambda: world.client.increase("workers", 1),
        lambda: world.client.delete("workers", other.id),
        lambda: world.resize(other, cpu=3),
    ):
        with pytest.raises(RefusalError, match="paused"):
            request()
    assert world.run(600, step=10).machines() == before
    assert world.client.groups()["workers"] == (2, 2), "so that the autoscaler drains nothing"

    pause(world, paused=False)
    assert named.name not in world.run().machines()
    assert len(world.machines()) == 2


def test_a_pause_of_deletions_lets_launches_go_on():
    world = World()
    pause(world, deletions=True)
    (slot,) = world.add()
    assert world.client.groups()["workers"] == (1, 10)
    with pytest.raises(RefusalError, match="paused"):
        world.admin_requests.delete([slot.name], force=True, timeout=1)


def test_a_pause_of_one_group_leaves_the_others():
    world = World(groups={"workers": WORKERS, "other": WORKERS})
    pause(world, "workers")
    assert world.add(group="other")[0].is_made
    with pytest.raises(RefusalError, match="paused: group/workers"):
        pause(world, "other", paused=False)
    with pytest.raises(UnknownError):
        pause(world, "nope")


def test_a_cordoned_host_gets_no_machine_and_no_growth():
    world = World(hosts=TWO_HOSTS)
    on_a = next(slot for slot in world.add(2) if slot.host == "a")
    world.admin_requests.cordon("a", cordoned=True)
    world.restart()
    assert {slot.host for slot in world.add(3)} == {"b"}
    with pytest.raises(RefusalError, match="cordoned"):
        world.resize(on_a, cpu=3)
    world.admin_requests.cordon("sim/a", cordoned=False)
    assert world.add()[0].host == "a"


def test_a_forgotten_hosts_machines_are_gone_and_stay_out_if_they_return():
    world = World(hosts=TWO_HOSTS)
    on_a = next(slot for slot in world.add(2) if slot.host == "a")
    with pytest.raises(RefusalError, match="answers"):
        world.admin_requests.forget("a", dry_run=False)
    world.faults({"effect": "tryAgain", "host": "a"})
    world.run().admin_requests.forget("a", dry_run=True)
    assert world.client.target("workers") == 2
    world.admin_requests.forget("a", dry_run=False)
    assert world.client.target("workers") == 1

    world.faults()
    world.run(2 * 3600, step=120).restart()
    assert world.run().client.group_of(on_a.id) == ""
    assert on_a.name in world.machines()
    assert f"{on_a.name} on a has come back" in world.status()["warnings"][0]


def test_deletions_keep_to_their_limit_even_across_a_restart():
    world = World(keys={"deletionLimit": {"max": 2, "interval": "1m"}})
    world.client.delete("workers", *(slot.id for slot in world.add(5)))
    assert len(world.run().machines()) == 3
    assert {m["lastError"] for m in world.status()["machines"]} == {"waiting for deletionLimit"}
    world.restart()
    assert [len(world.run(40).machines()) for _ in range(3)] == [3, 1, 0]


def test_a_new_config_takes_effect_without_touching_machines():
    world = World()
    (old,) = world.add()
    world.groups = {"workers": WORKERS | {"cpu": 4, "maxSize": 2}, "extra": WORKERS}
    world.provider.configure(world.config())
    (new,) = world.add()
    assert world.client.groups().keys() > {"workers", "extra"}
    assert world.client.template_resources("workers").capacity["cpu"] == 4000
    assert [world.machines()[slot.name].size.cpu for slot in (old, new)] == [2, 4]
    assert [world.state_of(slot)["outdated"] for slot in (old, new)] == [True, False]


def test_a_pause_stops_a_delete_between_its_retries():
    world = World()
    (slot,) = world.add()
    world.faults({"effect": "tryAgain", "operation": "delete"})
    world.runtime.sleep = lambda _: (pause(world), world.faults())
    world.client.delete("workers", slot.id)
    assert slot.name in world.run(60).machines()


def test_a_machine_gets_one_successor_and_none_while_it_cannot_be_deleted():
    world = World(maxSize=1)
    (old,) = world.add()
    (first,) = world.admin_requests.add("workers", 1, replaces=old.name)
    world.run().restart()
    assert world.admin_requests.add("workers", 1, replaces=old.name)[0].name == first.name
    pause(world, deletions=True)
    with pytest.raises(RefusalError, match="paused"):
        world.admin_requests.add("workers", 1, replaces=first.name)
