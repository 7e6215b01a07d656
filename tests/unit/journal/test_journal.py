from dataclasses import replace

import pytest

from cloudprovider.fleet.slots import Departed, Failure, FailureCode
from cloudprovider.journal import DirectoryStore, Journal, JournalError, MemoryStore
from tests.support.world import World


def lasting(fleet):
    return {name: (slot.record, slot.host, slot.deleting) for name, slot in fleet.slots.items()}


def reloaded(world):
    return Journal(world.journal).load(world.fleet, 0)


@pytest.fixture
def large():
    world = World(maxSize=1000, keys={"backends": {"sim": {"type": "sim", "parallelism": 256}}})
    world.add(500)
    return world


def test_a_large_fleet_moves_to_shards_and_leaves_the_head_small(large):
    documents = large.journal.documents
    assert len(documents) > 5
    assert documents["head"].count(b'"backend"') <= 200
    assert lasting(reloaded(large)) == lasting(large.fleet)


def test_a_removed_slot_does_not_come_back_from_a_shard(large):
    large.client.delete("workers", *large.client.running("workers")[:100])
    assert len(reloaded(large.run()).slots) == 400


def test_a_restart_rewrites_no_shard(large):
    written, write = set(), large.journal.write
    large.journal.write = lambda name, document: (written.add(name), write(name, document))
    large.restart()
    assert all(slot.saved_revision for slot in large.run().fleet.slots.values())
    assert written <= {"head"}


def test_shards_with_no_head_are_not_believed(large):
    del large.journal.documents["head"]
    journal = Journal(large.journal)
    fleet = journal.load(large.fleet, 0)
    assert not fleet.slots
    journal.save()
    assert not reloaded(large).slots


def test_shard_writes_that_land_but_report_failure_lose_nothing(large):
    store, write = large.journal, large.journal.write

    def land_and_fail(name, document):
        write(name, document)
        if name != "head":
            raise JournalError("timed out")

    store.write = land_and_fail
    added = large.admin_requests.add("workers", 300)
    with pytest.raises(JournalError):
        large.provider.context.state.flush()
    store.write = write
    large.admin_requests.delete([slot.name for slot in added], force=True, timeout=1)
    assert lasting(reloaded(large.run())) == lasting(large.fleet)
    assert len(large.fleet.slots) == 500


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (b'{"format": 2, "cluster": "test"}', "has format 2: upgrade hotnode"),
        (b'{"format": 1, "cluster": "prod"}', "belongs to cluster prod"),
        (b'{"format": 1, "clu', "is damaged"),
        (b"[]", "is damaged"),
    ],
)
def test_a_journal_that_cannot_be_trusted_stops_the_start_and_is_kept(document, message):
    world = World()
    world.journal.documents["head"] = document
    with pytest.raises(JournalError, match=message):
        world.restart()
    assert world.journal.documents["head"] == document


def test_two_providers_cannot_share_a_directory(tmp_path):
    DirectoryStore(tmp_path)
    with pytest.raises(JournalError, match="another hotnode"):
        DirectoryStore(tmp_path)


def test_a_directory_can_be_moved_to_another_store(tmp_path):
    source, target = DirectoryStore(tmp_path), MemoryStore()
    source.write("head", b"h")
    source.write("03", b"s")
    source.move_to(target)
    assert list(target.documents.items()) == [("03", b"s"), ("head", b"h")]
    assert source.read_all() == {}


@pytest.mark.parametrize("loss", ["deleted", "rolled back"])
def test_a_journal_that_is_lost_under_a_running_provider_is_written_again(large, loss):
    documents = large.journal.documents
    backup = dict(documents) if loss == "rolled back" else {}
    large.client.delete("workers", *large.client.running("workers")[:250])
    large.run().admin_requests.pause("", deletions=False, paused=True)
    documents.clear()
    documents |= backup
    found = reloaded(large.run(40, step=10))
    assert (lasting(found), found.pauses) == (lasting(large.fleet), {"everything"})
    assert large.provider.context.state.repair_journal() == []


def test_no_number_of_failures_fills_the_head():
    world = World()
    failure = Failure(FailureCode.JOIN_TIMEOUT, "no Node", console="x" * 4000)
    now = world.runtime.time
    fields = {"group": "workers", "had_machine": True, "deleted": True, "failure": failure}
    departed = {
        str(n): Departed(name=str(n), provider_id=str(n), at=now - n / 100, **fields)
        for n in range(20_000)
    }
    world.provider.context.state.update(lambda fleet: replace(fleet, departed=departed))
    assert len(world.run(1).journal.documents["head"]) < 2**20
    assert [gone["machine"] for gone in world.status()["failures"]] == list(map(str, range(50)))
