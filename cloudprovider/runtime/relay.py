"""Many calls, of which any may hang, on as few threads as will keep them moving."""

import threading
import time
from collections import deque
from collections.abc import Callable

Work = Callable[[], None]

_STALLED_AFTER = 0.003
_STALLED_IF_BUSY_AFTER = 0.05
# With more calls than this between two looks, one thread may leave.
_BRISK = 5


class Relay:
    """A thread goes from one call to the next, and another joins in whenever none has moved on.

    With a thread for each, hundreds of calls spend more on handing the GIL round than on work.
    """

    def __init__(self, name: str, spawn: Callable[[str, Work], None]) -> None:
        self._name, self._spawn = name, spawn
        self._lock = threading.Lock()
        self._waiting: deque[Work] = deque()
        self._begun = self._threads = 0
        self._is_watched = self._has_spare = False

    def submit(self, work: Work) -> None:
        with self._lock:
            self._waiting.append(work)
            is_first = not self._threads
            needs_watching = not (is_first or self._is_watched)
            self._threads += is_first
            self._is_watched |= needs_watching
        if is_first:
            self._spawn(self._name, self._work)
        elif needs_watching:
            self._spawn(f"{self._name} relay", self._watch)

    def _watch(self) -> None:
        while True:
            begun = self._begun
            _give_them_time()
            with self._lock:
                if not self._waiting:
                    self._is_watched = False
                    return
                # One is no progress: it may be the first call of a thread that has just joined.
                is_stalled = self._begun - begun <= 1
                self._threads += is_stalled
                self._has_spare = self._begun - begun > _BRISK
            if is_stalled:
                self._spawn(self._name, self._work)

    def _work(self) -> None:
        """A thread that a call's error ends still counts, so it looks stalled and is replaced."""
        while work := self._take():
            work()

    def _take(self) -> Work | None:
        with self._lock:
            if not self._waiting or (self._has_spare and self._threads > 1):
                self._threads, self._has_spare = self._threads - 1, False
                return None
            self._begun += 1
            return self._waiting.popleft()


def _give_them_time() -> None:
    """For longer while the process is busy: they are then more likely to lack the GIL."""
    before = time.process_time()
    time.sleep(_STALLED_AFTER)
    if time.process_time() - before > _STALLED_AFTER / 2:
        time.sleep(_STALLED_IF_BUSY_AFTER)
