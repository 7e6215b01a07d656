"""Drains the machines whose successors are ready, and hands them to the Deleter."""

from collections.abc import Callable
from functools import partial

from cloudprovider.fleet.disruptions import Reason
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.lifecycle.drain import Drainer
from cloudprovider.runtime.context import Context
from cloudprovider.upkeep import replacement


class Replacer(Drainer):
    def __init__(self, context: Context, new_suffix: replacement.NewSuffix) -> None:
        super().__init__(context)
        self._new_suffix = new_suffix

    def wants(self, slot: Slot) -> bool:
        return slot.phase is Phase.DRAINING and slot.is_being_replaced

    def _finish(self, slot: Slot) -> None:
        now = self._context.now()
        self._commit(slot, partial(replacement.hand_over, now=now, new_suffix=self._new_suffix))

    def _time_out(self, slot: Slot, waits_for: str) -> None:
        assert slot.disruption
        context, why = self._context, f"the drain timed out: {waits_for.removesuffix('.')}"
        if not self._must_go(slot):
            if self._commit(slot, partial(replacement.fail, why=why, now=context.now())):
                context.report(slot, "ReplacementFailed", why, warning=True)
        elif context.kube and context.kube.is_current:
            context.report(slot, "DrainFailed", f"{why}; it goes even so", warning=True)
            self._finish(slot)

    def _must_go(self, slot: Slot) -> bool:
        """No budget of a pod's is served by keeping a machine that is dead, or about to be."""
        assert slot.disruption
        reason = slot.disruption.reason
        return reason is Reason.INTERRUPTION or (reason is Reason.REPAIR and slot.health.down)

    def _commit(self, slot: Slot, step: Callable[[Fleet, Slot], Fleet]) -> bool:
        def decide(fleet: Fleet) -> Fleet:
            now = self._still_draining(fleet, slot)
            return step(fleet, now) if now and fleet.may_delete(now.record.group) else fleet

        return bool(self._context.state.commit(decide))
