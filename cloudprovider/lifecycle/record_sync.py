"""Keeps the record on each machine as new as the one in its slot."""

from dataclasses import replace
from functools import partial

from cloudprovider.fleet import records
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller


class RecordSync(Controller):
    def __init__(self, context: Context) -> None:
        self._context = context

    def wants(self, slot: Slot) -> bool:
        return _is_behind(slot) or Owner.RECORD in slot.problems

    def sync(self, slot: Slot) -> float | None:
        context = self._context
        if _is_behind(slot):
            return context.jobs.submit(slot, Owner.RECORD, partial(save_record, context))
        context.clear_problem(slot, Owner.RECORD)
        return None


def _is_behind(slot: Slot) -> bool:
    # One that has not been listed since the journal was read may have a newer record than ours.
    is_listed = slot.is_made and not slot.missing_since
    # A pod is waiting for the wake, which would have to queue behind this.
    is_due = slot.is_kept and not (slot.waking and not slot.waking.returned)
    return slot.saved_revision < slot.record.revision and is_listed and is_due


def save_record(context: Context, slot: Slot) -> None:
    assert slot.machine
    revision = slot.record.revision
    if slot.saved_revision < revision:
        backend, stored = context.backends[slot.backend], records.encode(slot.record)
        context.call_with_retries(
            slot, "save_record", partial(backend.save_record, slot.machine, stored)
        )
        context.state.update_slot(slot.name, lambda s: replace(s, saved_revision=revision))
