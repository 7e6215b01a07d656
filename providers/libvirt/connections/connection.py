"""A connection to one host that reopens itself, and on which a silent host ends a call."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import TypeVar
from urllib.parse import urlsplit

import libvirt

from cloudprovider.sdk import BackendError, TryAgainError
from providers.libvirt.errors import ignoring, is_disconnect, kind_of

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


class Connection:
    def __init__(self, name: str, uri: str, timeout: float) -> None:
        self._name = name
        self._uri = uri
        self._timeout = timeout
        self._lock = threading.Lock()
        self._attempt: Future[libvirt.virConnect] | None = None
        self._abandon_at = 0.0
        self._patience = 1

    @contextmanager
    def use(self) -> Iterator[libvirt.virConnect]:
        """Whatever fails inside leaves as a one-line BackendError that names the host."""
        attempt = self._current_attempt()
        try:
            if not wait([attempt], self._timeout).done:
                raise TryAgainError(f"no answer in {self._timeout:g}s")
            yield attempt.result()
        except libvirt.libvirtError as error:
            if is_disconnect(error):
                self._forget(attempt)
            raise kind_of(error)(self._describe(error)) from error
        except BackendError as error:
            raise type(error)(self._describe(error)) from error

    def close(self) -> None:
        with self._lock:
            attempt, self._attempt = self._attempt, None
        if attempt:
            # The last reference closes the connection, which waits for the host.
            references = [attempt]
            del attempt
            in_background(references.clear)

    def _current_attempt(self) -> Future[libvirt.virConnect]:
        with self._lock:
            attempt = self._attempt
            if attempt and not attempt.done():
                if time.monotonic() < self._abandon_at:
                    return attempt
                self._patience = min(2 * self._patience, _LONGEST_STALL)
            elif attempt:
                self._patience = 1
                with suppress(libvirt.libvirtError):
                    if attempt.result().isAlive():
                        return attempt
            self._abandon_at = time.monotonic() + self._patience * self._timeout
            # Opening has no time limit of its own, and keepalive starts only afterwards.
            self._attempt = in_background(self._open)
            return self._attempt

    def _open(self) -> libvirt.virConnect:
        _start_event_loop()
        connection = libvirt.open(self._uri)
        with ignoring(libvirt.VIR_ERR_NO_SUPPORT):
            connection.setKeepAlive(math.ceil(self._timeout / (_PROBES + 1)), _PROBES)
        return connection

    def _forget(self, attempt: Future[libvirt.virConnect]) -> None:
        with self._lock:
            if self._attempt is attempt:
                self._attempt = None

    def _describe(self, error: Exception) -> str:
        text = " ".join(str(error).split())
        if password := urlsplit(self._uri).password:
            text = text.replace(f":{password}@", "@")
        return f"{self._name}: {text}"
