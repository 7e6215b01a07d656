"""How a resize in progress moves on, ends, or is undone."""

from dataclasses import replace

from cloudprovider.fleet.modes import TIME_TO_REPLUG
from cloudprovider.fleet.records import Resize, Step
from cloudprovider.fleet.slots import Owner, ResizeOutcome, Slot
from cloudprovider.sdk import Size

_TIME_TO_RELEASE = 30


def takes_room_away(slot: Slot) -> bool:
    """Whether a shrink, its undoing, or a restart is under way."""
    resize = _unreleased(slot)
    return resize is not None and slot.mode.takes_room_away(resize, slot.record.wanted)


def keeps_pods_off(slot: Slot) -> bool:
    """Whether the Node should be closed to new pods."""
    resize = _unreleased(slot)
    return resize is not None and slot.mode.keeps_pods_off(resize, slot.record.wanted)


def _unreleased(slot: Slot) -> Resize | None:
    resize = slot.record.resize
    return resize if resize and resize.step is not Step.RELEASE else None


def advance(slot: Slot, now: float) -> Slot:
    """The present step is done."""
    resize = _resize(slot)
    step = slot.mode.next_step.get(resize.step)
    if step is Step.CONFIRM and resize.failed:
        step = Step.RELEASE
    if step is None or (step is Step.RELEASE and not keeps_pods_off(slot)):
        return _finish(slot, now)
    deadline = int(now) + _TIME_TO_RELEASE if step is Step.RELEASE else resize.deadline
    moved = slot.revised(resize=replace(resize, step=step, deadline=deadline))
    return moved.without_problem(Owner.RESIZE)


def advance_as_failed(slot: Slot, why: str, now: float) -> Slot:
    """The size is as wanted, so there is nothing to undo, but harm was done on the way."""
    return advance(replace(slot, outcome=ResizeOutcome(_resize(slot).id, why, now)), now)


def fail(slot: Slot, why: str, now: float) -> Slot:
    """The present step cannot be done. Go back to what is safe, then end as failed."""
    resize, wanted = _resize(slot), slot.record.wanted
    if resize.step is Step.RELEASE:
        return _finish(slot, now)
    if resize.failed:
        why = f"{_error(slot)}; going back to {resize.previous} failed too: {why}"
    slot = replace(slot, outcome=ResizeOutcome(resize.id, why, now)).without_problem(Owner.RESIZE)
    if not takes_room_away(slot):
        # A guest may be using what was plugged, so a failed growth is left as it stands.
        return _finish(slot, now)
    if resize.failed or resize.step in (Step.GUARD, Step.INFLATE, Step.DRAIN):
        return _undo(slot, Step.RELEASE, resize.previous, now + _TIME_TO_RELEASE)
    step, size, seconds = slot.mode.undoing(resize, wanted)
    return _undo(slot, step, size, now + seconds)


def wait_for_host(slot: Slot, now: float) -> Slot:
    """An undoing does not run out of time while it cannot even be tried."""
    resize = _resize(slot)
    if resize.deadline > now + TIME_TO_REPLUG / 2:
        return slot
    return slot.revised(resize=replace(resize, deadline=int(now) + TIME_TO_REPLUG))


def _finish(slot: Slot, now: float) -> Slot:
    resize, record = _resize(slot), slot.record
    error = _error(slot)
    wanted = record.wanted
    if error and not resize.failed and slot.machine:
        wanted = slot.mode.size_after_failure(resize, slot.machine)
    floor = wanted if resize.by_hand and not error else record.floor
    ended = slot.revised(resize=None, wanted=wanted, floor=floor, **slot.mode.afterwards)
    return replace(ended, outcome=ResizeOutcome(resize.id, error, now)).without_problem(
        Owner.RESIZE
    )


def cancel(slot: Slot, why: str, now: float) -> Slot:
    return _finish(replace(slot, outcome=ResizeOutcome(_resize(slot).id, why)), now)


def _undo(slot: Slot, step: Step, size: Size, deadline: float) -> Slot:
    resize = replace(_resize(slot), step=step, failed=True, deadline=int(deadline))
    return slot.revised(resize=resize, wanted=size)


def _error(slot: Slot) -> str:
    resize = _resize(slot)
    if slot.outcome and slot.outcome.id == resize.id:
        return slot.outcome.error
    return "it failed before the provider restarted" if resize.failed else ""


def _resize(slot: Slot) -> Resize:
    assert slot.record.resize
    return slot.record.resize
