"""Keeps each Node's taints and cordon in step with what is being done to its machine."""

from cloudprovider.fleet.slots import Owner
from cloudprovider.kube import Cluster
from cloudprovider.resize import marks
from cloudprovider.runtime.context import Context


class NodeMarker:
    def __init__(self, context: Context, kube: Cluster) -> None:
        self._context, self._kube = context, kube

    def reconcile(self) -> bool:
        if not self._kube.nodes.is_current:
            return False
        patched = False
        for slot in self._context.fleet.slots.values():
            blind = slot.record.balloon and not self._kube.balloons.informer.is_current
            node = None if blind else self._context.node_of(slot)
            if node and (patch := marks.patch_for(slot, node, self._context.balloon_of(slot))):
                with self._context.despite_refusal(slot, Owner.MARKS):
                    self._kube.patch_node(node, patch)
                    patched = True
            elif not blind:
                self._context.clear_problem(slot, Owner.MARKS)
        return patched
