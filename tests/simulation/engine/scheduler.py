"""Runs greenlets one at a time in virtual time. All chance comes from the `random` module."""

import heapq
import itertools
import traceback
from dataclasses import dataclass, field
from random import random

from greenlet import getcurrent, greenlet

# Every wake-up is late by up to this much, so the order of threads differs from seed to seed.
_JITTER = 0.002


@dataclass(eq=False)
class Process:
    name: str
    wall_offset: float = 0
    monotonic_offset: float = 0
    cpu_time: float = 0
    alive: bool = True
    frozen_until: float = 0
    tasks: set = field(default_factory=set)
    """Kept after a crash: a greenlet that is collected would run its `finally` blocks."""


class Scheduler:
    def __init__(self):
        self.now = 0.0
        self.outside = Process("cluster")
        """All that is not the provider. It never crashes, and its clock is right."""
        self.failure = None
        self._hub = getcurrent()
        self._hub.process = self.outside
        self._due, self._order = [], itertools.count()
        self._stopped = False

    @property
    def process(self):
        return getcurrent().process

    @property
    def can_wait(self):
        return getcurrent() is not self._hub

    def after(self, seconds, callback):
        """The callback must not wait."""
        heapq.heappush(self._due, (self.now + seconds, next(self._order), callback, None))

    def spawn(self, work, process=None):
        def run():
            try:
                work()
            except Exception:
                self.fail(f"a thread of {task.process.name} died:\n{traceback.format_exc()}")
            task.process.tasks.remove(task)

        task = greenlet(run, self._hub)
        task.process, task.turn = process or self.process, 0
        task.process.tasks.add(task)
        self.wake(task)
        return task

    def wake(self, task, seconds=0):
        """Of the wake-ups for one wait, only the first counts."""
        at = self.now + seconds + random() * _JITTER
        heapq.heappush(self._due, (at, next(self._order), task, task.turn))

    def wait(self, seconds=None):
        """Until woken, or for so long."""
        if seconds is not None:
            self.wake(getcurrent(), max(seconds, 0))
        self._hub.switch()

    def kill(self, process):
        """Its tasks never run again, not even the one that calls this."""
        process.alive = False
        if self.process is process:
            self.wait()

    def fail(self, why):
        """Not an exception, which the code under test might catch."""
        self.failure = self.failure or why
        self.stop()

    def stop(self):
        self._stopped = True
        if self.can_wait:
            self.wait()

    def run(self):
        due = self._due
        while due and not self._stopped:
            self.now, _, task, turn = heapq.heappop(due)
            if turn is None:
                task()
            elif turn == task.turn and task.process.alive:
                if task.process.frozen_until > self.now:
                    self.wake(task, task.process.frozen_until - self.now)
                else:
                    task.turn += 1
                    task.switch()


scheduler = Scheduler()
"""There is one, because each seed has a process of its own."""


def call_remote(effect, there, back, timeout=float("inf")):
    """The effect takes place even if the caller has died or given up by then."""
    results = []
    scheduler.after(there, lambda: results.append(effect()))
    scheduler.wait(min(there + back, timeout))
    if there + back > timeout:
        raise TimeoutError
    return results[0]


def require(holds, otherwise):
    if not holds:
        scheduler.fail(otherwise)
