"""One replica's connection to the API server, with all that can go wrong on it."""

import random
from dataclasses import dataclass

import httpx2 as httpx

from tests.simulation.engine.scheduler import call_remote, scheduler
from tests.simulation.kubernetes.client import Client, Response
from tests.simulation.kubernetes.server import target_of

_READS = {"API 429": 0.04, "API 500": 0.04, "API answers late": 0.03}
_WRITES = _READS | {
    "API write is slow": 0.04,
    "API answer lost after the write": 0.04,
    "API write lands after its timeout": 0.01,
    "crash during an API write": 0.002,
}
_UPDATES = _WRITES | {"API 409": 0.04}
_WATCHES = {"watch lags": 0.06, "watch breaks": 0.03, "watch gets 410": 0.03}
_LONGEST_LAG = 8


@dataclass
class Conditions:
    """Those that last, and that all connections share."""

    down_until: float = 0
    slow_until: float = 0
    restarts: int = 0


class Connection(Client):
    def __init__(self, world):
        super().__init__(world.server)
        self._world, self._conditions = world, world.api_conditions
        self._watching_since = {}

    def send(self, method, path, query, body, timeout):
        target, process = target_of(path), scheduler.process
        if method != "GET" and target.kind not in ("leases", "events"):
            self._world.rules.before_acting()
        self._require_server()
        fault = self._pick_fault(method, target)
        if fault in ("API 429", "API 500"):
            scheduler.wait(0.01)
            busy = {"Retry-After": "1"} if fault == "API 429" else None
            return Response(int(fault[-3:]), {"message": "the server is in trouble"}, busy)
        if fault == "API 409":
            self._write_first(target)
        elif fault == "crash during an API write":
            scheduler.after(0, lambda: self._world.replicas.crash(process))
        sent_at, restarts = scheduler.now, self._conditions.restarts

        def land():
            if restarts != self._conditions.restarts:
                return None
            before = self.server.store.revision
            answer = self.server.handle(method, path, query, body)
            for change in self.server.store.since(before):
                self._world.rules.after_write(process, change, sent_at)
            return answer

        try:
            answer = call_remote(land, *self._delays(fault, timeout), timeout)
        except TimeoutError:
            raise httpx.ReadTimeout("timed out") from None
        if answer is None or fault == "API answer lost after the write":
            raise httpx.ReadError("connection reset by peer")
        return Response(*answer)

    def _pick_fault(self, method, target):
        world = self._world
        kinds = {"GET": _READS, "PUT": _UPDATES, "PATCH": _UPDATES}.get(method, _WRITES)
        if target.kind in ("leases", "events"):
            # No work waits for these. Left alone now and then, a leader lasts long enough to work.
            spared = random.random() < 0.7
            return None if spared else world.faults.pick(kinds, target.kind, lambda: False)
        about = f"{method} {target.kind} {target.name}"
        return world.faults.pick(kinds, about, world.work_in_progress)

    def _delays(self, fault, timeout):
        there, back = random.uniform(0.001, 0.02), random.uniform(0.001, 0.01)
        if fault == "API write lands after its timeout":
            there = timeout + random.uniform(0, 10)
        elif fault == "API write is slow" or scheduler.now < self._conditions.slow_until:
            there = random.uniform(0.5, 3.9)
        elif fault == "API answers late":
            back = random.uniform(0.5, 5)
        return there, back

    def _write_first(self, target):
        """A real conflict: someone else has just changed the object."""
        store = self.server.store
        if item := store.get(target.kind, target.name, target.namespace):
            touched = {"annotations": {"example.com/touched": str(store.revision)}}
            store.patch(target.kind, item, {"metadata": touched})

    def _require_server(self):
        if scheduler.now < self._conditions.down_until:
            scheduler.wait(0.01)
            raise httpx.ConnectError("connection refused")

    def watch(self, target, query):
        scheduler.wait(0.005)
        self._require_server()
        self._watching_since[target] = self._conditions.restarts
        yield from super().watch(target, query)

    def before_sending(self, target, events):
        world = self._world
        if self._watching_since[target] != self._conditions.restarts:
            raise httpx.ReadError("connection reset by peer")
        if not events:
            return
        fault = world.faults.pick(_WATCHES, target.kind, world.work_in_progress)
        scheduler.wait(random.uniform(0.5, _LONGEST_LAG) if fault == "watch lags" else 0.005)
        if fault == "watch breaks":
            raise httpx.ReadError("connection reset by peer")
        if fault == "watch gets 410":
            events[:] = [{"type": "ERROR", "object": {"code": 410, "message": "too old"}}]
