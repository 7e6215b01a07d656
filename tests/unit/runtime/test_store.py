"""What goes on, and what waits, while the journal takes a write."""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from types import SimpleNamespace

import pytest

from cloudprovider.fleet.slots import Owner
from cloudprovider.journal import Journal, JournalError
from cloudprovider.runtime import store
from cloudprovider.runtime.turns import Turns
from tests.support.waiting import until
from tests.support.world import World

PATIENCE = 60


@pytest.fixture
def world():
    world = World()
    world.add(2)
    return world


def test_only_an_update_of_the_same_slot_waits_for_a_commit(world):
    state, write = world.provider.context.state, world.journal.write
    writing, may_finish = threading.Event(), threading.Event()

    def write_slowly(name, document):
        writing.set()
        assert may_finish.wait(PATIENCE)
        write(name, document)

    world.journal.write = write_slowly
    with ThreadPoolExecutor() as pool:
        deleted = pool.submit(world.client.delete, "workers", world.fleet.slots["workers-001"].id)
        assert writing.wait(PATIENCE)
        same = pool.submit(state.set_problem, "workers-001", Owner.MARKS, "refused")
        assert pool.submit(state.set_problem, "workers-002", Owner.MARKS, "refused").result(
            PATIENCE
        )
        assert not same.done()
        assert not world.fleet.slots["workers-001"].deleting
        may_finish.set()
        deleted.result(PATIENCE)
        assert same.result(PATIENCE)
    state.flush()
    for fleet in (world.fleet, Journal(world.journal).load(world.fleet, 0)):
        found = {name: (slot.deleting, slot.error) for name, slot in fleet.slots.items()}
        assert found == {"workers-001": (True, "refused"), "workers-002": (False, "refused")}


def test_a_commit_decides_again_if_an_update_gets_in_first(world):
    state, seen = world.provider.context.state, []

    def decide(fleet):
        slot = fleet.slots["workers-001"]
        seen.append(slot.error)
        if len(seen) == 1:
            state.set_problem(slot.name, Owner.MARKS, "refused")
        return [replace(slot, deleting=True)]

    (slot,) = state.commit_slots(decide)
    assert (seen, slot.deleting, slot.error) == (["", "refused"], True, "refused")


def test_a_request_takes_its_turn_at_the_journal_before_the_loops():
    turns, order = Turns(), []

    def take(name):
        assert turns.acquire(PATIENCE, for_request=name == "request")
        order.append(name)
        turns.release()

    with ThreadPoolExecutor() as pool, turns.taken():
        assert not turns.acquire(0, for_request=True)
        for waiting, name in enumerate(("first loop", "second loop", "request"), 1):
            pool.submit(take, name)
            until(lambda count=waiting: len(turns._requests) + len(turns._others) == count)
    assert order == ["request", "first loop", "second loop"]


def test_a_commit_that_is_held_up_after_its_write_is_taken_back(world, monkeypatch):
    state, wait = world.provider.context.state, store.wait

    def wait_and_lose_time(*arguments):
        done = wait(*arguments)
        monkeypatch.setattr(store, "time", SimpleNamespace(monotonic=lambda: math.inf))
        return done

    monkeypatch.setattr(store, "wait", wait_and_lose_time)
    request = copy_context()
    request.run(store.caller_deadline.set, time.monotonic() + PATIENCE)
    with pytest.raises(JournalError, match="in time"):
        request.run(world.client.increase, "workers", 1)
    state.flush()
    assert len(world.fleet.slots) == len(Journal(world.journal).load(world.fleet, 0).slots) == 2
