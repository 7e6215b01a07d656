"""What every loop works with."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import structlog
import tenacity

from cloudprovider.bootstrap import redact
from cloudprovider.fleet.balloons import Balloon
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.kube import Cluster, KubeError
from cloudprovider.runtime.history import History
from cloudprovider.runtime.jobs import Jobs, OvertakenError
from cloudprovider.runtime.limits import Limits
from cloudprovider.runtime.loops import Runtime
from cloudprovider.runtime.metrics import Metrics
from cloudprovider.runtime.refreshes import Refreshes
from cloudprovider.runtime.store import StateStore
from cloudprovider.sdk import Backend, BackendError, TryAgainError

T = TypeVar("T")
log = structlog.get_logger()

_ATTEMPTS = 10
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.5, min=0.2, max=8)


@dataclass(frozen=True, kw_only=True)
class Context:
    state: StateStore
    backends: Mapping[str, Backend[Any, Any]]
    jobs: Jobs
    refreshes: Refreshes
    runtime: Runtime
    limits: Limits
    metrics: Metrics
    history: History
    kube: Cluster | None = None

    @property
    def fleet(self) -> Fleet:
        return self.state.fleet

    def now(self) -> float:
        return self.runtime.now()

    def node_of(self, slot: Slot) -> Node | None:
        if self.kube is None:
            return None
        if (adopted := slot.record.adopted) is None:
            return self.kube.node_with_id(slot.provider_id)
        others = map(self.kube.node_with_id, sorted(slot.node_identities))
        return self.kube.nodes.get(adopted.node) or next(filter(None, others), None)

    def balloon_of(self, slot: Slot) -> Balloon | None:
        node = self.node_of(slot) if slot.mode.has_balloon else None
        return self.kube.balloons.on(node.name) if self.kube and node else None

    def call_once(self, backend: str, operation: str, call: Callable[[], T]) -> T:
        """Call a backend once. Whatever goes wrong comes out as a BackendError with no secret."""
        self.runtime.check_lease()
        try:
            return call()
        except Exception as error:
            self.metrics.backend_errors.labels(backend, operation, type(error).__name__).inc()
            if isinstance(error, BackendError):
                error.args = (redact(str(error)),)
                raise
            log.exception("a backend broke its contract", backend=backend, operation=operation)
            raise TryAgainError(redact(f"{type(error).__name__}: {error}")) from error

    def call_with_retries(
        self,
        slot: Slot,
        operation: str,
        call: Callable[[], T],
        still_wanted: Callable[[Slot], bool] = lambda _: True,
    ) -> T:
        """Change a machine, through the one retry layer. Any wait may outlast the reason for it."""

        def attempt() -> T:
            current = self.fleet.slots.get(slot.name)
            if not (current and still_wanted(current)):
                raise OvertakenError
            return self.call_once(slot.backend, operation, call)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TryAgainError),
            stop=tenacity.stop_after_attempt(_ATTEMPTS),
            wait=_BACKOFF,
            sleep=self.runtime.sleep,
            reraise=True,
        )
        try:
            return retrying(attempt)
        finally:
            self.state.update_slot(slot.name, lambda s: replace(s, touched=self.state.tick()))

    @contextmanager
    def despite_refusal(self, slot: Slot, owner: Owner) -> Iterator[None]:
        """Keep the API's refusal of one object, as by a webhook, from stopping a whole loop."""
        try:
            yield
        except KubeError as error:
            if not error.status:
                raise
            if self.state.set_problem(slot.name, owner, str(error)):
                log.warning("Kubernetes refused a change", machine=slot.name, error=str(error))
        else:
            self.clear_problem(slot, owner)

    def clear_problem(self, slot: Slot, owner: Owner) -> None:
        if owner in slot.problems:
            self.state.set_problem(slot.name, owner, "")

    def launch_took(self, slot: Slot, phase: str, since: float) -> None:
        self.metrics.launch_seconds.labels(slot.record.group, phase).observe(self.now() - since)

    def report(self, slot: Slot, reason: str, message: str, *, warning: bool = False) -> None:
        """Tell people, in the log and in an Event on the machine's Node."""
        (log.warning if warning else log.info)(message, machine=slot.name, reason=reason)
        if slot.name in self.fleet.slots:
            self.history.note(slot.name, message)
        self.metrics.events.labels(slot.record.group, reason).inc()
        if self.kube:
            node = self.node_of(slot)
            about = {"name": node.name, "uid": node.uid} if node else {"name": slot.name}
            self.kube.events.emit({"kind": "Node", **about}, reason, message, warning=warning)
