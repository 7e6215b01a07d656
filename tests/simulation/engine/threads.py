"""Puts the standard library's threads, locks, clocks and secrets under the scheduler."""

import concurrent.futures.thread
import contextlib
import queue
import random
import secrets
import threading
import time
from dataclasses import dataclass

from greenlet import getcurrent

from tests.simulation.engine.scheduler import scheduler

EPOCH = 1_800_000_000


@dataclass
class Processor:
    preemption: float = 0
    """The chance that a thread is put aside as it reaches for a lock."""
    step: float = 0
    """The CPU time that passes between two readings of it."""


processor = Processor()


def _wait_among(waiters, timeout):
    """Returns whether it was woken in time."""
    task = getcurrent()
    waiters.append(task)
    scheduler.wait(timeout)
    if task in waiters:
        waiters.remove(task)
        return False
    return True


def _wake(waiters, count=None):
    for task in waiters[:count]:
        scheduler.wake(task)
    del waiters[:count]


class Lock:
    def __init__(self):
        self._held, self._waiters = False, []

    def acquire(self, blocking=True, timeout=-1):
        if random.random() < processor.preemption and scheduler.can_wait:
            scheduler.wait(random.random() * 0.01)
        deadline = None if timeout < 0 else scheduler.now + timeout
        while self._held:
            left = None if deadline is None else deadline - scheduler.now
            if not (blocking and _wait_among(self._waiters, left)):
                return False
        self._held = True
        return True

    def release(self):
        if not self._held:
            raise RuntimeError("release unlocked lock")
        self._held = False
        if self._waiters:
            _wake(self._waiters)

    def locked(self):
        return self._held

    def __exit__(self, *_):
        self.release()

    def _at_fork_reinit(self):
        self._held = False

    __enter__ = acquire


class RLock(Lock):
    _owner, _depth = None, 0

    def acquire(self, blocking=True, timeout=-1):
        if self._owner is not getcurrent() and not super().acquire(blocking, timeout):
            return False
        self._owner, self._depth = getcurrent(), self._depth + 1
        return True

    def release(self):
        self._depth -= 1
        if not self._depth:
            self._owner = None
            super().release()

    __enter__ = acquire


class Condition:
    def __init__(self, lock=None):
        self._lock, self._waiters = lock or RLock(), []
        self.acquire, self.release = self._lock.acquire, self._lock.release

    def __enter__(self):
        return self.acquire()

    def __exit__(self, *_):
        self.release()

    def wait(self, timeout=None):
        depth = range(getattr(self._lock, "_depth", 1))
        for _ in depth:
            self.release()
        woken = _wait_among(self._waiters, timeout)
        for _ in depth:
            self.acquire()
        return woken

    def notify(self, n=1):
        _wake(self._waiters, n)

    def notify_all(self):
        _wake(self._waiters)

    wait_for = threading.Condition.wait_for


class Event:
    def __init__(self):
        self._set, self._waiters = False, []

    def is_set(self):
        return self._set

    def set(self):
        self._set = True
        if self._waiters:
            _wake(self._waiters)

    def clear(self):
        self._set = False

    def wait(self, timeout=None):
        return self._set or _wait_among(self._waiters, timeout)


class Thread:
    def __init__(self, group=None, target=None, name="", args=(), kwargs=None, *, daemon=None):
        self.name, self.daemon = name, daemon
        self._work = lambda: target(*args, **kwargs or {})
        self._ended = Event()

    def start(self):
        scheduler.spawn(self._run)

    def _run(self):
        self._work()
        self._ended.set()

    def is_alive(self):
        return not self._ended.is_set()

    def join(self, timeout=None):
        self._ended.wait(timeout)


def _monotonic():
    return scheduler.now + getcurrent().process.monotonic_offset


def _wall():
    return EPOCH + scheduler.now + getcurrent().process.wall_offset


def _thread_time():
    process = getcurrent().process
    process.cpu_time += processor.step
    return process.cpu_time


def install():
    """For good, and before the provider is imported, so that it sees nothing of the real ones."""
    for virtual in (Lock, RLock, Condition, Event, Thread):
        setattr(threading, virtual.__name__, virtual)
    time.monotonic = time.perf_counter = queue.time = threading._time = _monotonic
    time.time, time.thread_time, time.sleep = _wall, _thread_time, scheduler.wait
    time.process_time = _thread_time
    queue.SimpleQueue = queue._PySimpleQueue
    # All replicas would share it, and one could crash while holding it.
    concurrent.futures.thread._global_shutdown_lock = contextlib.nullcontext()
    secrets.token_bytes = lambda count=32: random.randbytes(count or 32)
    secrets.randbits, secrets.choice = random.getrandbits, random.choice
