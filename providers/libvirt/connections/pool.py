"""As many connections to one host as its calls need."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import libvirt

from providers.libvirt.connections.connection import Connection

# With five calls under way libvirtd stops reading the connection, keepalive probes included, and
# so all five are dropped.
_MOST_CALLS = 4


class ConnectionPool:
    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._lock = threading.Lock()
        self._calls: dict[Connection, int] = {}

    @contextmanager
    def use(self) -> Iterator[libvirt.virConnect]:
        """As `Connection.use`, for one call at a time."""
        with self._lock:
            free = (each for each, calls in self._calls.items() if calls < _MOST_CALLS)
            chosen = next(free, None) or self._connect()
            self._calls[chosen] = self._calls.get(chosen, 0) + 1
        try:
            with chosen.use() as connection:
                yield connection
        finally:
            with self._lock:
                self._calls[chosen] -= 1

    def close(self) -> None:
        with self._lock:
            for connection in self._calls:
                connection.close()
