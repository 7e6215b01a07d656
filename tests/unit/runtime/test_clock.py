import time

import pytest

from cloudprovider import clock
from cloudprovider.runtime.loops import Runtime
from tests.support.world import World


@pytest.mark.parametrize("step", [-86400, 86400])
def test_a_step_of_the_wall_clock_changes_no_interval(monkeypatch, step):
    runtime, wall = Runtime(), time.time
    before = runtime.now()
    monkeypatch.setattr(time, "time", lambda: wall() + step)
    assert before <= runtime.now() < before + 3600
    assert clock.to_wall(before) == pytest.approx(time.time(), abs=3600)
    assert clock.from_wall(time.time()) == pytest.approx(before, abs=3600)


@pytest.mark.parametrize("lose_journal", [False, True])
def test_a_restart_on_a_clock_that_was_set_back_holds_up_no_deletion(lose_journal):
    world = World()
    (slot,) = world.add()
    world.runtime.time -= 3600
    if lose_journal:
        world.journal.documents.clear()
    world.restart()
    world.client.delete("workers", slot.id)
    assert not world.run().fleet.slots
