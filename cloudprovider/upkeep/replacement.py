"""The steps of a replacement: add, wait until Ready at the old size, drain, delete.

Each takes a fleet and returns the next, so that both machines change in one write of the journal.
"""

from collections.abc import Callable
from dataclasses import replace

from cloudprovider.fleet.disruptions import Disruption, Reason, Setback, Stage, Succession
from cloudprovider.fleet.errors import RefusalError
from cloudprovider.fleet.placement import new_slots
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.sdk import Size
from cloudprovider.upkeep.reasons import UNCONDITIONAL

NewSuffix = Callable[[], str]

_FIRST_BACKOFF, _LONGEST_BACKOFF = 60, 10 * 60
_LONGEST_WHY = 500


def request(
    fleet: Fleet, old: Slot, drain_timeout: float | None, now: float, new_suffix: NewSuffix
) -> Fleet:
    """`hotnode replace`. It takes over a replacement that is under way."""
    if not old.is_kept:
        raise RefusalError(f"{old.name} is being deleted")
    if old.disruption and not old.is_being_replaced:
        raise RefusalError(f"{old.name} is being restarted or migrated; try again after that")
    if old.disruption and old.disruption.reason is Reason.INTERRUPTION:
        return fleet
    if not fleet.group(old.record.group).launches:
        raise RefusalError(f"{old.record.group} now holds only adopted machines")
    return begin(fleet, old, Reason.REQUEST, drain_timeout, now, new_suffix)


def begin(
    fleet: Fleet,
    old: Slot,
    reason: Reason,
    drain_timeout: float | None,
    now: float,
    new_suffix: NewSuffix,
) -> Fleet:
    successor = _successor(fleet, old, reason, now, new_suffix)
    disruption = Disruption(
        reason=reason,
        stage=Stage.ADD,
        began=now,
        successor=successor.name if successor else "",
        drain_timeout=drain_timeout,
    )
    old = replace(old, disruption=disruption, drain_deadline=None)
    begun = old.without_problem(Owner.REPLACEMENT).without_problem(Owner.DRAIN)
    return fleet.with_slots(filter(None, (begun, successor)))


def _successor(
    fleet: Fleet, old: Slot, reason: Reason, now: float, new_suffix: NewSuffix
) -> Slot | None:
    """None where it is to be added only after the old machine has gone, or is not needed."""
    if reason is Reason.INTERRUPTION and _is_extra(fleet, old):
        return None
    group = fleet.groups[old.record.group]
    members = fleet.members(group.name)
    spares = sorted((slot for slot in members if _is_spare(fleet, slot, old)), key=lambda s: s.name)
    # Each replacement that is under way may have one extra machine.
    size = len(members) - sum(bool(s.disruption and s.disruption.successor) for s in members)
    is_full = size > group.settings.max_size and reason is not Reason.INTERRUPTION
    setback = None if reason in UNCONDITIONAL else fleet.setbacks.get(setback_key(old, reason))
    surges = group.settings.disruption.surge or (setback and setback.short)
    if own := [slot for slot in spares if slot.replaces == old.name]:
        chosen = own[0]
    elif not (surges or reason is Reason.INTERRUPTION):
        return None
    elif not is_full:
        (chosen,) = new_slots(fleet, group, 1, now, new_suffix)
    elif spares:
        chosen = spares[0]
    else:
        return None
    return replace(chosen, replaces=old.name, succession=_succession(fleet, old, reason))


def _is_extra(fleet: Fleet, slot: Slot) -> bool:
    """The machine that it was added for is still there, and will get another successor."""
    if not ((added_for := fleet.slots.get(slot.replaces)) and added_for.is_kept):
        return False
    going = added_for.disruption
    return not (going and going.reason is Reason.INTERRUPTION and going.successor == slot.name)


def _is_spare(fleet: Fleet, slot: Slot, old: Slot) -> bool:
    """It was added for a machine that is still there, and is free to take over from `old`."""
    added_for = fleet.slots.get(slot.replaces)
    if not (added_for and added_for.is_kept) or slot.name == old.name:
        return False
    if added_for.name != old.name and (added_for.disruption or slot.succession):
        return False
    ailing = slot.leaving or slot.failure or slot.health.problem or slot.interrupted
    return not (ailing or slot.disruption or slot.host_key in fleet.drains)


def _succession(fleet: Fleet, old: Slot, reason: Reason) -> Succession:
    def changed(size: Size) -> Size:
        first = old.record.initial
        return Size(size.cpu * (size.cpu != first.cpu), size.memory * (size.memory != first.memory))

    return Succession(
        reason=reason,
        size=changed(old.record.wanted),
        floor=changed(old.record.floor),
        zone=fleet.zone_of(old.record.group, old.host_key),
    )


def open_drain(fleet: Fleet, old: Slot, now: float, new_suffix: NewSuffix) -> Fleet:
    assert old.disruption
    if (timeout := old.disruption.drain_timeout) is None or not old.is_made:
        return hand_over(fleet, old, now, new_suffix)
    draining = replace(old.disruption, stage=Stage.DRAIN)
    return fleet.with_slots([replace(old, disruption=draining, drain_deadline=now + timeout)])


def suspend_drain(fleet: Fleet, old: Slot, now: float) -> Fleet:
    assert old.disruption
    waiting = replace(old.disruption, stage=Stage.ADD, began=now)
    old = replace(old, disruption=waiting, drain_deadline=None)
    return fleet.with_slots([old.without_problem(Owner.DRAIN)])


def hand_over(fleet: Fleet, old: Slot, now: float, new_suffix: NewSuffix) -> Fleet:
    """To the Deleter. A successor that has not been added yet is queued."""
    assert old.disruption
    going = replace(old, deleting=True).without_problem(Owner.DRAIN)
    group = fleet.groups.get(old.record.group)
    # An interruption has its successor from the start, if it needs one.
    is_served = old.disruption.successor or old.disruption.reason is Reason.INTERRUPTION
    if is_served or not (group and group.launches):
        return fleet.with_slots([going])
    (new,) = new_slots(fleet, group, 1, now, new_suffix)
    succession = replace(_succession(fleet, old, old.disruption.reason), queued=True)
    going = replace(going, disruption=replace(old.disruption, successor=new.name))
    return fleet.with_slots([going, replace(new, replaces=old.name, succession=succession)])


def succeed(fleet: Fleet, successor: Slot) -> Fleet:
    assert successor.succession
    key = setback_key(successor, successor.succession.reason)
    if key in fleet.setbacks:
        fleet = replace(fleet, setbacks={k: v for k, v in fleet.setbacks.items() if k != key})
    return fleet.with_slots([replace(successor, succession=None).without_problem(Owner.SUCCESSION)])


def cancel(fleet: Fleet, old: Slot, now: float) -> Fleet:
    assert old.disruption
    successor = fleet.slots.get(old.disruption.successor)
    kept = replace(old, disruption=None, drain_deadline=None, disrupted_at=now)
    fleet = fleet.with_slots([kept.without_problem(Owner.DRAIN)])
    return _dismiss(fleet, successor, now) if successor and successor.succession else fleet


def fail(fleet: Fleet, old: Slot, why: str, now: float) -> Fleet:
    assert old.disruption
    fleet = _set_back(cancel(fleet, old, now), old, old.disruption.reason, why, now, short=False)
    kept = fleet.slots[old.name].with_problem(Owner.REPLACEMENT, f"it was kept, because {why}")
    return fleet.with_slots([kept])


def fail_successor(fleet: Fleet, successor: Slot, why: str, now: float) -> Fleet:
    assert successor.succession
    reason = successor.succession.reason
    if (old := predecessor(fleet, successor)) is None:
        fleet = _dismiss(fleet, successor, now)
        return _set_back(fleet, successor, reason, why, now, short=True)
    if reason is Reason.INTERRUPTION:
        # The old machine goes whatever becomes of this one.
        return _dismiss(fleet, successor, now)
    return fail(fleet, old, why, now)


def predecessor(fleet: Fleet, successor: Slot) -> Slot | None:
    """While it is waiting for this successor, or being drained for it."""
    old = fleet.slots.get(successor.replaces)
    waits = old and old.is_kept and old.disruption and old.disruption.successor == successor.name
    return old if waits else None


def _dismiss(fleet: Fleet, successor: Slot, now: float) -> Fleet:
    """One that has been healthy may have pods. It stays, as a spare for the next attempt."""
    slot = replace(successor, succession=None).without_problem(Owner.SUCCESSION)
    group = fleet.groups.get(slot.record.group)
    if slot.leaving or slot.disruption or (slot.health.proven and not slot.failure):
        return fleet.with_slots([slot])
    if slot.is_made and fleet.tracks_nodes and not slot.failure:
        deadline = now + group.settings.disruption.drain_timeout if group else None
        return fleet.with_slots([replace(slot, drain_deadline=deadline)])
    return fleet.with_slots([replace(slot, deleting=True)])


def setback_key(slot: Slot, reason: Reason) -> str:
    """A roll-out that keeps failing must not hold up a repair."""
    return slot.record.group + "/repair" * (reason is Reason.REPAIR)


def _set_back(
    fleet: Fleet, slot: Slot, reason: Reason, why: str, now: float, *, short: bool
) -> Fleet:
    group, key = fleet.groups.get(slot.record.group), setback_key(slot, reason)
    if reason is Reason.INTERRUPTION or group is None:
        return fleet
    before = fleet.setbacks.get(key)
    setback = Setback(
        count=before.count + 1 if before else 1,
        at=now,
        why=why[:_LONGEST_WHY],
        launch_digest=group.launch_digest,
        short=short or bool(before and before.short),
    )
    others = {k: v for k, v in fleet.setbacks.items() if k.partition("/")[0] in fleet.groups}
    return replace(fleet, setbacks={**others, key: setback})


def why_backing_off(fleet: Fleet, slot: Slot, reason: Reason, now: float) -> str:
    """A change to the group ends the wait, since it may be the fix."""
    setback = fleet.setbacks.get(setback_key(slot, reason))
    if not setback or setback.launch_digest != fleet.groups[slot.record.group].launch_digest:
        return ""
    seconds = min(_FIRST_BACKOFF << min(setback.count - 1, 8), _LONGEST_BACKOFF)
    if not setback.at <= now < setback.at + seconds:
        return ""
    return f"the group backs off for {seconds // 60} min, because {setback.why}"
