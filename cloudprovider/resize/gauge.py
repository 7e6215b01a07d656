"""Asks a backend how much memory a guest is using."""

from functools import partial

from cloudprovider.fleet.slots import Slot
from cloudprovider.resize import shrinking
from cloudprovider.runtime.context import Context
from cloudprovider.sdk import MemoryGauge


def memory_in_use(context: Context, slot: Slot, if_unknown: int) -> int:
    """The memory that a guest needs for what it uses now. 0 if its backend has no gauge."""
    backend, machine = context.backends[slot.backend], slot.machine
    group = context.fleet.groups.get(slot.record.group)
    if not (isinstance(backend, MemoryGauge) and machine and group):
        return 0
    if not slot.mode.moves_hardware:
        return 0
    spare = context.call_once(slot.backend, "spare_memory", partial(backend.spare_memory, machine))
    if spare is None:
        return if_unknown
    present = (machine.accepted or machine.size).memory
    return shrinking.memory_needed_for_use(present, spare, group.settings.kubelet)
