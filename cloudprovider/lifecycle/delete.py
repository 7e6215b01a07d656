"""Removes the machines that were named for deletion. A listing, not the call, proves them gone."""

from dataclasses import replace
from functools import partial

import structlog

from cloudprovider.fleet import safety
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.runtime.context import Context
from cloudprovider.sdk import MachineRef, MachineState

log = structlog.get_logger()


class Deleter:
    def __init__(self, context: Context) -> None:
        self._context = context

    def reconcile(self) -> bool:
        context = self._context
        slots = context.fleet.slots.values()
        deleting = [slot for slot in slots if slot.deleting]
        if any(map(_was_never_made, deleting)):
            context.state.update(self._withdraw)
        due = [slot for slot in deleting if self._is_due(slot)]
        if limit := context.limits.deletions:
            if names := [slot.name for slot in due if not slot.delete_admitted]:
                context.state.commit(
                    lambda f: safety.admit_deletions(f, limit, names, context.now())
                )
            for slot in due:
                context.state.update_slot(slot.name, _saying_why_it_waits)
            due = [slot for slot in due if slot.delete_admitted]
        for slot in due:
            context.clear_problem(slot, Owner.DELETION_LIMIT)
            context.jobs.submit(slot, Owner.DELETE, self._delete)
        if any(map(_is_abandoned, slots)):
            context.state.commit_slots(_abandoned)
        return bool(due)

    def _is_due(self, slot: Slot) -> bool:
        fleet = self._context.fleet
        allowed = fleet.may_delete(slot.record.group) and fleet.host_of(slot).answering
        return allowed and not (slot.delete_returned or _was_never_made(slot))

    def _withdraw(self, fleet: Fleet) -> Fleet:
        empty = [slot for slot in fleet.slots.values() if slot.deleting and _was_never_made(slot)]
        return fleet.without_slots(empty, self._context.now())

    def _delete(self, slot: Slot) -> None:
        assert slot.host
        context = self._context
        reference = MachineRef(slot.name, slot.host, slot.provider_id if slot.machine else None)
        log.info("deleting", host=slot.host)
        delete = partial(context.backends[slot.backend].delete, reference)
        context.call_with_retries(
            slot, "delete", delete, lambda s: context.fleet.may_delete(s.record.group)
        )
        context.jobs.rest(slot, Owner.DELETE)
        context.state.update_slot(
            slot.name,
            lambda current: replace(
                current,
                delete_returned=current.host == slot.host,
                touched=context.state.tick(),
            ).without_problem(Owner.DELETE),
        )


def _saying_why_it_waits(slot: Slot) -> Slot:
    why = "" if slot.delete_admitted else "waiting for deletionLimit"
    return slot.with_problem(Owner.DELETION_LIMIT, why)


def _was_never_made(slot: Slot) -> bool:
    return slot.host is None or bool(slot.launch and slot.launch.unsent)


def _is_abandoned(slot: Slot) -> bool:
    """Our own half-made machine, whose launch was lost with the journal."""
    half_made = slot.machine is not None and slot.machine.state is MachineState.INCOMPLETE
    return half_made and not (slot.launch or slot.deleting or slot.record.revision > 1)


def _abandoned(fleet: Fleet) -> list[Slot]:
    return [replace(slot, deleting=True) for slot in fleet.slots.values() if _is_abandoned(slot)]
