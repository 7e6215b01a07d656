"""Keeps the record on each machine as new as the one in its slot."""

from dataclasses import replace
from functools import partial

from cloudprovider.fleet import records
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.runtime.context import Context


class RecordSync:
    def __init__(self, context: Context) -> None:
        self._context = context

    def reconcile(self) -> bool:
        behind = []
        for slot in self._context.fleet.slots.values():
            if slot.saved_revision < slot.record.revision and slot.is_made and not slot.deleting:
                behind.append(slot)
            elif slot.problems:
                self._context.clear_problem(slot, Owner.RECORD)
        for slot in behind:
            self._context.jobs.submit(slot, Owner.RECORD, partial(save_record, self._context))
        return any(self._context.fleet.host_of(slot).answering for slot in behind)


def save_record(context: Context, slot: Slot) -> None:
    assert slot.machine
    revision = slot.record.revision
    if slot.saved_revision < revision:
        backend, stored = context.backends[slot.backend], records.encode(slot.record)
        context.call_with_retries(
            slot, "save_record", partial(backend.save_record, slot.machine, stored)
        )
        context.state.update_slot(slot.name, lambda s: replace(s, saved_revision=revision))
