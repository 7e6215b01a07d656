"""Gives back room that has gone unused for `resize.shrinkAfter`."""

from dataclasses import dataclass
from functools import partial

from cloudprovider.fleet.errors import RefusalError
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.settings.resize import ResizePolicy
from cloudprovider.fleet.slot_map import Trait
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.kube import Cluster
from cloudprovider.resize import admission, shrinking
from cloudprovider.resize.gauge import memory_in_use
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller
from cloudprovider.sdk import ResizeLimits, Size

# A shrinking node takes no new pods, so not too many at once.
_MOST_AT_ONCE = 5
_LONGEST_BACKOFF = 2**6
_LOOK_EVERY = 2.0


@dataclass
class _Window:
    """A stretch of time in which a machine never needed more than `peak`."""

    revision: int
    since: float
    peak: Size


class Shrinker(Controller):
    def __init__(self, context: Context, kube: Cluster) -> None:
        self._context, self._kube = context, kube
        self._windows: dict[str, _Window] = {}
        self._tries: dict[str, int] = {}
        """How often in a row a machine's shrink has failed."""
        self._awaited: tuple[object, set[str]] = None, set()
        """The reservations as last seen, and their machines."""

    def wants(self, slot: Slot) -> bool:
        group = self._context.fleet.groups.get(slot.record.group)
        may_shrink = slot.record.resized and group is not None and group.settings.grows
        return may_shrink or Owner.SHRINK in slot.problems

    def sync(self, slot: Slot) -> float:
        context, window = self._context, self._windows.pop(slot.name, None)
        node = context.node_of(slot) if self._kube.is_current else None
        if node and self._is_due(slot, node, window) and self._has_place():
            peak = self._windows[slot.name].peak
            context.jobs.submit(slot, Owner.SHRINK, partial(self._shrink, peak))
        elif not context.jobs.is_resting(slot, Owner.SHRINK):
            context.clear_problem(slot, Owner.SHRINK)
        return _LOOK_EVERY

    def forget(self, name: str) -> None:
        self._windows.pop(name, None)
        self._tries.pop(name, None)

    def _has_place(self) -> bool:
        return len(self._context.fleet.slots.having(Trait.RESIZE)) < _MOST_AT_ONCE

    def _is_awaited(self, slot: Slot) -> bool:
        fleet = self._context.fleet
        if self._awaited[0] is not fleet.reservations:
            self._awaited = fleet.reservations, {r.machine for r in fleet.reservations.values()}
        return slot.name in self._awaited[1] or slot.succession is not None

    def _is_due(self, slot: Slot, node: Node, window: _Window | None) -> bool:
        if self._is_awaited(slot) or not (rules := self._rules(slot, node)):
            return False
        (policy, limits), now, record = rules, self._context.now(), slot.record
        needed = shrinking.needed_for_requests(slot, node, self._kube.pods_on(node), limits)
        if (
            not window
            or window.revision != record.revision
            or window.peak.at_least(needed) == record.wanted
        ):
            window = _Window(record.revision, now, needed)
        window.peak = window.peak.at_least(needed)
        self._windows[slot.name] = window
        if not (slot.outcome and slot.outcome.error):
            self._tries.pop(slot.name, None)
        wait = (policy.shrink_after or 0) * min(
            2 ** self._tries.get(slot.name, 0), _LONGEST_BACKOFF
        )
        return window.peak != record.wanted and now >= window.since + wait

    def _rules(self, slot: Slot, node: Node) -> tuple[ResizePolicy, ResizeLimits] | None:
        try:
            policy = admission.policy_for(self._context.fleet, slot, node)
            limits = admission.limits_of(self._context.fleet, slot, policy)
        except RefusalError:
            return None
        return (policy, limits) if policy.auto and policy.shrink_after and node.ready else None

    def _shrink(self, peak: Size, slot: Slot) -> None:
        context, node = self._context, self._context.node_of(slot)
        self._windows.pop(slot.name, None)
        if not (node and (rules := self._rules(slot, node))):
            return
        in_use = memory_in_use(context, slot, if_unknown=slot.record.wanted.memory)
        context.clear_problem(slot, Owner.SHRINK)
        size = admission.aligned(slot, peak.at_least(Size(0, in_use)), rules[1]).at_most(
            slot.record.wanted
        )

        def decide(fleet: Fleet) -> list[Slot]:
            current = fleet.slots.get(slot.name)
            if not (current and current.record == slot.record and self._has_place()):
                return []
            return [admission.begin_live(fleet, current, size, node, context.now(), by_hand=False)]

        for begun in context.state.commit_slots(decide) if size != slot.record.wanted else ():
            self._tries[slot.name] = self._tries.get(slot.name, 0) + 1
            context.report(begun, "Shrinking", f"shrinking to {size}: the rest has gone unused")
