"""Slow work on machines: in parallel, one job for a machine at a time, and few for each host."""

import threading
from collections import Counter
from collections.abc import Callable

import structlog

from cloudprovider.bootstrap import redact
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.fleet.state import HostKey
from cloudprovider.kube import KubeError
from cloudprovider.runtime.limits import Limits
from cloudprovider.runtime.loops import Runtime
from cloudprovider.runtime.store import StateStore
from cloudprovider.sdk import BackendError

log = structlog.get_logger()
_REST = 5.0


class OvertakenError(Exception):
    """Ends a job that is no longer wanted."""


class Jobs:
    def __init__(self, state: StateStore, runtime: Runtime, limits: Limits) -> None:
        self._state, self._runtime, self._limits = state, runtime, limits
        self._lock = threading.Lock()
        self._busy: set[str] = set()
        self._running: Counter[HostKey] = Counter()
        self._resting: dict[tuple[str, Owner], float] = {}

    def is_busy(self, slot_name: str) -> bool:
        return slot_name in self._busy

    def submit(self, slot: Slot, owner: Owner, job: Callable[[Slot], None]) -> None:
        """Start `job` if it can start now. Loops offer it again for as long as it is due."""
        host = (slot.backend, slot.host or "")
        with self._lock:
            fleet = self._state.fleet
            if (
                slot.name in self._busy
                # The caller's snapshot may predate the end of the last job.
                or fleet.slots.get(slot.name) is not slot
                or not fleet.host_of(slot).answering
                # A call by name might reach its twin.
                or slot.name in fleet.host_of(slot).ignored
                or self._running[host] >= self._limits.parallelism[slot.backend]
                or self._resting.get((slot.name, owner), 0) > self._runtime.now()
            ):
                return
            self._busy.add(slot.name)
            self._running[host] += 1
        self._runtime.spawn(f"{owner} {slot.name}", lambda: self._run(slot, host, owner, job))

    def rest(self, slot: Slot, owner: Owner, seconds: float = _REST) -> None:
        now = self._runtime.now()
        with self._lock:
            self._resting = {key: end for key, end in self._resting.items() if end > now}
            self._resting[slot.name, owner] = now + seconds

    def _run(self, slot: Slot, host: HostKey, owner: Owner, job: Callable[[Slot], None]) -> None:
        try:
            with structlog.contextvars.bound_contextvars(machine=slot.name):
                job(slot)
        except OvertakenError:
            log.info("no longer wanted", machine=slot.name, job=owner.value)
        except Exception as error:
            message = f"{owner}: {redact(str(error))}"
            expected = isinstance(error, BackendError | KubeError)
            log.warning("will try again", machine=slot.name, error=message, exc_info=not expected)
            self.rest(slot, owner)
            self._state.set_problem(slot.name, owner, message)
        finally:
            with self._lock:
                self._busy.remove(slot.name)
                self._running[host] -= 1
            self._state.notify()
