"""A pool's free space for listings, which storage must neither fail nor hold up."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

from cloudprovider.sdk import BackendError
from providers.libvirt.connections.connection import in_background

_KEEP_FOR = 30
_WAIT_FOR = 1


class Gauge:
    def __init__(self, measure: Callable[[], int]) -> None:
        self._measure = measure
        self._lock = threading.Lock()
        self._work: Future[None] | None = None
        self._due = -math.inf
        self._value: int | None = None

    def read(self) -> int | None:
        """The last figure, or None if the last attempt failed."""
        with self._lock:
            if time.monotonic() > self._due and (not self._work or self._work.done()):
                self._due = time.monotonic() + _KEEP_FOR
                self._work = in_background(self._update)
                wait([self._work], _WAIT_FOR)
        return self._value

    def _update(self) -> None:
        try:
            self._value = self._measure()
        except BackendError:
            self._value = None
