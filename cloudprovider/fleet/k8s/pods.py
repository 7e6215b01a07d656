"""The few facts about Kubernetes Pods that the rules need."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cloudprovider.fleet.k8s.names import HOSTNAME_LABEL
from cloudprovider.fleet.k8s.resources import Amounts
from cloudprovider.fleet.k8s.selectors import (
    ANY_NODE,
    AffinityTerm,
    NamespaceLabels,
    NodeSelector,
    PodSelector,
    Spread,
    Term,
    Toleration,
    holds,
)

ANY_ADDRESS = "0.0.0.0"
# The autoscaler's default --expendable-pods-priority-cutoff.
_LOWEST_PRIORITY = -10
_SYSTEM_CLUSTER_CRITICAL = 2_000_000_000


class HostPort(NamedTuple):
    number: int
    protocol: str = "TCP"
    address: str = ANY_ADDRESS


@dataclass(frozen=True, slots=True, kw_only=True)
class Needs:
    """What decides where a pod may be bound, and is of no interest once it is."""

    node_selector: Term = ()
    node_affinity: NodeSelector = ANY_NODE
    tolerations: tuple[Toleration, ...] = ()
    affinity: tuple[AffinityTerm, ...] = ()
    ephemeral_claims: tuple[str, ...] = ()
    """Those of its claims that are usable only if it owns them."""
    unmodelled: tuple[str, ...] = ()
    """Rules that hotnode cannot judge, each worded to follow "it has"."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PendingResize:
    """An in-place resize that kubelet has found Deferred or Infeasible."""

    wanted: Amounts
    allocated: Amounts
    """What kubelet counts the pod as meanwhile."""
    refusal: str = ""
    """Kubelet's reason, if it is not a lack of room."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod:
    """A pod that has not finished. Equal values are shared between pods: never change one."""

    namespace: str = "default"
    name: str
    uid: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    node: str = ""
    requests: Amounts
    """What the scheduler counts it as."""
    stays_with_node: bool = False
    """A DaemonSet or static pod, which a drain leaves."""
    controller: str = ""
    """Its UID."""
    claims: tuple[str, ...] = ()
    do_not_disrupt: bool = False
    deleted_by: float | None = None
    """For a terminating pod, the end of its grace period."""
    priority: int = 0
    ports: tuple[HostPort, ...] = ()
    repels: tuple[AffinityTerm, ...] = ()
    """Its required anti-affinity."""
    spreads: tuple[Spread, ...] = ()
    unschedulable: bool = False
    waits_for_volume: bool = False
    """A claim of its must be bound before any node is considered."""
    needs: Needs = Needs()
    """Left empty once the pod is bound."""
    resize: PendingResize | None = None

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def is_chosen_by(
        self, selectors: Iterable[PodSelector], namespaces: NamespaceLabels | None
    ) -> bool:
        """By all of them."""
        return all(
            each.covers(self.namespace, namespaces) and holds(each.term, self.labels)
            for each in selectors
        )

    @property
    def claim_count(self) -> int:
        return len(self.claims)

    @property
    def claim_keys(self) -> list[str]:
        return [f"{self.namespace}/{name}" for name in dict.fromkeys(self.claims)]

    @property
    def depends_on_others(self) -> bool:
        """Whether another pod's arrival can open a node to it."""
        return bool(self.needs.affinity or self.spreads)

    @property
    def is_plain(self) -> bool:
        """Whether a template alone shows if a new node would suit."""
        keys = {each.topology_key for each in self.repels} | {s.topology_key for s in self.spreads}
        is_doubtful = self.claims or self.needs.affinity or self.needs.unmodelled
        return not is_doubtful and keys <= {HOSTNAME_LABEL}

    @property
    def stuck(self) -> bool:
        return (self.unschedulable or self.resize is not None) and self.deleted_by is None

    @property
    def is_workload(self) -> bool:
        """Whether it would be lost with its node."""
        return not self.stays_with_node and self.deleted_by is None

    @property
    def workload(self) -> str:
        """What it shares with a pod that is made in its place."""
        return self.controller or str(self)

    @property
    def critical(self) -> bool:
        return self.priority >= _SYSTEM_CLUSTER_CRITICAL

    @property
    def expendable(self) -> bool:
        return self.priority < _LOWEST_PRIORITY

    @property
    def wanted(self) -> Amounts:
        """What it will count as once it has what its spec asks for."""
        return self.resize.wanted if self.resize else self.requests
