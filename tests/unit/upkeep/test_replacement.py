import itertools
import shutil
from pathlib import Path

import pytest

from cloudprovider.fleet.disruptions import Reason
from cloudprovider.journal import DirectoryStore
from cloudprovider.sdk import GiB, Size
from cloudprovider.upkeep import replacement
from providers.sim.store import DiskStore
from tests.support.world import World

STORED = Path(__file__).parents[2] / "fixtures/upkeep"


def replacing(surge):
    world = World(maxSize=1, disruption={"surge": surge})
    (old,) = world.add()
    world.resize(old, cpu=5, memory=6 * GiB)
    world.run().admin_requests.replace(old.name, force=True, timeout=60)
    return world


@pytest.mark.parametrize("surge", [True, False])
def test_a_crash_at_any_step_leaves_one_successor_of_the_old_size(surge):
    for steps in itertools.count():
        world, seen = replacing(surge), {"workers-001"}
        for _ in range(steps):
            seen |= world.run(0.5).machines().keys()
            assert len(world.machines()) in ((1, 2) if surge else (0, 1))
        was_over = not any(m["takingOver"] or "upkeep" in m for m in world.status()["machines"])
        world.restart()
        (new,) = world.run(30).machines().values()
        assert (len(seen | {new.name}), new.size) == (2, Size(5, 6 * GiB))
        assert world.fleet.slots[new.name].record.floor == new.size
        if was_over:
            break
    assert steps > 3


def test_a_successor_goes_where_there_is_room_for_the_old_size():
    world = World(hosts=[{"name": "a", "cpu": 9}, {"name": "b", "cpu": 4}, {"name": "c", "cpu": 6}])
    (old,) = world.add()
    world.resize(old, cpu=6)
    world.run().admin_requests.replace(old.name, force=True, timeout=60)
    (new,) = world.run(30).machines().values()
    assert (old.host, new.host, new.size.cpu) == ("a", "c", 6)


@pytest.mark.parametrize("first_reason", [Reason.OUTDATED, Reason.INTERRUPTION])
def test_a_group_keeps_its_size_if_a_successor_is_taken_away_too(first_reason):
    world, suffixes = World(), map(str, itertools.count()).__next__
    (old,) = world.add()
    fleet = replacement.begin(world.fleet, old, first_reason, 60, 0, suffixes)
    name = fleet.slots[old.name].disruption.successor
    fleet = replacement.begin(fleet, fleet.slots[name], Reason.INTERRUPTION, 60, 0, suffixes)
    fleet = replacement.hand_over(fleet, fleet.slots[name], 0, suffixes)
    if first_reason is Reason.INTERRUPTION:
        fleet = replacement.hand_over(fleet, fleet.slots[old.name], 0, suffixes)
    assert len(fleet.members("workers")) == 1


def test_stored_upkeep_opens_whole_and_is_finished(tmp_path):
    """One machine waits for its successor, and another is migrating. Never edit the fixture."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    world = World(hosts=[{"name": "a"}, {"name": "b"}], disruption={"max": 2})
    world.journal = DirectoryStore(tmp_path / "journal")
    world.sim.store = DiskStore(tmp_path / "sim")
    world.restart()
    stages = {m["name"]: m.get("upkeep", {}).get("stage") for m in world.status()["machines"]}
    assert stages == {"workers-001": "migrate", "workers-002": "add", "workers-003": None}
    machines = world.run(30).machines()
    assert {name: (m.host, m.size.cpu) for name, m in machines.items()} == {
        "workers-001": ("b", 2),
        "workers-003": ("b", 4),
    }
