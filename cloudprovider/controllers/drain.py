"""Evicts a cordoned node's pods, within their disruption budgets."""

from cloudprovider.controllers.context import Context
from cloudprovider.fleet.slots import Slot

# A dead kubelet never confirms that a pod has stopped.
_BEYOND_GRACE = 30


def evict_pods(context: Context, slot: Slot) -> str | None:
    """Make one round of evictions. Return what the drain waits for, or None once it is done."""
    kube, node = context.kube, context.node_of(slot)
    if kube and not kube.is_current:
        return "the Kubernetes API does not answer"
    if kube is None or node is None:
        return None
    if not node.unschedulable:
        return "the Node is not cordoned yet"
    waits: list[str] = []
    for pod in kube.fetch_pods_on(node):
        if pod.stays_with_node:
            continue
        if pod.deleted_by is None and (refusal := kube.evict(pod)):
            waits.insert(0, f"pod {pod}: {refusal}")
        elif pod.deleted_by is None or context.now() < pod.deleted_by + _BEYOND_GRACE:
            waits.append(f"pod {pod} is stopping")
    more = f" (and {len(waits) - 1} more)" if len(waits) > 1 else ""
    return waits[0] + more if waits else None
