"""Keeps each Node's taints, cordon and Suspended in step with what is being done to its machine."""

from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.kube import Cluster
from cloudprovider.resize import marks
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import RETRY, SOON, Controller


class NodeMarker(Controller):
    def __init__(self, context: Context, kube: Cluster) -> None:
        self._context, self._kube = context, kube

    def wants(self, slot: Slot) -> bool:
        return slot.machine is not None

    def sync(self, slot: Slot) -> float | None:
        context, kube = self._context, self._kube
        blind = slot.mode.has_balloon and not kube.balloons.informer.is_current
        if blind or not kube.nodes.is_current:
            return None
        node = context.node_of(slot)
        patch = node and marks.patch_for(slot, node, context.balloon_of(slot))
        condition = node and marks.suspension_for(slot, node)
        if not (node and (patch or condition)):
            context.clear_problem(slot, Owner.MARKS)
            return None
        with context.despite_refusal(slot, Owner.MARKS):
            if patch:
                kube.patch_node(node, patch)
            elif condition:
                kube.set_condition(node, condition)
            # It may have lost to a heartbeat, which wakes nobody.
            return SOON
        return RETRY
