"""Evicts a cordoned node's pods, within their disruption budgets."""

from dataclasses import replace

from cloudprovider import clock
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.kube import KubeError
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller

EVICT_EVERY = 1.0
# A dead kubelet never confirms that a pod has stopped.
_BEYOND_GRACE = 30


def evict_pods(context: Context, slot: Slot) -> str | None:
    """Make one round of evictions. Return what the drain waits for, or None once it is done."""
    kube, node = context.kube, context.node_of(slot)
    if kube and not kube.is_current:
        return kube.why_not_current
    if kube and node is None and kube.nodes.get(slot.name):
        return f"Node {slot.name} has another provider ID; drain it yourself, and use --force"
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
        elif (
            pod.deleted_by is None
            or context.now() < clock.from_wall(pod.deleted_by) + _BEYOND_GRACE
        ):
            waits.append(f"pod {pod} is stopping")
    more = f" (and {len(waits) - 1} more)" if len(waits) > 1 else ""
    return waits[0] + more if waits else None


class Drainer(Controller):
    """Empties the nodes that `hotnode delete` named, then hands them to the Deleter."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._next_round: dict[str, float] = {}

    def wants(self, slot: Slot) -> bool:
        return slot.phase is Phase.DRAINING

    def sync(self, slot: Slot) -> float:
        if self._context.now() >= self._next_round.get(slot.name, 0):
            self._drain(slot)
            self._next_round[slot.name] = self._context.now() + EVICT_EVERY
        return self._next_round[slot.name] - self._context.now()

    def forget(self, name: str) -> None:
        self._next_round.pop(name, None)

    def _drain(self, slot: Slot) -> None:
        assert slot.drain_deadline
        context, name = self._context, slot.name
        try:
            allowed = context.fleet.may_delete(slot.record.group)
            waits_for = evict_pods(context, slot) if allowed else "deletions are paused"
        except KubeError as error:
            waits_for = str(error)
        if waits_for is None:
            context.state.commit_slots(
                lambda f: [_drained(f.slots[name])] if name in f.slots else []
            )
        elif context.now() > slot.drain_deadline:
            why = f"the drain timed out, and the machine was kept: {waits_for}"
            context.state.update_slot(
                name, lambda s: replace(s, drain_deadline=None).with_problem(Owner.DRAIN, why)
            )
            context.report(slot, "DrainFailed", why, warning=True)
        else:
            context.state.set_problem(name, Owner.DRAIN, waits_for)


def _drained(slot: Slot) -> Slot:
    return replace(slot, deleting=True).without_problem(Owner.DRAIN)
