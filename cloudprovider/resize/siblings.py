"""Moves a machine back to its base group, once it has been its initial size for long enough."""

from cloudprovider.fleet.slots import Slot
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller

_LOOK_EVERY = 0.5


class Siblings(Controller):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._since: dict[str, tuple[int, int]] = {}
        """For a machine, its record's revision and the Refresh count when it was first back."""

    def wants(self, slot: Slot) -> bool:
        record = slot.record
        at_initial_size = record.wanted == record.initial and not record.resize
        return record.resized and at_initial_size and slot.is_kept

    def sync(self, slot: Slot) -> float:
        refreshes, since = self._context.refreshes, self._since.pop(slot.name, None)
        if self._is_back(slot):
            if since is None or since[0] != slot.record.revision:
                since = slot.record.revision, refreshes.count
            self._since[slot.name] = since
            if refreshes.two_since(since[1]):
                self._return(slot)
        return _LOOK_EVERY

    def forget(self, name: str) -> None:
        self._since.pop(name, None)

    def _is_back(self, slot: Slot) -> bool:
        context, record, machine = self._context, slot.record, slot.machine
        if not slot.mode.is_like_new(record, context.fleet.shape(record.group)):
            return False
        # A resize that timed out may still be inside a call, or be missing from the last listing.
        if context.jobs.is_busy(slot.name) or not context.fleet.is_current(slot):
            return False
        if context.kube is None:
            return machine is not None and machine.accepted in (None, record.initial)
        node = context.node_of(slot)
        if not (context.kube.is_current and node):
            return False
        return slot.mode.shows_wanted(record, node, context.balloon_of(slot))

    def _return(self, slot: Slot) -> None:
        self._context.state.update_slot(
            slot.name,
            lambda current: current.revised(resized=False) if current is slot else current,
        )
