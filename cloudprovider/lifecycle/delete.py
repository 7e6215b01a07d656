"""Removes the machines that were named for deletion. A listing, not the call, proves them gone."""

from dataclasses import replace
from functools import partial

import structlog

from cloudprovider.fleet import safety
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller
from cloudprovider.sdk import MachineRef, MachineState

log = structlog.get_logger()

_ASK_THE_LIMIT_EVERY = 1.0


class Deleter(Controller):
    def __init__(self, context: Context) -> None:
        self._context = context
        # Gathered over a pass, so that each kind makes one change.
        self._never_made: list[str] = []
        self._unadmitted: list[str] = []

    def wants(self, slot: Slot) -> bool:
        return slot.phase is Phase.DELETING or _is_abandoned(slot)

    def sync(self, slot: Slot) -> float | None:
        context = self._context
        if _is_abandoned(slot):
            context.state.commit_slots(partial(_given_up, slot))
        elif _was_never_made(slot):
            self._never_made.append(slot.name)
        elif self._is_due(slot):
            if context.limits.deletions and not slot.delete_admitted:
                self._unadmitted.append(slot.name)
                return _ASK_THE_LIMIT_EVERY
            context.clear_problem(slot, Owner.DELETION_LIMIT)
            return context.jobs.submit(slot, Owner.DELETE, self._delete)
        return None

    def reconcile(self) -> None:
        context, never_made, unadmitted = self._context, self._never_made, self._unadmitted
        self._never_made, self._unadmitted = [], []
        if never_made:
            context.state.update(partial(_withdrawn, never_made, context.now()))
        if unadmitted and (limit := context.limits.deletions):
            context.state.commit(
                lambda fleet: safety.admit_deletions(fleet, limit, unadmitted, context.now())
            )
            for name in unadmitted:
                context.state.update_slot(name, _saying_why_it_waits)

    def _is_due(self, slot: Slot) -> bool:
        fleet = self._context.fleet
        allowed = fleet.may_delete(slot.record.group) and fleet.host_of(slot).answering
        # Half-way through a migration, a delete would leave something on the other host.
        return allowed and not (slot.delete_returned or slot.is_migrating)

    def _delete(self, slot: Slot) -> None:
        assert slot.host
        context = self._context
        reference = MachineRef(slot.name, slot.host, slot.provider_id if slot.machine else None)
        if not self._is_due(slot):
            return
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


def _withdrawn(names: list[str], now: float, fleet: Fleet) -> Fleet:
    slots = filter(None, map(fleet.slots.get, names))
    return fleet.without_slots(filter(_was_never_made, slots), now)


def _is_abandoned(slot: Slot) -> bool:
    """Our own half-made machine, whose launch was lost with the journal."""
    half_made = slot.machine is not None and slot.machine.state is MachineState.INCOMPLETE
    has_run = slot.record.revision > 1 or slot.record.adopted
    return half_made and slot.is_kept and not (slot.launch or has_run)


def _given_up(slot: Slot, fleet: Fleet) -> list[Slot]:
    return [replace(slot, deleting=True)] if fleet.slots.get(slot.name) is slot else []
