"""The few facts about Kubernetes Nodes that the rules need."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cloudprovider.fleet.k8s.names import BALLOON_TAINT, STANDBY_TAINT
from cloudprovider.fleet.k8s.resources import NodeResources

NOT_READY_TAINT = "node.kubernetes.io/not-ready"
UNREACHABLE_TAINT = "node.kubernetes.io/unreachable"
_AUTOSCALER_DELETION_TAINT = "ToBeDeletedByClusterAutoscaler"


class NodeTaint(NamedTuple):
    key: str
    value: str
    effect: str
    time_added: str | None = None

    @property
    def manifest(self) -> dict[str, str | None]:
        added = self.time_added
        return {"key": self.key, "value": self.value, "effect": self.effect, "timeAdded": added}


@dataclass(frozen=True, slots=True, kw_only=True)
class Node:
    name: str
    uid: str = ""
    version: str = field(default="", compare=False)
    provider_id: str = ""
    resources: NodeResources
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    """Only those that hotnode reads or writes."""
    taints: tuple[NodeTaint, ...] = ()
    kubelet_version: str = ""
    boot_id: str = ""
    system_uuid: str = ""
    ready: bool = True
    conditions: tuple[str, ...] = ()
    """The others that are True."""
    volumes_attached: int = 0
    volumes_in_use: int = 0
    do_not_disrupt: bool = False
    unschedulable: bool = False
    terminating: bool = False

    @property
    def identities(self) -> set[str]:
        return identities(self.provider_id, self.name, self.system_uuid)

    @property
    def being_deleted(self) -> bool:
        return self.terminating or self.has_taint(_AUTOSCALER_DELETION_TAINT)

    @property
    def is_open(self) -> bool:
        """Whether it has finished starting or waking, as far as the scheduler is concerned."""
        return self.has_started and not self.has_taint(STANDBY_TAINT)

    @property
    def has_started(self) -> bool:
        return self.ready and not (self.has_taint(NOT_READY_TAINT) or self.has_taint(BALLOON_TAINT))

    @property
    def shown(self) -> tuple[int, int]:
        """CPU and memory capacity."""
        return self.resources.capacity.get("cpu", 0), self.resources.capacity.get("memory", 0)

    def has_taint(self, key: str) -> bool:
        return any(taint.key == key for taint in self.taints)


def identities(provider_id: str = "", name: str = "", system_uuid: str = "") -> set[str]:
    """The keys by which a machine and a Node find each other."""
    digits = system_uuid.lower().replace("-", "")
    # Firmware and kernels differ on the byte order of a UUID's first three fields.
    swapped = "".join(digits[at : at + 2] for at in (6, 4, 2, 0, 10, 8, 14, 12)) + digits[16:]
    found = provider_id, name and f"name {name}", digits and f"uuid {min(digits, swapped)}"
    return set(filter(None, found))
