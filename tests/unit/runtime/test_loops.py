import threading

import pytest

from cloudprovider.runtime.loops import Controller, Loop, Runtime
from tests.support.world import World


def test_a_loop_that_has_died_is_not_alive():
    runtime = Runtime(check_lease=lambda: 1 / 0)
    loop = Loop(Controller(), World().provider.context.state, runtime)
    assert loop.is_alive
    with pytest.raises(ZeroDivisionError):
        loop.run(threading.Event())
    assert not loop.is_alive


class Noting(Controller):
    def __init__(self, world):
        context = world.provider.context
        self.synced, self.forgotten, self.failing, self.again = [], [], set(), None
        self.loop = Loop(self, context.state, context.runtime)
        passed_on = context.state.on_change

        def on_change(change):
            self.loop.offer((name, change.after.slots.get(name)) for name in change.affected())
            passed_on(change)

        context.state.on_change = on_change

    def wants(self, slot):
        return slot.is_kept

    def sync(self, slot):
        if slot.name in self.failing:
            raise RuntimeError(slot.name)
        self.synced.append(slot.name)
        return self.again

    def forget(self, name):
        self.forgotten.append(name)

    def step(self):
        self.synced = []
        self.loop.step()
        return sorted(self.synced)


@pytest.fixture
def world():
    world = World(hosts=[{"name": "a"}, {"name": "b"}])
    world.add(4)
    return world


def test_a_loop_hears_only_of_the_slots_that_a_change_touches(world):
    noting, everyone = Noting(world), sorted(world.fleet.slots)
    assert noting.step() == everyone
    world.run(20)
    assert noting.step() == []
    world.resize(world.fleet.slots["workers-002"], cpu=4)
    world.run()
    assert noting.step() == ["workers-002"]
    world.faults({"effect": "tryAgain", "host": "a"})
    world.run()
    assert noting.step() == sorted(slot.name for slot in world.fleet.slots.on_host(("sim", "a")))
    world.client.delete("workers", world.fleet.slots["workers-003"].id)
    assert (noting.step(), noting.forgotten) == ([], ["workers-003"])


def test_a_slot_comes_round_again_when_it_asks_to_and_once_a_minute(world):
    noting = Noting(world)
    noting.again = 5
    everyone = noting.step()
    noting.again = None
    for seconds, expected in ((4, []), (1, everyone), (50, []), (5, everyone)):
        world.runtime.time += seconds
        assert noting.step() == expected


def test_a_slot_that_keeps_failing_holds_up_no_other(world):
    noting, served = Noting(world), []
    noting.failing = {next(iter(world.fleet.slots))}
    for _ in range(2):
        with pytest.raises(RuntimeError):
            noting.step()
        served += noting.synced
    assert set(served) == world.fleet.slots.keys() - noting.failing
    failed, noting.failing = noting.failing, set()
    assert noting.step() == list(failed)


def test_a_resize_does_not_wait_for_a_queue_of_launches():
    backend = {"type": "sim", "parallelism": 1}
    world = World(maxSize=100, keys={"backends": {"sim": backend}})
    (slot,) = world.add()
    world.admin_requests.add("workers", 60)
    world.run(3).resize(slot, cpu=4)
    assert world.run(3).machines()[slot.name].size.cpu == 4
    assert len(world.machines()) < 20
