"""As many connections to one host as it has calls under way.

They are never shared. Debian 12's client library can crash when a connection is lost under two
calls (CVE-2024-4418), and with five under way libvirtd stops reading keepalive probes.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import libvirt

from providers.libvirt.connections.connection import Connection


class ConnectionPool:
    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._lock = threading.Lock()
        self._busy: dict[Connection, bool] = {}

    @contextmanager
    def use(self) -> Iterator[libvirt.virConnect]:
        """As `Connection.use`, for one thread."""
        with self._lock:
            idle = (each for each, busy in self._busy.items() if not busy)
            chosen = next(idle, None) or self._connect()
            self._busy[chosen] = True
        try:
            with chosen.use() as connection:
                yield connection
        finally:
            with self._lock:
                self._busy[chosen] = False

    def prepare(self) -> None:
        """Have a connection open for the next call."""
        with self._lock:
            if not self._busy:
                self._busy[self._connect()] = False
            next(iter(self._busy)).prepare()

    def close(self) -> None:
        with self._lock:
            for connection in self._busy:
                connection.close()
