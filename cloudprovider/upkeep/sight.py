"""Answers the planner's questions about the cluster and the backends."""

from collections.abc import Mapping

from cloudprovider import clock
from cloudprovider.fleet.slots import Slot
from cloudprovider.runtime.context import Context
from cloudprovider.sdk import Migration, Reboot
from cloudprovider.upkeep.planning import Hold


class ClusterSight:
    def __init__(self, context: Context, braked_at: Mapping[str, float]) -> None:
        self._context, self._kube, self._braked_at = context, context.kube, braked_at
        self.now = context.now()
        self.wall_time = clock.to_wall(self.now)

    def why_blind(self) -> str:
        return self._kube.why_not_current if self._kube and not self._kube.is_current else ""

    def trusted_since(self, group: str) -> float:
        in_sight = (self._kube.nodes.current_since or self.now) if self._kube else 0
        return max(in_sight, self._braked_at.get(group, 0))

    def can_restart(self, slot: Slot) -> bool:
        return isinstance(self._context.backends.get(slot.backend), Reboot)

    def can_migrate(self, slot: Slot) -> bool:
        return isinstance(self._context.backends.get(slot.backend), Migration)

    def shield(self, slot: Slot) -> Hold | None:
        if not (self._kube and (node := self._context.node_of(slot))):
            return None
        if node.do_not_disrupt:
            return Hold("its Node is annotated do-not-disrupt", stuck=True)
        pods = (pod for pod in self._kube.pods_on(node) if pod.deleted_by is None)
        if shielded := [str(pod) for pod in pods if pod.do_not_disrupt]:
            return Hold(f"pod {min(shielded)} is annotated do-not-disrupt", stuck=True)
        return Hold("its Node is being deleted") if node.being_deleted else None

    def anchor(self, slot: Slot) -> Hold | None:
        if self._kube is None:
            return None
        if self._kube.volumes() is None:
            if failure := self._kube.volume_failure:
                return Hold(f"it may have a local volume, and we cannot tell: {failure}")
            return Hold("the cluster's volumes are still being read")
        names = {slot.name}
        if node := self._context.node_of(slot):
            names |= {node.name, node.labels.get("kubernetes.io/hostname", node.name)}
        if claims := [claim for name in names for claim in self._kube.local_claims(name)]:
            return Hold(f"claim {min(claims)} is bound to a local volume on it", stuck=True)
        return None
