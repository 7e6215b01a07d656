"""The names that a loop has yet to look at."""

import heapq
import math
import threading
from collections.abc import Iterable


class WorkQueue:
    """A name is in it once, however often it is added. Only its own loop takes and schedules."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._woken = threading.Event()
        self._due: dict[str, None] = {}
        self._scheduled: dict[str, float] = {}
        self._times: list[tuple[float, str]] = []

    def add(self, names: Iterable[str]) -> None:
        with self._lock:
            self._due.update(dict.fromkeys(names))
        self.wake()

    def wake(self) -> None:
        if not self._woken.is_set():
            self._woken.set()

    def schedule(self, name: str, at: float) -> None:
        """The earlier of two times counts."""
        if at < self._scheduled.get(name, math.inf):
            self._scheduled[name] = at
            heapq.heappush(self._times, (at, name))

    def take(self, now: float) -> list[str]:
        self._woken.clear()
        with self._lock:
            due, self._due = self._due, {}
        while self._times and self._times[0][0] <= now:
            at, name = heapq.heappop(self._times)
            if self._scheduled.get(name) == at:
                del self._scheduled[name]
                due[name] = None
        return list(due)

    def wait(self, now: float, at_most: float) -> None:
        self._woken.wait(min(at_most, self._times[0][0] - now) if self._times else at_most)
