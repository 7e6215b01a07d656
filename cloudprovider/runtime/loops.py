"""Controllers, the loops that run them, and the seam behind which time and threads lie."""

import math
import threading
import time
from collections.abc import Callable, Iterable

import structlog

from cloudprovider import clock
from cloudprovider.fleet.changes import Change
from cloudprovider.fleet.slots import Slot
from cloudprovider.journal import JournalError
from cloudprovider.kube import KubeError
from cloudprovider.runtime.queues import WorkQueue
from cloudprovider.runtime.relay import Relay
from cloudprovider.runtime.stalls import Stalls
from cloudprovider.runtime.store import StateStore

log = structlog.get_logger()

SOON = 0.1
"""For a controller that waits for something which will not wake it."""
RETRY = 2.0
"""For one whose request may have been refused."""

_IDLE = 2.0
_AFTER_ERROR = 1.0
_STUCK_AFTER = 10 * 60
# Every slot is looked at so often, in case a reason to was missed.
_RESYNC = 60


class Runtime:
    def __init__(self, check_lease: Callable[[], None] = lambda: None) -> None:
        self.check_lease = check_lease
        """Called before acting. It does not return unless this replica may."""
        self.stalls = Stalls()
        self._relays: dict[str, Relay] = {}

    def now(self) -> float:
        return clock.now()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def spawn(self, name: str, work: Callable[[], None]) -> None:
        """A daemon thread, so that a call to a hung host cannot hold up shutdown."""
        threading.Thread(target=work, name=name, daemon=True).start()

    def relay(self, kind: str, subject: str, work: Callable[[], None]) -> None:
        """Like `spawn`, for calls that come in their hundreds. No kind waits for another."""

        def named() -> None:
            threading.current_thread().name = f"{kind} {subject}"
            work()

        relay = self._relays.get(kind) or self._relays.setdefault(kind, Relay(kind, self.spawn))
        relay.submit(named)


class Controller:
    """`sync` and `reconcile` return the seconds after which to be called again, if at all."""

    pause = 0.02
    """The least time between passes, in which changes gather."""

    def wants(self, slot: Slot) -> bool:
        """Whether there may be something to do for it. Any thread calls this, so keep it cheap."""
        return False

    def sync(self, slot: Slot) -> float | None:
        """Take the next step for a slot that has changed, or whose Node, host or group has."""
        return None

    def forget(self, name: str) -> None:
        """A slot that `sync` has seen is gone, or is not wanted any more."""

    def is_woken_by(self, change: Change) -> bool:
        """Whether `reconcile` is due. Any thread calls this."""
        return False

    def reconcile(self) -> float | None:
        """Do what concerns no one slot. It ends each pass, and there is one every two seconds."""
        return None


class Loop:
    def __init__(self, controller: Controller, state: StateStore, runtime: Runtime) -> None:
        self.controller, self._state, self._runtime = controller, state, runtime
        self.name = type(controller).__name__
        self.queue = WorkQueue()
        self._synced: set[str] = set()
        self._resync_at = -math.inf
        self._last_error = ""
        self._last_pass = time.monotonic()
        self._reconciling_took = 0.0

    @property
    def is_alive(self) -> bool:
        return time.monotonic() < self._last_pass + _STUCK_AFTER

    def offer(self, slots: Iterable[tuple[str, Slot | None]]) -> None:
        wants, synced = self.controller.wants, self._synced
        if names := [name for name, slot in slots if name in synced or (slot and wants(slot))]:
            self.queue.add(names)

    def run(self, stopping: threading.Event) -> None:
        try:
            self._repeat(stopping)
        except BaseException:
            self._last_pass = -math.inf
            raise

    def step(self) -> float | None:
        """One pass. Returns what `reconcile` did, or raises the first error."""
        now = self._runtime.now()
        if now >= self._resync_at:
            self._resync_at = now + _RESYNC
            self.offer((slot.name, slot) for slot in self._state.fleet.slots.values())
        try:
            self._sync_all(self.queue.take(now))
        finally:
            began = time.thread_time()
            again = self.controller.reconcile()
            self._reconciling_took = time.thread_time() - began
        return again

    def _sync_all(self, names: list[str]) -> None:
        for position, name in enumerate(names):
            try:
                self._sync(name)
            except Exception:
                # The rest may fail alike, and slowly. They go first next time.
                self.queue.add([*names[position + 1 :], name])
                raise

    def _sync(self, name: str) -> None:
        # Before the slot is read, so that no change to it can pass unoffered.
        self._synced.add(name)
        slot = self._state.fleet.slots.get(name)
        if not (slot and self.controller.wants(slot)):
            self._synced.remove(name)
            self.controller.forget(name)
        elif (again := self.controller.sync(slot)) is not None:
            self.queue.schedule(name, self._runtime.now() + again)

    def _repeat(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            self._runtime.check_lease()
            began = time.thread_time()
            again = self._guarded_step()
            self._last_pass = time.monotonic()
            stopping.wait(rest := self._rest_after(time.thread_time() - began))
            self.queue.wait(self._runtime.now(), min(again, _IDLE) - rest)

    def _rest_after(self, cpu_seconds: float) -> float:
        """In proportion to the work, because every thread shares one GIL with the RPCs."""
        least = _AFTER_ERROR if self._last_error else self.controller.pause
        return max(least, min(50 * cpu_seconds, 0.5), 3 * self._reconciling_took)

    def _guarded_step(self) -> float:
        try:
            again = self.step()
        except Exception as error:
            if repr(error) != self._last_error:
                expected = isinstance(error, JournalError | KubeError)
                log.error("a loop failed", loop=self.name, error=str(error), exc_info=not expected)
            self._last_error = repr(error)
            self._runtime.stalls.note(self.name, error)
            return 0
        self._last_error = ""
        self._runtime.stalls.note(self.name, None)
        return _IDLE if again is None else again
