"""Where launches go, among hosts that differ, come and go."""

from collections import Counter

import pytest

from cloudprovider.config import ConfigError
from tests.support.world import World

THREE = [{"name": "a", "cpu": 64}, {"name": "b", "cpu": 16}, {"name": "c", "cpu": 8}]
ZONED = [{"name": name, "zone": zone} for name, zone in zip("abcd", "xxxy", strict=True)]


def landed(world):
    return Counter(machine.host for machine in world.machines().values())


def with_hosts(world, hosts):
    world.keys["backends"]["sim"]["hosts"] = hosts
    world.provider.configure(world.config())
    return world.run()


@pytest.mark.parametrize("batches", [[6], [1] * 6])
def test_six_launches_on_three_unequal_hosts_land_two_on_each(batches):
    world = World(hosts=THREE)
    for count in batches:
        world.add(count)
    assert landed(world) == {"a": 2, "b": 2, "c": 2}


def test_zones_come_before_hosts():
    world = World(hosts=ZONED)
    world.add(6)
    assert landed(world) == {"a": 1, "b": 1, "c": 1, "d": 3}


def test_pack_fills_the_fullest_host_first():
    world = World(hosts=THREE, placement="pack")
    world.add(6)
    assert landed(world) == {"c": 4, "b": 2}


@pytest.mark.parametrize("placement", ["spread", "pack"])
@pytest.mark.parametrize("hosts", [THREE, ZONED])
def test_groups_that_are_placed_together_land_as_they_would_one_by_one(hosts, placement):
    def hosts_by_group(together):
        world = World(hosts=hosts, placement=placement)
        world.groups |= dict.fromkeys("xy", world.groups["workers"])
        with_hosts(world, hosts)
        for group, count in (("x", 2), ("y", 4), ("x", 3), ("workers", 1), ("y", 1)):
            world.client.increase(group, count)
            if not together:
                world.run()
        machines = world.run().machines().items()
        return Counter((name.partition("-")[0], machine.host) for name, machine in machines)

    assert hosts_by_group(together=True) == hosts_by_group(together=False)
    assert hosts_by_group(together=True).total() == 11


def test_a_group_keeps_to_its_hosts_and_hears_of_one_that_does_not_exist():
    world = World(hosts=THREE, groups=None)
    world.groups["workers"]["hosts"] = ["b", "c", "nosuch"]
    with_hosts(world, THREE).add(4)
    assert landed(world) == {"b": 2, "c": 2}
    assert "names the host nosuch" in world.status()["warnings"][0]
    world.groups["workers"]["hosts"] = ["nosuch"]
    (group,) = with_hosts(world, THREE).status()["groups"]
    assert group["error"] == "none of its hosts exists: the backend has a, b, c"
    assert not any(machine["outdated"] for machine in world.status()["machines"])


def test_an_empty_list_of_hosts_is_not_taken_for_all():
    world = World()
    world.groups["workers"]["hosts"] = []
    with pytest.raises(ConfigError, match="name at least one host"):
        world.config()


@pytest.mark.parametrize(
    ("hosts", "expected"),
    [(["a"], {"zone": "x", "host": "a"}), (["a", "b"], {"zone": "x"}), (["a", "d"], {})],
)
def test_the_template_has_the_labels_that_every_new_node_will(hosts, expected):
    world = World(hosts=ZONED, hostLabel=True)
    world.groups["workers"]["hosts"] = hosts
    labels = with_hosts(world, ZONED).client.refresh().template("workers").metadata.labels
    found = {key.rpartition("/")[2]: value for key, value in labels.items()}
    assert {key: found[key] for key in found.keys() & {"zone", "host"}} == expected


def test_a_deletion_on_a_removed_host_says_what_it_waits_for():
    world = World(hosts=THREE[:1])
    (slot,) = world.add()
    with_hosts(world, THREE[1:]).admin_requests.delete([slot.name], force=True, timeout=1)
    assert "waiting for host a: it is not in the config" in world.run().state_of(slot)["lastError"]


def test_a_new_host_is_used_with_no_restart():
    world = World(hosts=THREE)
    world.add(6)
    with_hosts(world, [*THREE, {"name": "d"}]).add(2)
    assert landed(world) == dict.fromkeys("abcd", 2)


@pytest.mark.parametrize("restart", [False, True])
def test_a_host_that_is_removed_keeps_its_machines_and_that_is_said(restart):
    world = World(hosts=THREE)
    world.add(6)
    with_hosts(world, THREE[:2])
    if restart:
        world.restart()
    world.run(120, step=2).add(2)
    assert landed(world) == {"a": 3, "b": 3, "c": 2}
    assert world.client.refresh().target("workers") == 8
    (warning,) = world.status()["warnings"]
    assert "host c is not in backend sim; its 2 machine(s) are kept" in warning
    with_hosts(world, THREE)
    assert {machine["state"] for machine in world.status()["machines"]} == {"running"}
