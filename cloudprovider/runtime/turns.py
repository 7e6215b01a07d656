"""A lock at which requests go first, because their callers will not wait for long."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


class Turns:
    """Otherwise first come, first served. Any thread may release it."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._taken = False
        self._requests: deque[object] = deque()
        self._others: deque[object] = deque()

    def acquire(self, timeout: float | None = None, *, for_request: bool = False) -> bool:
        ticket, line = object(), self._requests if for_request else self._others

        def is_next() -> bool:
            return not self._taken and (self._requests or self._others)[0] is ticket

        with self._changed:
            line.append(ticket)
            if acquired := self._changed.wait_for(is_next, timeout):
                self._taken = True
            else:
                self._changed.notify_all()
            line.remove(ticket)
            return acquired

    def release(self) -> None:
        with self._changed:
            self._taken = False
            self._changed.notify_all()

    @contextmanager
    def taken(self) -> Iterator[None]:
        self.acquire()
        try:
            yield
        finally:
            self.release()
