"""Choosing a host for each launch."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

from cloudprovider.fleet import addresses
from cloudprovider.fleet.disruptions import Reason
from cloudprovider.fleet.ranking import Ranking, Spread
from cloudprovider.fleet.records import Digests, MachineRecord
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.slot_map import Trait
from cloudprovider.fleet.slots import Failure, FailureCode, HostKey, Launching, Slot
from cloudprovider.fleet.state import Fleet, Host
from cloudprovider.sdk import Placement, Shape, Size

NOTHING = Size(0, 0)
# Long enough to sit out a daemon's restart, short enough for the autoscaler to try elsewhere.
_PATIENCE = 30
# Over all hosts. Otherwise each launch or change in a burst would get its own.
_MOST_LISTINGS_A_SECOND = 25
_UNHEARD = Host()


def free_room(fleet: Fleet) -> dict[HostKey, Size]:
    return {key: room for key in fleet.hosts if (room := room_on(fleet, key)) is not None}


def room_on(fleet: Fleet, key: HostKey) -> Size | None:
    """A host's room, less what is on its way there and its last listing did not yet show."""
    if (host := fleet.hosts.get(key)) is None or (room := host.room) is None:
        return None
    cpu, memory = room.cpu, room.memory
    coming = [
        slot
        for slot in fleet.slots.having(Trait.MIGRATING)
        if slot.disruption and (slot.backend, slot.disruption.target) == key != slot.host_key
    ]
    for slot in fleet.slots.on_host(key):
        changing = slot.launch or slot.waking or slot.record.resize or slot.succession
        if changing or not (host.has_shown(slot) or slot.is_asleep):
            coming.append(slot)
    for slot in coming:
        size, listed = slot.hardware.at_least(_inherited(slot)), host.listed.get(slot.name, NOTHING)
        cpu -= max(size.cpu - listed.cpu, 0)
        memory -= max(size.memory - listed.memory, 0)
    return Size(cpu, memory)


def _inherited(slot: Slot) -> Size:
    succession = slot.succession
    if succession is None or succession.ready:
        return NOTHING
    return succession.size.at_most(slot.record.ceiling)


def needs_placing(fleet: Fleet, slot: Slot) -> bool:
    if not (slot.launch and slot.wants_launch) or fleet.is_paused(slot.record.group):
        return False
    closed = not fleet.host_of(slot).answering or slot.host_key in fleet.cordons
    return slot.host is None or (slot.launch.unsent and closed)


def listing_pace(hosts: int) -> float:
    """The least time between extra listings of one of so many hosts."""
    return hosts / _MOST_LISTINGS_A_SECOND


def is_behind(fleet: Fleet, host: Host) -> bool:
    """Whether a host has been asked for a listing, and has neither answered nor timed out."""
    return host.answering and host.listed_tick < fleet.listings_wanted


def place(fleet: Fleet, names: Iterable[str], now: float) -> list[Slot]:
    """Give each of these launches a placement, or a failure. Returns the slots that changed.

    Only hosts that have answered since `fleet.listings_wanted` are used, so that a launch does not
    follow stale figures, or go to a host that has just hung.
    """
    waiting = [s for name in names if (s := fleet.slots.get(name)) and needs_placing(fleet, s)]
    if not waiting:
        return []
    placer = _Placer(fleet, now)
    waiting.sort(key=lambda slot: slot.record.standby is not None)
    unplaced = (s.with_launch(placement=None, waiting_since=now) if s.host else s for s in waiting)
    decided = map(placer.decide, unplaced)
    return [slot for slot in decided if slot != fleet.slots[slot.name]]


class _Placer:
    def __init__(self, fleet: Fleet, now: float) -> None:
        self._fleet, self._now = fleet, now
        self._room = free_room(fleet)
        self._fresh = {k for k, h in fleet.hosts.items() if h.answering and not is_behind(fleet, h)}
        self._spread: dict[str, Spread] = {}
        self._ranked: tuple[object, list[Placement], Ranking] | None = None

    @cached_property
    def _addresses(self) -> addresses.AddressBook:
        return addresses.AddressBook(addresses.in_use(self._fleet, self._now))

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
        if slot.launch and slot.launch.restored:
            hosts = {option.host: self._host(slot, option) for option in shape.placements}
            if silent := sorted(name for name, host in hosts.items() if not host.answering):
                why = f"it may have been made on {silent[0]} already: {hosts[silent[0]].error}"
                return self._wait_or_fail(slot, FailureCode.UNREACHABLE, why)
        if all((slot.backend, each.host) in self._fleet.cordons for each in shape.placements):
            return _failed(slot, FailureCode.NO_CAPACITY, "every host is cordoned")
        if not (slot := self._addressed(slot, shape)).wants_launch or _lacks_addresses(slot, shape):
            return slot
        return self._placed(slot, group, shape)

    def _placed(self, slot: Slot, group: Group, shape: Shape) -> Slot:
        assert slot.launch
        if group.name not in self._spread:
            machines = self._fleet.members(group.name) + self._fleet.pool(group.name)
            self._spread[group.name] = Spread(shape, machines)
        for option in _shapes_to_try(slot, shape):
            untried, ranking = self._ranking(group, option, slot.launch.refused)
            if best := ranking.take(self._spread[group.name]):
                record = replace(
                    new_record(self._fleet, group, self._now),
                    created=slot.record.created,
                    standby=slot.record.standby,
                )
                return replace(slot, record=record).with_launch(
                    placement=best, unsent=True, restored=False, waiting_since=None
                )
        return self._unplaced(slot, untried, option)

    def _addressed(self, slot: Slot, shape: Shape) -> Slot:
        if not _lacks_addresses(slot, shape):
            return slot
        if unheard := addresses.unheard_hosts(self._fleet, slot.backend):
            why = (
                f"host {unheard[0]} has never answered, so any static address may be in use there: "
                "mend it, or see hotnode host forget"
            )
            return self._wait_or_fail(slot, FailureCode.UNREACHABLE, why)
        taken = []
        for span in shape.address_ranges:
            if (address := self._addresses.take(span)) is None:
                why = f"every address of {span.first}-{span.last} is in use"
                return _failed(slot, FailureCode.NO_CAPACITY, why)
            taken.append(address)
        return replace(slot, addresses=tuple(taken))

    def _ranking(
        self, group: Group, shape: Shape, refused: tuple[Placement, ...]
    ) -> tuple[list[Placement], Ranking]:
        """Also returns the placements that are allowed and have not been tried."""
        backend, pack = group.settings.backend, group.settings.placement == "pack"
        like = backend, pack, refused, shape.size, shape.placements, shape.zones
        if self._ranked and self._ranked[0] == like:
            _, untried, ranking = self._ranked
        else:
            cordons = self._fleet.cordons
            allowed = (each for each in shape.placements if (backend, each.host) not in cordons)
            untried = [option for option in allowed if option not in refused]
            fresh = [option for option in untried if (backend, option.host) in self._fresh]
            ranking = Ranking(backend, shape, fresh, self._room, pack=pack)
        # Only the last is kept, because taking from one puts the others out of date.
        self._ranked = like, untried, ranking
        return untried, ranking

    def _host(self, slot: Slot, option: Placement) -> Host:
        return self._fleet.hosts.get((slot.backend, option.host), _UNHEARD)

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


def _shapes_to_try(slot: Slot, shape: Shape) -> list[Shape]:
    """A successor needs room for the old machine's size, and its pods' volumes need its zone."""
    if (succession := slot.succession) is None:
        return [shape]
    anywhere = replace(shape, size=shape.size.at_least(_inherited(slot)))
    if not succession.zone:
        return [anywhere]
    near = (each for each in shape.placements if shape.zones.get(each.host) == succession.zone)
    in_zone = replace(anywhere, placements=tuple(near))
    return [in_zone] if succession.reason is Reason.HOST_DRAIN else [in_zone, anywhere]


def _lacks_addresses(slot: Slot, shape: Shape) -> bool:
    """Also if its group's ranges have changed since it was given them."""
    ranges, given = shape.address_ranges, slot.addresses
    return len(ranges) != len(given) or not all(map(addresses.contains, ranges, given))


def _failed(slot: Slot, code: FailureCode, message: str) -> Slot:
    """It has no host, so no machine has its addresses."""
    return replace(slot, failure=Failure(code, message), addresses=())


def new_slots(
    fleet: Fleet, group: Group, count: int, now: float, new_suffix: Callable[[], str]
) -> list[Slot]:
    record, launch = new_record(fleet, group, now), Launching()
    slots: dict[str, Slot] = {}
    while len(slots) < count:
        name = f"{group.name}-{new_suffix()}"
        if name not in fleet.slots and name not in fleet.departed:
            slots[name] = Slot(
                name=name, backend=group.settings.backend, record=record, launch=launch
            )
    return list(slots.values())


def new_record(fleet: Fleet, group: Group, now: float) -> MachineRecord:
    shape, resize = fleet.shape(group.name), group.settings.resize
    size = shape.size if shape else group.spec.size or Size(0, 0)
    ceiling = Size(resize.max_cpu or 0, resize.max_memory or 0) if resize else size
    configured = Size(group.settings.cpu or 0, group.settings.memory or 0)
    size, ceiling, balloon = group.settings.mode.birth(configured, ceiling, shape, size)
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
