"""The way from a backend to its hosts, with all that can go wrong on it."""

import random

from cloudprovider.sdk import BackendError, MisconfiguredError, NoCapacityError, TryAgainError
from tests.simulation.engine import trace
from tests.simulation.engine.scheduler import call_remote, scheduler

_LISTINGS = {
    "listing fails": 0.03,
    "listing answers late": 0.02,
    "listing is empty": 0.05,
    "listing omits a machine": 0.05,
    "listing is stale": 0.05,
}
_CHANGES = {
    "backend call fails": 0.12,
    "backend answer lost after the change": 0.12,
    "backend answers late": 0.05,
    "backend change lands after its error": 0.05,
    "crash during a backend call": 0.008,
}
_HALFWAY, _FULL = {"backend fails halfway": 0.1}, {"host has no capacity": 0.05}
_REFUSALS = _FULL | {"backend is misconfigured": 0.01}
_BY_OPERATION = {
    "wake": _CHANGES | {"host has no capacity": 0.1},
    "create": _CHANGES | _HALFWAY,
    "delete": _CHANGES | _HALFWAY,
    "migrate": _CHANGES | _HALFWAY,
    "resize": _CHANGES | _FULL,
    "start": _CHANGES | _FULL,
}
_LONGEST_HANG = 60


class Link:
    def __init__(self, world):
        self._world, self._in_flight = world, world.hosts.calls_in_flight

    def reach(self, host):
        if scheduler.now < host.silent_until:
            self._note_trouble(host)
            scheduler.wait(min(host.silent_until - scheduler.now, _LONGEST_HANG) * host.hangs)
            self._note_trouble(host)
            raise TryAgainError(f"{host.name} does not answer")

    def list(self, host, read):
        """`read` gives the machines as they are. Returns them as the host tells them."""
        self.reach(host)
        world = self._world
        fault = world.faults.pick(_LISTINGS, host.name, lambda: world.work_in_progress(host))
        back = random.uniform(1, 15) if fault == "listing answers late" else 0.02
        if fault in ("listing fails", "listing answers late"):
            self._note_trouble(host)
        there = call_remote(read, random.uniform(0.01, 0.2), back)
        if fault == "listing fails":
            raise TryAgainError(f"{host.name} is throttling calls")
        told = [m for m in there if scheduler.now >= host.hidden_until.get(m.name, 0)]
        if fault == "listing is empty":
            told = []
        elif fault == "listing omits a machine" and told:
            told.remove(random.choice(told))
        elif fault == "listing is stale":
            told = host.last_listed
        host.last_listed = there
        for name in {m.name for m in there} - {m.name for m in told}:
            world.causes.note("unlisted", name)
        return tuple(told)

    def change(self, operation, host, name, effect, half=None):
        world, process = self._world, scheduler.process
        world.rules.before_acting()
        self.reach(host)
        about = f"{operation} {name} on {host.name}"
        # A host works on a machine's calls in order.
        self._in_flight.get(name, _nothing)()
        fault = world.faults.pick(_faults_for(operation, host.has_had(name)), about, lambda: True)
        there, back, timeout = random.uniform(0.05, 3 if half else 0.5), 0.02, float("inf")
        match fault:
            case "backend call fails":
                effect = _raising(TryAgainError("the connection broke"))
            case "backend fails halfway":
                effect = _raising(TryAgainError("it failed halfway"), first=half)
            case "backend answer lost after the change":
                effect = _raising(TryAgainError("done, but the answer is lost"), first=effect)
            case "host has no capacity":
                effect = _raising(NoCapacityError(f"{host.name} is full"))
            case "backend is misconfigured":
                effect = _raising(MisconfiguredError("the image is missing"))
            case "backend answers late":
                back = random.uniform(3, 30)
            case "backend change lands after its error":
                there, timeout = random.uniform(2, 20), 1
            case "crash during a backend call":
                scheduler.after(random.uniform(0, there), lambda: world.replicas.crash(process))
        try:
            result = call_remote(self._once(name, about, effect), there, back, timeout)
        except TimeoutError:
            result = TryAgainError("timed out")
        if isinstance(result, BackendError):
            world.causes.note(type(result).__name__, name)
            raise result
        return result

    def _once(self, name, about, effect):
        results = []

        def land():
            if not results:
                try:
                    results.append(effect())
                    trace.note(about)
                except BackendError as error:
                    results.append(error)
                    trace.note(f"{about}: {error}")
                if self._in_flight.get(name) is land:
                    del self._in_flight[name]
            return results[0]

        self._in_flight[name] = land
        return land

    def _note_trouble(self, host):
        self._world.causes.note("silence", host.backend)


def _faults_for(operation, made):
    """A refusal says that nothing was made, so none meets a create that is being repeated."""
    first_create = operation == "create" and not made
    return _BY_OPERATION.get(operation, _CHANGES) | (_REFUSALS if first_create else {})


def _nothing():
    pass


def _raising(error, first=_nothing):
    def effect():
        first()
        raise error

    return effect
