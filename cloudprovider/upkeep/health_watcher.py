"""Notes and announces each change in a machine's health, whether or not it is to be repaired."""

from dataclasses import replace
from functools import partial

from cloudprovider.fleet.disruptions import Health
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.fleet.status import is_up
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller
from cloudprovider.upkeep import health


class HealthWatcher(Controller):
    def __init__(self, context: Context) -> None:
        self._context = context

    def wants(self, slot: Slot) -> bool:
        is_there = is_up(self._context.fleet, slot) or (slot.record.adopted and slot.is_made)
        return bool(is_there) and slot.is_kept

    def sync(self, slot: Slot) -> float | None:
        context, fleet, now = self._context, self._context.fleet, self._context.now()
        if context.kube and not context.kube.nodes.is_current:
            return None
        found = health.assess(fleet, slot, context.node_of(slot), now)
        if found != slot.health and context.state.update(partial(_noted, slot, found)):
            if found.problem and found.problem != slot.health.problem:
                context.report(slot, "Unhealthy", found.problem, warning=True)
            elif slot.health.problem and not found.problem:
                context.report(slot, "Recovered", "it is healthy again")
        starting_for = health.starting_until(fleet, slot) - now
        return starting_for if starting_for > 0 and not found.proven else None


def _noted(seen: Slot, found: Health, fleet: Fleet) -> Fleet:
    if fleet.slots.get(seen.name) is not seen:
        return fleet
    fleet = fleet.with_slots([replace(seen, health=found)])
    if seen.health.proven or not found.proven or seen.record.adopted:
        return fleet
    # From now on the autoscaler may copy it, and keep the copy after the group has changed.
    group, digest = seen.record.group, seen.record.digests.launch
    if fleet.copied.get(group) in (digest, ""):
        return fleet
    return replace(fleet, copied={**fleet.copied, group: "" if group in fleet.copied else digest})
