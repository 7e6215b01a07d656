"""Brings each successor to the point where it can take over: Ready, at the old machine's size."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from cloudprovider.fleet import modes
from cloudprovider.fleet.disruptions import Succession
from cloudprovider.fleet.k8s.names import STARTUP_TAINT_PREFIX
from cloudprovider.fleet.slots import FailureCode, Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.fleet.status import is_up
from cloudprovider.resize import admission
from cloudprovider.resize.machine_types import types_for
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller
from cloudprovider.sdk import Size
from cloudprovider.upkeep import replacement

_LOOK_EVERY = 0.5


class Successors(Controller):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._waiting_since: dict[str, float] = {}

    def wants(self, slot: Slot) -> bool:
        return slot.succession is not None or Owner.SUCCESSION in slot.problems

    def sync(self, slot: Slot) -> float | None:
        context, succession = self._context, slot.succession
        if succession is None:
            # From a job that has outlasted it.
            context.clear_problem(slot, Owner.SUCCESSION)
            return None
        if why := _why_failed(slot, succession):
            self._fail(slot, why)
        elif succession.queued:
            if slot.replaces not in context.fleet.slots:
                self._commit(slot, partial(_with, queued=False))
        elif succession.ready and not self._has_relapsed(slot):
            self.forget(slot.name)
            self._hand_over(slot)
        elif is_up(context.fleet, slot) and not slot.record.resize:
            self._prepare(slot, succession)
        return _LOOK_EVERY

    def forget(self, name: str) -> None:
        self._waiting_since.pop(name, None)

    def _has_relapsed(self, slot: Slot) -> bool:
        return bool(slot.health.problem and replacement.predecessor(self._context.fleet, slot))

    def _hand_over(self, slot: Slot) -> None:
        is_over = replacement.predecessor(self._context.fleet, slot) is None
        if is_over and self._commit(slot, replacement.succeed):
            self._context.report(slot, "TookOver", f"it has taken over from {slot.replaces}")

    def _prepare(self, slot: Slot, succession: Succession) -> None:
        context, fleet = self._context, self._context.fleet
        group = fleet.groups.get(slot.record.group)
        blind = context.kube and not context.kube.is_current
        if blind or group is None or not fleet.may_delete(group.name):
            return self.forget(slot.name)
        since = self._waiting_since.setdefault(slot.name, context.now())
        lacks = self._lacks(slot)
        if not lacks and _size_to_reach(fleet, slot, succession) == slot.record.wanted:
            self._commit(slot, _ready)
        elif context.now() > since + group.settings.join_timeout:
            why = lacks or slot.problems.get(Owner.SUCCESSION, "it was not resized")
            self._fail(slot, f"did not become ready within joinTimeout: {why}")
        elif not lacks:
            context.jobs.submit(slot, Owner.SUCCESSION, self._resize)
        return None

    def _lacks(self, slot: Slot) -> str:
        context, node = self._context, self._context.node_of(slot)
        if slot.health.problem or not slot.health.proven:
            return slot.health.problem or "its Node is not Ready"
        if node is None:
            return ""
        if not node.is_open or any(t.key.startswith(STARTUP_TAINT_PREFIX) for t in node.taints):
            return "its Node has a start-up taint, or is not Ready"
        resized = slot.record.resized and slot.mode.is_live and not slot.record.resize
        if resized and not slot.mode.shows_wanted(slot.record, node, context.balloon_of(slot)):
            return f"its Node does not show {slot.record.wanted}"
        # A device plugin starts some time after its node.
        fleet, old = context.fleet, context.fleet.slots.get(slot.replaces)
        group, shape = fleet.groups[slot.record.group], fleet.shape(slot.record.group)
        if old and shape and (before := context.node_of(old)):
            for name in group.extended_resources(shape):
                if before.resources.allocatable.get(name) and not node.resources.allocatable.get(
                    name
                ):
                    return f"its Node does not offer {name}"
        return ""

    def _resize(self, slot: Slot) -> None:
        context, succession = self._context, slot.succession
        assert succession
        node, types = context.node_of(slot), types_for(context, slot)

        def begin(fleet: Fleet, slot: Slot) -> Fleet:
            size, now = _size_to_reach(fleet, slot, succession), context.now()
            # Its host has been keeping this very room for it.
            unreserved = fleet.with_slots([replace(slot, succession=None)])
            if types is None:
                begun = admission.begin_live(unreserved, slot, size, node, now, by_hand=False)
            elif admission.best_type(size, types).size == slot.record.wanted:
                begun = slot
            else:
                begun = admission.begin_restart(unreserved, slot, size, node, now, types)
            return _with(
                fleet, begun.without_problem(Owner.SUCCESSION), resize=begun.record.revision
            )

        if self._commit(slot, begin):
            context.report(slot, "Resizing", f"resizing it to match {slot.replaces}")

    def _fail(self, slot: Slot, why: str) -> None:
        context, why = self._context, f"{slot.name} {why}"
        if self._commit(slot, partial(replacement.fail_successor, why=why, now=context.now())):
            about = context.fleet.slots.get(slot.replaces) or slot
            if about is slot or not about.is_kept:
                why += "; the group is one short until the autoscaler needs another"
            context.report(about, "ReplacementFailed", why, warning=True)

    def _commit(self, slot: Slot, step: Callable[[Fleet, Slot], Fleet]) -> bool:
        """Does nothing if the slot has changed, which brings us back."""
        return bool(
            self._context.state.commit(
                lambda fleet: step(fleet, slot) if fleet.slots.get(slot.name) is slot else fleet
            )
        )


def _why_failed(slot: Slot, succession: Succession) -> str:
    if slot.failure:
        is_full = slot.failure.code is FailureCode.NO_CAPACITY and not succession.queued
        return f"did not come up: {slot.failure.message}{' (see disruption.surge)' * is_full}"
    if slot.leaving:
        return "was deleted"
    outcome = None if slot.record.resize or succession.ready else slot.outcome
    if outcome and outcome.id == succession.resize and outcome.error:
        return f"could not be resized: {outcome.error}"
    return ""


def _size_to_reach(fleet: Fleet, slot: Slot, succession: Succession) -> Size:
    """Within what its group allows now."""
    record, policy = slot.record, fleet.groups[slot.record.group].settings.resize
    if policy is None or succession.resize is not None:
        return record.wanted
    carried = succession.size
    if not modes.named(policy.mode).is_live:
        return Size(carried.cpu or record.wanted.cpu, carried.memory or record.wanted.memory)
    limits = slot.mode.own_limits(record) or (slot.machine.limits if slot.machine else None)
    largest = limits.largest.at_most(record.ceiling) if limits else record.wanted
    return carried.at_most(largest).at_least(record.wanted)


def _ready(fleet: Fleet, slot: Slot) -> Fleet:
    assert slot.succession
    floor = slot.succession.floor.at_most(slot.record.wanted).at_least(slot.record.floor)
    return _with(
        fleet, slot if floor == slot.record.floor else slot.revised(floor=floor), ready=True
    )


def _with(fleet: Fleet, slot: Slot, **changes: Any) -> Fleet:
    assert slot.succession
    return fleet.with_slots([replace(slot, succession=replace(slot.succession, **changes))])
