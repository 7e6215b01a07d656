"""Many short calls, of which any may hang, on as few threads as will keep them moving."""

import threading
import time
from collections import deque
from collections.abc import Callable

Work = Callable[[], None]

_STALLED_AFTER = 0.003


class Relay:
    """A thread goes from one call to the next, and another joins in whenever none has moved on.

    With a thread for each, quick calls spend more on handing the GIL round than on their work.
    """

    def __init__(self, name: str, spawn: Callable[[str, Work], None]) -> None:
        self._name, self._spawn = name, spawn
        self._lock = threading.Lock()
        self._waiting: deque[Work] = deque()
        self._begun = 0
        self._is_watched = False

    def submit(self, work: Work) -> None:
        with self._lock:
            self._waiting.append(work)
            was_watched, self._is_watched = self._is_watched, True
        if not was_watched:
            self._spawn(f"{self._name} relay", self._watch)

    def _watch(self) -> None:
        begun = self._begun
        while self._has_waiting():
            # One is no progress: it may be the first call of the thread that has just joined.
            if self._begun - begun <= 1:
                self._spawn(self._name, self._work)
            begun = self._begun
            time.sleep(_STALLED_AFTER)

    def _has_waiting(self) -> bool:
        with self._lock:
            self._is_watched = bool(self._waiting)
            return self._is_watched

    def _work(self) -> None:
        while work := self._take():
            work()

    def _take(self) -> Work | None:
        with self._lock:
            if not self._waiting:
                return None
            self._begun += 1
            return self._waiting.popleft()
