"""Moves a machine back to its base group, once it has been its initial size for long enough."""

from cloudprovider.fleet.records import BalloonKind
from cloudprovider.fleet.slots import Slot
from cloudprovider.resize import confirmation
from cloudprovider.runtime.context import Context


class Siblings:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._since: dict[tuple[str, int], int] = {}
        """For a machine and a revision of its record, the Refresh count when it was first back."""

    def reconcile(self) -> bool:
        context = self._context
        back = [s for s in context.fleet.slots.values() if s.record.resized and self._is_back(s)]
        keys = [(slot.name, slot.record.revision) for slot in back]
        self._since = {key: self._since.get(key, context.refreshes.count) for key in keys}
        for slot, key in zip(back, keys, strict=True):
            if context.refreshes.two_since(self._since[key]):
                self._return(slot)
        return False

    def _is_back(self, slot: Slot) -> bool:
        context, record, machine = self._context, slot.record, slot.machine
        if record.wanted != record.initial or record.resize or slot.deleting:
            return False
        shape = context.fleet.shape(record.group)
        if record.balloon is BalloonKind.POD and not (shape and shape.size == record.ceiling):
            return False
        # A resize that timed out may still be inside a call, or be missing from the last listing.
        if context.jobs.is_busy(slot.name) or not context.fleet.is_current(slot):
            return False
        if context.kube is None:
            return machine is not None and machine.accepted in (None, record.initial)
        node = context.node_of(slot)
        if not (context.kube.is_current and node):
            return False
        return confirmation.shows_wanted(record, node, context.balloon_of(slot))

    def _return(self, slot: Slot) -> None:
        self._context.state.update_slot(
            slot.name,
            lambda current: current.revised(resized=False) if current is slot else current,
        )
