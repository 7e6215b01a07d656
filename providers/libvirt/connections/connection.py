"""A connection to one host that reopens itself, and on which a silent host ends a call."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

import libvirt

from cloudprovider.sdk import BackendError, MisconfiguredError, TryAgainError
from providers.libvirt.connections.refusals import advice_for
from providers.libvirt.errors import ignoring, is_disconnect, kind_of, one_line

T = TypeVar("T")

_PROBES = 3
_LONGEST_STALL = 16
"""In timeouts. A stalled attempt cannot be cancelled, so each costs a thread and a socket."""
_event_loop_started = threading.Event()
_event_loop_lock = threading.Lock()


def in_background(work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, this thread does not keep the process alive if it never returns."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="libvirt", daemon=True).start()
    return future


def _start_event_loop() -> None:
    """libvirt needs one for each process, to send and answer keepalive probes."""

    def run() -> None:
        while True:
            libvirt.virEventRunDefaultImpl()

    with _event_loop_lock:
        if not _event_loop_started.is_set():
            libvirt.registerErrorHandler(lambda *_: None, None)  # The default prints to stderr.
            libvirt.virEventRegisterDefaultImpl()
            in_background(run)
            _event_loop_started.set()


class _Open(NamedTuple):
    connection: libvirt.virConnect
    subscriptions: list[int]


class Connection:
    def __init__(
        self,
        name: str,
        uri: str,
        timeout: float,
        listeners: Mapping[int, Callable[..., None]] | None = None,
    ) -> None:
        """`listeners` are called for libvirt's domain events, by their ID."""
        self._name = name
        self._uri = uri
        self._timeout = timeout
        self._listeners = listeners or {}
        self._lock = threading.Lock()
        self._attempt: Future[_Open] | None = None
        self._abandon_at = 0.0
        self._patience = 1

    @contextmanager
    def use(self) -> Iterator[libvirt.virConnect]:
        """Whatever fails inside leaves as a one-line BackendError that names the host."""
        attempt = self._current_attempt()
        try:
            if not wait([attempt], self._timeout).done:
                raise TryAgainError(f"no answer in {self._timeout:g}s")
            yield attempt.result().connection
        except libvirt.libvirtError as error:
            if is_disconnect(error):
                self._forget(attempt)
            raise kind_of(error)(self._describe(error)) from error
        except BackendError as error:
            raise type(error)(self._describe(error)) from error

    def prepare(self) -> None:
        """Begin to open it, if it is not open, and do not wait."""
        self._current_attempt()

    def close(self) -> None:
        with self._lock:
            self._replace_attempt(None)

    def _current_attempt(self) -> Future[_Open]:
        with self._lock:
            attempt = self._attempt
            if attempt and not attempt.done():
                if time.monotonic() < self._abandon_at:
                    return attempt
                self._patience = min(2 * self._patience, _LONGEST_STALL)
            elif attempt:
                self._patience = 1
                with suppress(libvirt.libvirtError, BackendError):
                    if attempt.result().connection.isAlive():
                        return attempt
            self._abandon_at = time.monotonic() + self._patience * self._timeout
            # Opening has no time limit of its own, and keepalive starts only afterwards.
            self._replace_attempt(attempt := in_background(self._open))
            return attempt

    def _open(self) -> _Open:
        _start_event_loop()
        try:
            connection = libvirt.open(self._uri)
        except libvirt.libvirtError as error:
            if advice := advice_for(self._uri, error):
                raise MisconfiguredError(f"{error}; {advice}") from error
            raise
        subscriptions = []
        with ignoring(libvirt.VIR_ERR_NO_SUPPORT):
            connection.setKeepAlive(math.ceil(self._timeout / (_PROBES + 1)), _PROBES)
        for event, listener in self._listeners.items():
            subscriptions.append(connection.domainEventRegisterAny(None, event, listener, None))
        return _Open(connection, subscriptions)

    def _forget(self, attempt: Future[_Open]) -> None:
        with self._lock:
            if self._attempt is attempt:
                self._replace_attempt(None)

    def _replace_attempt(self, new: Future[_Open] | None) -> None:
        if old := self._attempt:
            # The last reference closes the connection, which waits for the host.
            in_background(partial(_unsubscribe, old))
        self._attempt = new

    def _describe(self, error: Exception) -> str:
        text = one_line(error)
        if password := urlsplit(self._uri).password:
            text = text.replace(f":{password}@", "@")
        return f"{self._name}: {text}"


def _unsubscribe(attempt: Future[_Open]) -> None:
    """A subscription keeps its connection open, even one to a host that has gone."""
    connection, subscriptions = attempt.result()
    for subscription in subscriptions:
        with suppress(libvirt.libvirtError):
            connection.domainEventDeregisterAny(subscription)
