"""Keeps each group's pool at its size, and fresh."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import structlog

from cloudprovider.fleet.changes import Change
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.settings.standby import Standby
from cloudprovider.fleet.slot_map import Trait
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.kube import Cluster
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller
from cloudprovider.standby import pool

log = structlog.get_logger()

_FIRST_BACKOFF, _LONGEST_BACKOFF = 30, 10 * 60


class _Backoff(NamedTuple):
    seconds: float
    since: float
    settings: tuple[str, Standby]
    """A change to these may be the fix."""
    why: str


class PoolKeeper(Controller):
    pause = 0.2

    def __init__(self, context: Context, kube: Cluster, new_suffix: Callable[[], str]) -> None:
        self._context, self._kube, self._new_suffix = context, kube, new_suffix
        self._backoffs: dict[str, _Backoff] = {}

    def wants(self, slot: Slot) -> bool:
        return bool(slot.record.standby or slot.waking)

    def is_woken_by(self, change: Change) -> bool:
        return not change.fields.isdisjoint(("groups", "descriptions", "scheduled", "pauses"))

    def reconcile(self) -> None:
        fleet, since = self._context.fleet, self._kube.nodes.current_since
        if since is None or not self._kube.is_current:
            return
        pooled = {slot.record.group for slot in fleet.slots.having(Trait.STANDBY)}
        for group in fleet.groups.values():
            if group.spec.standby or group.name in pooled:
                self._remove(group, since)
                self._refill(group)
        for name in self._backoffs:
            why = self._why_waiting(fleet.groups[name]) if name in fleet.groups else None
            self._context.runtime.stalls.note(f"refilling the standby pool of {name}", why)

    def _remove(self, group: Group, in_sight_since: float) -> None:
        context, seen = self._context, self._context.fleet
        if seen.groups.get(group.name) is not group:
            return
        found = pool.removals(seen, group, context.node_of, in_sight_since, context.now())
        # Sleeper takes one that has a pod out of the pool.
        going = {each.slot.name: each for each in found if not self._is_in_use(each.slot)}

        def decide(fleet: Fleet) -> list[Slot]:
            same = (e.slot for e in going.values() if fleet.slots.get(e.slot.name) is e.slot)
            return [replace(slot, deleting=True) for slot in same if fleet.may_delete(group.name)]

        removed = context.state.commit_slots(decide) if going else []
        for slot in removed:
            _, why, is_fault = going[slot.name]
            context.report(slot, "StandbyRemoved", f"deleting it, because {why}", warning=is_fault)
        if faults := [each for slot in removed if (each := going[slot.name]).is_fault]:
            self._back_off(group, f"{faults[0].slot.name} was deleted, because {faults[0].why}")

    def _is_in_use(self, slot: Slot) -> bool:
        node = self._context.node_of(slot)
        return bool(node and self._kube.is_in_use(node))

    def _back_off(self, group: Group, why: str) -> None:
        now, last = self._context.now(), self._backoffs.get(group.name)
        # A launch has failed by then, if it is going to.
        is_a_run = last and now < last.since + last.seconds + 2 * group.settings.join_timeout
        seconds = min(2 * last.seconds, _LONGEST_BACKOFF) if last and is_a_run else _FIRST_BACKOFF
        self._backoffs[group.name] = _Backoff(seconds, now, _settings_of(group), why)
        log.warning("the standby pool waits to refill", group=group.name, seconds=seconds)

    def _why_waiting(self, group: Group) -> str | None:
        last = self._backoffs.get(group.name)
        if last is None or last.settings != _settings_of(group):
            return None
        left = last.since + last.seconds - self._context.now()
        return f"{last.why}; the next launch is in {math.ceil(left)} s" if left > 0 else None

    def _refill(self, group: Group) -> None:
        context = self._context
        if self._why_waiting(group):
            return

        def decide(fleet: Fleet) -> list[Slot]:
            is_current = fleet.groups.get(group.name) is group
            return pool.refill(fleet, group, context.now(), self._new_suffix) if is_current else []

        # Asked first, because a commit waits for its turn at the journal.
        if decide(context.fleet) and (added := context.state.commit_slots(decide)):
            log.info("filling the standby pool", group=group.name, count=len(added))


def _settings_of(group: Group) -> tuple[str, Standby]:
    return group.launch_digest, group.settings.standby
