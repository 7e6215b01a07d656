"""Empties the nodes that are to be deleted."""

from dataclasses import replace

from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.kube import KubeError
from cloudprovider.lifecycle.evictions import EVICT_EVERY, Evictions
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller


class Drainer(Controller):
    """For the machines that `hotnode delete` named. It then hands them to the Deleter."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._next_round: dict[str, float] = {}
        self._evictions: dict[str, tuple[float, Evictions]] = {}
        """With the deadline, which tells one drain of a machine from the next."""

    def wants(self, slot: Slot) -> bool:
        return slot.phase is Phase.DRAINING and not slot.is_being_replaced

    def sync(self, slot: Slot) -> float:
        if self._context.now() >= self._next_round.get(slot.name, 0):
            self._drain(slot)
            self._next_round[slot.name] = self._context.now() + EVICT_EVERY
        return self._next_round[slot.name] - self._context.now()

    def forget(self, name: str) -> None:
        self._next_round.pop(name, None)
        self._evictions.pop(name, None)

    def _drain(self, slot: Slot) -> None:
        context, deadline = self._context, slot.drain_deadline
        assert deadline
        if self._evictions.get(slot.name, (None,))[0] != deadline:
            self._evictions[slot.name] = deadline, Evictions(context)
        waits_for: str | None = "deletions are paused"
        try:
            if context.fleet.may_delete(slot.record.group):
                waits_for = self._evictions[slot.name][1].advance(slot, deadline)
        except KubeError as error:
            waits_for = str(error)
        if waits_for is None:
            self._finish(slot)
        elif context.now() > deadline:
            self._time_out(slot, waits_for)
        else:
            context.state.set_problem(slot.name, Owner.DRAIN, waits_for)

    def _finish(self, slot: Slot) -> None:
        def hand_over(fleet: Fleet) -> list[Slot]:
            now = self._still_draining(fleet, slot)
            return [replace(now, deleting=True).without_problem(Owner.DRAIN)] if now else []

        self._context.state.commit_slots(hand_over)

    def _time_out(self, slot: Slot, waits_for: str) -> None:
        why = f"the drain timed out, and the machine was kept: {waits_for}"

        def keep(fleet: Fleet) -> list[Slot]:
            now = self._still_draining(fleet, slot)
            return [replace(now, drain_deadline=None).with_problem(Owner.DRAIN, why)] if now else []

        if self._context.state.update(lambda fleet: fleet.with_slots(keep(fleet))):
            self._context.report(slot, "DrainFailed", why, warning=True)

    def _still_draining(self, fleet: Fleet, slot: Slot) -> Slot | None:
        now = fleet.slots.get(slot.name)
        return now if now and self.wants(now) else None
