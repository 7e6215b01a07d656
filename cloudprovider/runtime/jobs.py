"""Slow work on machines: in parallel, one job for a machine at a time, and few for each host."""

import threading
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import structlog

from cloudprovider.bootstrap import redact
from cloudprovider.fleet.errors import RefusalError
from cloudprovider.fleet.slots import HostKey, Owner, Slot
from cloudprovider.journal import JournalError
from cloudprovider.kube import KubeError
from cloudprovider.runtime.limits import Limits
from cloudprovider.runtime.loops import Runtime
from cloudprovider.runtime.store import StateStore
from cloudprovider.sdk import BackendError

log = structlog.get_logger()
_REST = 5.0


class OvertakenError(Exception):
    """Ends a job that is no longer wanted."""


class _Job(NamedTuple):
    slot: Slot
    owner: Owner
    work: Callable[[Slot], None]


class _Backlog:
    """One host's. Owners take turns, so that a resize does not wait for a thousand launches."""

    def __init__(self) -> None:
        self._jobs: OrderedDict[Owner, OrderedDict[str, _Job]] = OrderedDict()

    def put(self, job: _Job) -> None:
        self._jobs.setdefault(job.owner, OrderedDict())[job.slot.name] = job

    def take(self) -> _Job | None:
        if not self._jobs:
            return None
        owner, jobs = self._jobs.popitem(last=False)
        _, job = jobs.popitem(last=False)
        if jobs:
            self._jobs[owner] = jobs
        return job


class Jobs:
    def __init__(
        self,
        state: StateStore,
        runtime: Runtime,
        limits: Limits,
        on_end: Callable[[Iterable[str]], None],
    ) -> None:
        self._state, self._runtime, self._limits, self._on_end = state, runtime, limits, on_end
        self._lock = threading.Lock()
        self._busy: set[str] = set()
        self._running: Counter[HostKey] = Counter()
        self._backlogs: dict[HostKey, _Backlog] = defaultdict(_Backlog)
        self._resting: dict[tuple[str, Owner], float] = {}
        self._tidy_at = 0.0

    def is_busy(self, slot_name: str) -> bool:
        return slot_name in self._busy

    def is_resting(self, slot: Slot, owner: Owner) -> bool:
        return self._resting.get((slot.name, owner), 0) > self._runtime.now()

    def submit(self, slot: Slot, owner: Owner, work: Callable[[Slot], None]) -> float | None:
        """Queue a job or, if it is resting, return the seconds after which to submit it again.

        It is dropped if at its turn the slot has changed or is busy, or the host is silent. The
        loops hear of the end of each of those. Whatever else may change, the job must check.
        """
        with self._lock:
            if (rest := self._resting.get((slot.name, owner), 0) - self._runtime.now()) > 0:
                return rest
            self._backlogs[slot.host_key].put(_Job(slot, owner, work))
        self._start_next(slot.host_key)
        return None

    def rest(self, slot: Slot, owner: Owner, seconds: float = _REST) -> None:
        now = self._runtime.now()
        with self._lock:
            if now > self._tidy_at:
                self._resting = {key: end for key, end in self._resting.items() if end > now}
                self._tidy_at = now + _REST
            self._resting[slot.name, owner] = now + seconds

    def _start_next(self, host: HostKey) -> None:
        while job := self._take(host):
            self._runtime.relay(job.owner, job.slot.name, partial(self._run, job))

    def _take(self, host: HostKey) -> _Job | None:
        with self._lock:
            places = self._limits.parallelism.get(host[0], 0)
            while self._running[host] < places and (job := self._backlogs[host].take()):
                if job.slot.name not in self._busy and self._is_due(job):
                    self._busy.add(job.slot.name)
                    self._running[host] += 1
                    return job
        return None

    def _is_due(self, job: _Job) -> bool:
        fleet, slot = self._state.fleet, job.slot
        host = fleet.host_of(slot)
        return (
            fleet.slots.get(slot.name) is slot
            and host.answering
            # A call by name might reach its twin.
            and slot.name not in host.ignored
            and not self.is_resting(slot, job.owner)
        )

    def _run(self, job: _Job) -> None:
        slot, owner = job.slot, job.owner
        try:
            with structlog.contextvars.bound_contextvars(machine=slot.name):
                # It may have waited for a thread.
                if self._is_due(job):
                    job.work(slot)
        except OvertakenError:
            log.info("no longer wanted", machine=slot.name, job=owner.value)
        except Exception as error:
            message = f"{owner}: {redact(str(error))}"
            expected = isinstance(error, BackendError | JournalError | KubeError | RefusalError)
            log.warning("will try again", machine=slot.name, error=message, exc_info=not expected)
            self.rest(slot, owner)
            self._state.set_problem(slot.name, owner, message)
        finally:
            with self._lock:
                self._busy.remove(slot.name)
                self._running[slot.host_key] -= 1
            self._start_next(slot.host_key)
            self._on_end([slot.name])
