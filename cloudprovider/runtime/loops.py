"""Time and threads, behind one seam so that tests can run everything step by step."""

import math
import threading
import time
from collections.abc import Callable
from typing import Protocol

import structlog

from cloudprovider import clock
from cloudprovider.journal import JournalError
from cloudprovider.kube import KubeError
from cloudprovider.runtime.stalls import Stalls

log = structlog.get_logger()

_IDLE = 2.0
_BUSY = 0.1
_AFTER_ERROR = 1.0
_STUCK_AFTER = 10 * 60


class Runtime:
    def __init__(self, check_lease: Callable[[], None] = lambda: None) -> None:
        self.check_lease = check_lease
        """Called before acting. It does not return unless this replica may."""
        self.stalls = Stalls()

    def now(self) -> float:
        return clock.now()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def spawn(self, name: str, work: Callable[[], None]) -> None:
        """A daemon thread, so that a call to a hung host cannot hold up shutdown."""
        threading.Thread(target=work, name=name, daemon=True).start()


class Controller(Protocol):
    def reconcile(self) -> bool:
        """Take the next steps that the state calls for. Return whether to look again soon."""


class Loop:
    """Runs a controller whenever something changes, and now and then for its deadlines."""

    def __init__(self, controller: Controller, *, pause: float = 0.02) -> None:
        self._controller, self._pause = controller, pause
        self.name = type(controller).__name__
        self._woken = threading.Event()
        self._last_error = ""
        self._last_pass = time.monotonic()

    @property
    def is_alive(self) -> bool:
        return time.monotonic() < self._last_pass + _STUCK_AFTER

    def wake(self) -> None:
        if not self._woken.is_set():
            self._woken.set()

    def run(self, runtime: Runtime, stopping: threading.Event) -> None:
        try:
            self._repeat(runtime, stopping)
        except BaseException:
            self._last_pass = -math.inf
            raise

    def _repeat(self, runtime: Runtime, stopping: threading.Event) -> None:
        while not stopping.is_set():
            runtime.check_lease()
            self._woken.clear()
            began = time.thread_time()
            busy = self._pass(runtime.stalls)
            self._last_pass = time.monotonic()
            # Rest in proportion to the work: every thread shares one GIL with the RPCs.
            rest = max(self._pause, 50 * (time.thread_time() - began))
            stopping.wait(_AFTER_ERROR if self._last_error else min(rest, max(self._pause, 0.5)))
            self._woken.wait(_BUSY if busy else _IDLE)

    def _pass(self, stalls: Stalls) -> bool:
        try:
            busy = self._controller.reconcile()
        except Exception as error:
            if repr(error) != self._last_error:
                expected = isinstance(error, JournalError | KubeError)
                log.error("a loop failed", loop=self.name, error=str(error), exc_info=not expected)
            self._last_error = repr(error)
            stalls.note(self.name, error)
            return True
        self._last_error = ""
        stalls.note(self.name, None)
        return busy
