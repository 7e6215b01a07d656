"""Choosing a host for each launch."""

from collections import Counter
from dataclasses import replace

from cloudprovider.fleet.records import BalloonKind, Digests, MachineRecord
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.slots import Failure, FailureCode, Slot
from cloudprovider.fleet.state import Fleet, Host, HostKey
from cloudprovider.sdk import Placement, Shape, Size

NOTHING = Size(0, 0)
# Long enough to sit out a daemon's restart, short enough for the autoscaler to try elsewhere.
_PATIENCE = 30


def free_room(fleet: Fleet) -> dict[HostKey, Size]:
    """Each host's room, less the launches and resizes that its last listing did not yet show."""
    room = {key: host.room for key, host in fleet.hosts.items() if host.room is not None}
    for slot in fleet.slots.values():
        key = (slot.backend, slot.host or "")
        if (slot.launch or slot.record.resize or not fleet.is_current(slot)) and key in room:
            listed = fleet.hosts[key].listed.get(slot.name, NOTHING)
            room[key] -= (slot.record.hardware - listed).at_least(NOTHING)
    return room


def needs_placing(fleet: Fleet, slot: Slot) -> bool:
    if not (slot.launch and slot.wants_launch) or fleet.is_paused(slot.record.group):
        return False
    closed = not fleet.host_of(slot).answering or (slot.backend, slot.host) in fleet.cordons
    return slot.host is None or (slot.launch.unsent and closed)


def is_behind(fleet: Fleet, host: Host) -> bool:
    """Whether a host has been asked for a listing, and has neither answered nor timed out."""
    return host.answering and host.listed_tick < fleet.listings_wanted


def place(fleet: Fleet, now: float) -> list[Slot]:
    """Give each waiting launch a placement, or a failure. Returns the slots that changed.

    Only hosts that have answered since `fleet.listings_wanted` are used, so that a launch does not
    follow stale figures, or go to a host that has just hung.
    """
    waiting = [slot for slot in fleet.slots.values() if needs_placing(fleet, slot)]
    if not waiting:
        return []
    placer = _Placer(fleet, now)
    unplaced = (s.with_launch(placement=None, waiting_since=now) if s.host else s for s in waiting)
    decided = map(placer.decide, unplaced)
    return [slot for slot in decided if slot != fleet.slots[slot.name]]


class _Placer:
    def __init__(self, fleet: Fleet, now: float) -> None:
        self._fleet, self._now = fleet, now
        self._room = free_room(fleet)
        self._spread = Counter((slot.record.group, slot.host) for slot in fleet.slots.values())

    def decide(self, slot: Slot) -> Slot:
        assert slot.launch
        name = slot.record.group
        group, shape = self._fleet.groups.get(name), self._fleet.shape(name)
        if group is None:
            return _failed(slot, FailureCode.MISCONFIGURED, f"group {name} has left the config")
        if shape is None:
            why = self._fleet.group_errors.get(name, "its backend has not answered")
            return self._wait_or_fail(slot, FailureCode.MISCONFIGURED, why)
        slot = replace(slot, backend=group.settings.backend)
        assert slot.launch
        allowed = [o for o in shape.placements if (slot.backend, o.host) not in self._fleet.cordons]
        if not allowed:
            return _failed(slot, FailureCode.NO_CAPACITY, "every host is cordoned")
        untried = [option for option in allowed if option not in slot.launch.refused]
        options = [option for option in untried if self._has_room(slot, option, shape)]
        if not options:
            return self._unplaced(slot, untried, shape)
        best = min(options, key=lambda option: self._preference(slot, option, shape))
        if (slot.backend, best.host) in self._room:
            self._room[slot.backend, best.host] -= shape.size
        self._spread[name, best.host] += 1
        record = replace(new_record(self._fleet, group, self._now), created=slot.record.created)
        return replace(slot, record=record).with_launch(
            placement=best, unsent=True, waiting_since=None
        )

    def _host(self, slot: Slot, option: Placement) -> Host:
        return self._fleet.hosts.get((slot.backend, option.host), Host())

    def _has_room(self, slot: Slot, option: Placement, shape: Shape) -> bool:
        room = self._room.get((slot.backend, option.host), shape.size)
        host = self._host(slot, option)
        return host.answering and not is_behind(self._fleet, host) and shape.size.fits_in(room)

    def _preference(self, slot: Slot, option: Placement, shape: Shape) -> tuple[int, float, int]:
        room = self._room.get((slot.backend, option.host), shape.size)
        would_hold = min(room.cpu / shape.size.cpu, room.memory / shape.size.memory)
        return option.rank, -would_hold, self._spread[slot.record.group, option.host]

    def _unplaced(self, slot: Slot, untried: list[Placement], shape: Shape) -> Slot:
        assert slot.launch
        if any(is_behind(self._fleet, self._host(slot, option)) for option in untried):
            return slot
        hosts = {option.host: self._host(slot, option) for option in untried}
        silent = sorted(name for name, host in hosts.items() if not host.answering)
        why = slot.launch.refusal or f"no host has room for {shape.size}"
        if not silent:
            return _failed(slot, FailureCode.NO_CAPACITY, why)
        if len(silent) < len({option.host for option in shape.placements}):
            # The others have answered, so for a new launch the autoscaler can turn elsewhere now.
            decide = _failed if slot.launch.waiting_since is None else self._wait_or_fail
            return decide(slot, FailureCode.NO_CAPACITY, f"{why}; silent: {', '.join(silent)}")
        return self._wait_or_fail(
            slot, FailureCode.UNREACHABLE, f"no host answers: {hosts[silent[0]].error}"
        )

    def _wait_or_fail(self, slot: Slot, code: FailureCode, why: str) -> Slot:
        assert slot.launch
        if slot.launch.waiting_since is None:
            return slot.with_launch(waiting_since=self._now)
        patient = self._now < slot.launch.waiting_since + _PATIENCE
        return slot if patient else _failed(slot, code, why)


def _failed(slot: Slot, code: FailureCode, message: str) -> Slot:
    return replace(slot, failure=Failure(code, message))


def new_record(fleet: Fleet, group: Group, now: float) -> MachineRecord:
    shape, resize = fleet.shape(group.name), group.settings.resize
    size = shape.size if shape else group.spec.size or Size(0, 0)
    ceiling = Size(resize.max_cpu or 0, resize.max_memory or 0) if resize else size
    balloon = None
    if group.settings.balloons and shape and shape.boot_size:
        balloon, ceiling = BalloonKind.BACKED, shape.boot_size
    elif group.settings.balloons:
        usable = Size(group.settings.cpu or 0, group.settings.memory or 0)
        balloon, ceiling, size = BalloonKind.POD, size, usable.at_most(size)
    return MachineRecord(
        cluster=fleet.cluster,
        group=group.name,
        created=int(now),
        digests=Digests(group.hardware_digest, group.launch_digest),
        initial=size,
        ceiling=ceiling.at_least(size),
        wanted=size,
        floor=size,
        balloon=balloon,
    )
