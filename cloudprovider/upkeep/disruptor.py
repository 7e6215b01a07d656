"""Keeps track of the machines that are due, and puts each group's plan into force."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from cloudprovider.fleet.disruptions import Progress, Reason, Wait
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller
from cloudprovider.upkeep import reasons, replacement
from cloudprovider.upkeep.planning import Plan
from cloudprovider.upkeep.sight import ClusterSight

_LOOK_EVERY = 1.0
_SHOW_FAILURE_FOR = 10 * 60


class Disruptor(Controller):
    def __init__(self, context: Context, new_suffix: replacement.NewSuffix) -> None:
        self._context, self._new_suffix = context, new_suffix
        self._due: dict[str, str] = {}
        """The machines that have a reason or a disruption, and their groups."""
        self._braked_at: dict[str, float] = {}
        self._passed_over: dict[str, str] = {}

    def wants(self, slot: Slot) -> bool:
        has_past = slot.disruption or Owner.REPLACEMENT in slot.problems
        return bool(has_past) or reasons.may_have_reason(self._context.fleet, slot)

    def sync(self, slot: Slot) -> float | None:
        fleet, now = self._context.fleet, self._context.now()
        if slot.disruption or reasons.reasons_for(fleet, slot, now):
            self._due[slot.name] = slot.record.group
            return None
        self.forget(slot.name)
        if now > slot.disrupted_at + _SHOW_FAILURE_FOR:
            self._context.clear_problem(slot, Owner.REPLACEMENT)
        end = reasons.expiry(fleet, slot)
        return end - now if end and end > now else None

    def forget(self, name: str) -> None:
        self._due.pop(name, None)
        self._passed_over.pop(name, None)

    def reconcile(self) -> float | None:
        by_group = defaultdict(list)
        for name, group in self._due.items():
            by_group[group].append(name)
        progress = {group: self._carry_out(group, names) for group, names in by_group.items()}
        if progress != self._context.fleet.upkeep:
            self._context.state.update(lambda fleet: replace(fleet, upkeep=progress))
        self._say_what_is_passed_over(progress)
        return _LOOK_EVERY if by_group else None

    def _carry_out(self, name: str, machines: list[str]) -> Progress:
        context, sight = self._context, ClusterSight(self._context, self._braked_at)
        plans: list[Plan] = []

        def decide(fleet: Fleet) -> Fleet:
            if name not in fleet.groups:
                return _left_alone(machines, sight.now, fleet)
            plans.append(Plan(fleet, fleet.groups[name], machines, sight, self._new_suffix))
            return plans[-1].fleet

        # Most passes change nothing, and need not wait for the journal.
        if decide(fleet := context.fleet) is not fleet:
            context.state.commit(decide)
        if not plans:
            there = (s for s in map(fleet.slots.get, machines) if s and s.host_key in fleet.drains)
            stuck = Wait(Reason.HOST_DRAIN, "its group is not in the config", stuck=True)
            return Progress(waits={slot.name: stuck for slot in there})
        for slot, reason, message, warning in plans[-1].reports:
            context.report(slot, reason, message, warning=warning)
        if plans[-1].is_braked:
            self._braked_at[name] = sight.now
        return plans[-1].progress

    def _say_what_is_passed_over(self, progress: Mapping[str, Progress]) -> None:
        for name, wait in (item for each in progress.values() for item in each.waits.items()):
            slot = self._context.fleet.slots.get(name)
            if slot and wait.stuck and self._passed_over.get(name) != wait.why:
                self._passed_over[name] = wait.why
                message = f"{reasons.in_words(slot, wait.reason)}, but {wait.why}"
                self._context.report(slot, "DisruptionBlocked", message, warning=True)


def _left_alone(machines: list[str], now: float, fleet: Fleet) -> Fleet:
    for name in machines:
        slot = fleet.slots.get(name)
        if slot and slot.is_kept and slot.disruption and not slot.is_migrating:
            fleet = replacement.cancel(fleet, slot, now)
    return fleet
