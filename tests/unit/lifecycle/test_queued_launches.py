"""Time in a queue counts against no launch."""

import pytest

from cloudprovider.sdk import TryAgainError
from tests.support.world import World


def queued(hosts):
    """Ten launches for host a, which have waited for minutes."""
    world = World(hosts=hosts)
    world.hung = {"create"}
    world.add(10)
    return world.run(300, step=10)


@pytest.mark.parametrize("others", [[], [{"name": "full", "cpu": 0}]])
def test_they_sit_out_one_failed_listing(others):
    world = queued([{"name": "a"}, *others])
    world.faults({"effect": "tryAgain", "operation": "list", "host": "a"})
    world.run(10).faults()
    world.hung.clear()
    assert len(world.run(30).client.running("workers")) == 10


def test_they_fail_once_the_silence_itself_has_lasted():
    world = queued([{"name": "a"}])
    world.faults({"effect": "tryAgain", "operation": "list"})
    assert len(world.run(45).client.failed("workers")) == 10


def test_they_launch_after_a_restart_and_a_long_pause():
    world = queued([{"name": "a"}])
    world.admin_requests.pause("", deletions=False, paused=True)
    world.restart()
    world.hung.clear()
    world.run(20 * 60, step=60).admin_requests.pause("", deletions=False, paused=False)
    assert len(world.run().client.running("workers")) == 10


def test_a_create_that_never_returns_fails_in_the_end():
    world = World()

    def hang(_):
        world.run(16 * 60, step=60)
        raise TryAgainError("late")

    world.sim.create = hang
    world.add()
    (error,) = world.client.failed("workers").values()
    assert error.errorMessage == "host a has not finished the launch"


def asking_without_a_break(world, seconds):
    for _ in range(int(seconds / 0.25)):
        world.admin_requests.add("workers", 1)
        world.run(0.25, step=0.25)


def test_launches_wait_for_the_end_of_a_burst_of_requests():
    world = World()
    asking_without_a_break(world, 2)
    assert not world.machines()
    assert len(world.run().machines()) == 8


def test_a_burst_that_goes_on_holds_them_up_only_for_seconds():
    world = World(maxSize=30)
    asking_without_a_break(world, 6)
    assert world.machines()
