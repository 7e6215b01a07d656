"""Leader election on a Lease. Clocks need not agree: each side only times what it sees itself."""

import hashlib
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import structlog

from cloudprovider.kube.api import Api, Json, KubeError, timestamp

log = structlog.get_logger()

# The holder stops 4 s before a standby may start. A takeover takes about DURATION + 2 s.
_DURATION, _HOLD = 14, 10
_RENEW_EVERY, _LOOK_EVERY = 2.0, 0.5


def identity(listen: str) -> str:
    """The same after a restart, which then need not wait for its own lease to expire.

    Two live processes cannot both act under it, because they cannot both bind `listen`.
    """
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        place = f"{boot} {Path('/proc/self/ns/net').readlink()} {listen}"
    except OSError:
        place = os.urandom(8).hex()
    return f"{socket.gethostname()}_{hashlib.sha256(place.encode()).hexdigest()[:8]}"


class Lease:
    def __init__(
        self, api: Api, cluster: str, holder: str, on_loss: Callable[[], NoReturn]
    ) -> None:
        self._api, self._holder, self._on_loss = api, holder, on_loss
        self._path = f"/apis/coordination.k8s.io/v1/namespaces/{api.namespace}/leases"
        self._name = f"hotnode-{cluster}"
        self._held_until, self._problem = 0.0, ""
        self._seen: tuple[Json | None, float] = (None, 0)
        self._written: Json | None = None
        self._released = threading.Event()

    def acquire(
        self, stopping: threading.Event, on_wait: Callable[[str], None] = lambda _: None
    ) -> bool:
        """Wait for the lease, and keep it from then on. Returns False if told to stop first.

        `on_wait` is told who holds it meanwhile.
        """
        log.info("waiting for the lease", lease=self._name, holder=self._holder)
        while not self._try():
            if holder := (self._seen[0] or {}).get("holderIdentity"):
                on_wait(holder)
            if stopping.wait(_LOOK_EVERY):
                return False
        # Two threads, so that a renewal that hangs cannot delay the stop.
        for work in (self._renew, self._watch):
            threading.Thread(target=work, name="lease", daemon=True).start()
        return True

    def check(self) -> None:
        """Return only while we hold the lease. This also stops a process that has been frozen."""
        if self._released.is_set():
            threading.Event().wait()
        if time.monotonic() > self._held_until:
            self._on_loss()

    def release(self) -> None:
        self._vacate()

    def discard(self) -> None:
        """Release it, and then delete it if we have that right and nobody has taken it."""
        if vacant := self._vacate():
            with suppress(KubeError):
                uid, version = (vacant["metadata"][key] for key in ("uid", "resourceVersion"))
                self._api.delete(f"{self._path}/{self._name}", uid, version)

    def _vacate(self) -> Json | None:
        """If this fails, the lease runs out by itself."""
        self._released.set()
        with suppress(KubeError):
            lease = self._api.get(f"{self._path}/{self._name}")
            if lease and lease["spec"].get("holderIdentity") == self._holder:
                return self._api.replace(
                    self._path, {**lease, "spec": {**lease["spec"], "holderIdentity": ""}}
                )
        return None

    def _renew(self) -> None:
        renewed = True
        while not self._released.wait(self._time_to_renewal() if renewed else _LOOK_EVERY):
            self.check()
            renewed = self._try()

    def _time_to_renewal(self) -> float:
        """From the start of the last one, so that a slow API server does not use up the hold."""
        return self._held_until - _HOLD + _RENEW_EVERY - time.monotonic()

    def _watch(self) -> None:
        while not self._released.wait(0.1):
            self.check()

    def _try(self) -> bool:
        # After a renewal that worked, the next needs no read. One that fails reads again.
        written, self._written = self._written, None
        try:
            lease = written or self._api.get(f"{self._path}/{self._name}")
            if not self._is_ours_to_take(lease) or self._released.is_set():
                return False
            # The write names the version that we read, so of two takers only one succeeds.
            began, write = time.monotonic(), self._api.replace if lease else self._api.create
            self._written = write(self._path, self._taken(lease))
        except KubeError as error:
            if error.status == 403 and not self._held_until:
                raise
            if not self._held_until and str(error) != self._problem:
                self._problem = str(error)
                log.warning("cannot read or take the lease", error=self._problem)
            return False
        self._held_until = began + _HOLD
        return True

    def _is_ours_to_take(self, lease: Json | None) -> bool:
        spec, now = lease["spec"] if lease else {}, time.monotonic()
        # One that comes to name us while we wait is from a backup, and the leader may not know.
        if spec.get("holderIdentity") == self._holder and (self._held_until or not self._seen[0]):
            return True
        if lease and self._held_until:
            self._on_loss()
        if lease is None:
            # A holder whose Lease was deleted goes on for a while, and makes it again.
            return (
                self._seen[0] is None or bool(self._held_until) or now > self._seen[1] + _DURATION
            )
        if spec != self._seen[0]:
            self._seen = spec, now
        expired: bool = now > self._seen[1] + spec.get("leaseDurationSeconds", _DURATION)
        return expired or not spec.get("holderIdentity")

    def _taken(self, lease: Json | None) -> Json:
        spec, now = dict(lease["spec"] if lease else {}), timestamp(time.time(), "microseconds")
        if spec.get("holderIdentity") != self._holder:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec |= {
            "holderIdentity": self._holder,
            "leaseDurationSeconds": _DURATION,
            "renewTime": now,
        }
        return {"metadata": lease["metadata"] if lease else {"name": self._name}, "spec": spec}
