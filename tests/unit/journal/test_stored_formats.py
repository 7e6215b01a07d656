"""What a release has stored must open in every later one. Never edit these fixtures: add others."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from cloudprovider.fleet import records, templates
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.resources import NodeResources
from cloudprovider.fleet.records import BalloonKind, Resize, Step
from cloudprovider.fleet.slots import WHOLE_MACHINE
from cloudprovider.journal import DirectoryStore
from cloudprovider.sdk import GiB, Size
from providers.sim.store import DiskStore
from tests.support.world import World

FORMAT_1 = Path(__file__).parents[2] / "fixtures/format-1"
FORMAT_2 = FORMAT_1.with_name("format-2")
RESOURCES = NodeResources(
    {"cpu": 2000, "memory": 4 * 10**9, "ephemeral-storage": 2 * 10**10, "pods": 110},
    {"cpu": 1900, "memory": 3 * 10**9, "ephemeral-storage": 10**10, "pods": 110},
)


@pytest.fixture
def world(tmp_path):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    world = World(hosts=[{"name": "a", "cpu": 16}, {"name": "b", "cpu": 0}])
    world.journal, world.sim.store = (
        DirectoryStore(tmp_path / "journal"),
        DiskStore(tmp_path / "sim"),
    )
    world.restart()
    return world


def test_the_journal_opens_whole(world):
    fleet = world.fleet
    assert {m["name"][-1]: (m["state"], m["outdated"]) for m in world.status()["machines"]} == {
        "1": ("running", False),
        "2": ("resizing", False),
        "3": ("deleting", False),
        "5": ("failed", False),
        "6": ("creating", False),
    }
    assert world.client.template_resources("workers") == RESOURCES
    assert (list(fleet.departed), len(fleet.deletions)) == (["workers-004"], 1)
    assert (fleet.pauses, fleet.cordons) == ({"deletions"}, {("sim", "b")})
    assert (fleet.miscopied, fleet.tokens, fleet.forgotten) == (
        {"workers"},
        {"workers-006"},
        {"workers-old"},
    )
    assert (fleet.reservations["uid-1"].pod, fleet.given_up) == ("default/web", {"uid-2"})


def test_the_work_in_it_is_finished(world):
    world.admin_requests.pause("", deletions=False, paused=False)
    assert {name[-1]: machine.size for name, machine in world.run().machines().items()} == {
        "1": Size(3, 4 * GiB),
        "2": Size(2, 5 * GiB),
        "6": Size(2, 4 * GiB),
    }


def test_a_machines_record_opens_whole(world):
    record = records.decode(world.machines()["workers-001"].record)
    assert (record.cluster, record.group, record.resized, record.joined) == (
        "test",
        "workers",
        True,
        True,
    )
    assert (record.initial, record.ceiling) == (Size(2, 4 * GiB), Size(8, 16 * GiB))
    assert record.wanted == record.floor == Size(3, 4 * GiB)
    assert record.initial_resources == RESOURCES


def test_the_node_annotation_opens_whole(world):
    annotations = {"hotnode/initial-resources": (FORMAT_1 / "initial-resources.json").read_text()}
    node = Node(name="n", resources=NodeResources({}, {}), annotations=annotations)
    assert templates.initial_resources(world.fleet.slots["workers-001"].record, node) == RESOURCES


@pytest.mark.parametrize(
    "kind",
    [{"types": ("u7inh-32tb.480xlarge",) * 2}, {"boots": ("ffffffff",) * 2}],
    ids=["restart", "live"],
)
def test_the_largest_record_keeps_to_what_backends_are_promised(world, kind):
    huge, amounts = Size(4096, 2**50), dict.fromkeys(RESOURCES.capacity, 2**50)
    amounts |= {f"hugepages-{size}": 2**50 for size in ("64Ki", "2Mi", "32Mi", "1Gi")}
    resize = Resize(
        id=10**6,
        step=Step.RELEASE,
        deadline=2**33,
        previous=huge,
        shown=(4096000, 2**50),
        by_hand=True,
        **kind,
    )
    record = replace(
        world.fleet.slots["workers-001"].record,
        resize=resize,
        balloon=BalloonKind.BACKED,
        initial_resources=NodeResources(amounts, amounts),
    )
    stored = records.encode(record)
    assert len(stored) <= 16
    assert max(map(len, stored.values())) <= 255
    assert records.decode(stored) == record


@pytest.mark.parametrize("with_journal", [True, False])
def test_an_adopted_machine_opens_whole_and_its_restart_is_finished(tmp_path, with_journal):
    shutil.copytree(FORMAT_2, tmp_path, dirs_exist_ok=True)
    world = World()
    world.sim.store = DiskStore(tmp_path / "sim")
    world.journal = DirectoryStore(tmp_path / ("journal" if with_journal else "empty"))
    world.restart()
    record = world.fleet.slots["vm1"].record
    assert (record.adopted.system_uuid[:8], record.resize.step) == ("00112233", Step.START)
    assert world.run().machines()["vm1"].ceiling == Size(8, 16 * GiB)
    assert world.client.refresh().instances("workers") == {}


def test_a_sleeper_and_a_wake_open_whole(tmp_path):
    shutil.copytree(FORMAT_1.with_name("standby"), tmp_path, dirs_exist_ok=True)
    world = World()
    world.sim.store = DiskStore(tmp_path / "sim")
    world.journal = DirectoryStore(tmp_path / "journal")
    world.restart()
    assert [(m["state"], m["standby"]) for m in world.status()["machines"]] == [
        ("standby", "saved"),
        ("waking", ""),
    ]
    assert records.decode(world.machines()["workers-001"].record).standby == "saved"
    assert world.fleet.reservations["uid-1"].resize == WHOLE_MACHINE
    assert world.client.refresh().instances("workers") == {}
