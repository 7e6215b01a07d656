"""Which standby machines to wake, and what takes the place of one that does not."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.placement import NOTHING, new_slots, room_on
from cloudprovider.fleet.slots import HostKey, Owner, Slot, Waking
from cloudprovider.fleet.state import Fleet
from cloudprovider.sdk import Size
from cloudprovider.standby.pool import NodeOf, why_stale


def woken(slot: Slot, now: float, *, for_pods: bool) -> Slot:
    asked = replace(slot.revised(standby=None), waking=Waking(for_pods=for_pods), launched_at=now)
    return asked.without_problem(Owner.SLEEP)


def woken_for_pods(fleet: Fleet, group: str) -> list[Slot]:
    """Those that the autoscaler does not know of yet."""
    waking = sorted(fleet.slots.in_phase(Phase.WAKING), key=lambda slot: slot.name)
    return [slot for slot in waking if slot.record.group == group and not slot.is_in_node_group]


def wakeable(fleet: Fleet, groups: Iterable[str], node_of: NodeOf) -> list[Slot]:
    """As many as their hosts have room for at once. Those that are awake, then the oldest."""
    able = [s for group in groups for s in fleet.pool(group) if not obstacle(fleet, s, node_of)]
    rooms: dict[HostKey, Size | None] = {}
    chosen = []
    for slot in sorted(able, key=lambda slot: (slot.is_asleep, slot.record.created, slot.name)):
        if slot.host_key not in rooms:
            rooms[slot.host_key] = room_on(fleet, slot.host_key)
        need = NOTHING if slot.machine and slot.machine.takes_room else slot.hardware
        if (room := rooms[slot.host_key]) is None or need.fits_in(room.at_least(NOTHING)):
            rooms[slot.host_key] = room and room - need
            chosen.append(slot)
    return chosen


def obstacle(fleet: Fleet, slot: Slot, node_of: NodeOf) -> str:
    """Why a machine of a pool cannot be woken, other than for lack of room."""
    group, node = fleet.groups.get(slot.record.group), node_of(slot)
    if not (group and node and slot.phase is Phase.STANDBY):
        return "it has no Node yet"
    if fleet.is_paused(group.name):
        return "it is paused; see hotnode resume"
    if node.unschedulable or node.being_deleted:
        return "its Node is cordoned"
    if slot.host_key in fleet.cordons:
        return "its host is cordoned"
    if not fleet.host_of(slot).answering or slot.missing_since:
        return "its host does not answer, or does not list it"
    return why_stale(fleet, group, slot)


def sleepers_first(fleet: Fleet, new: Sequence[Slot], node_of: NodeOf, now: float) -> list[Slot]:
    """The slots that meet a request for these new ones: as many, and as few launches as can be.

    One that a stuck pod has woken already stands in for a held slot, which was asked for that pod.
    """
    group = fleet.groups[new[0].record.group]
    early = woken_for_pods(fleet, group.name)
    held = [slot for slot in new if slot.phase is Phase.HELD]
    launches = [slot for slot in new if slot.phase is not Phase.HELD]
    if early:
        spoken_for = {reservation.machine for reservation in fleet.reservations.values()}
        spare = sum(slot.name not in spoken_for for slot in early)
        too_many = len(fleet.members(group.name)) + len(new) - group.settings.max_size
        early = early[: min(max(len(held) + spare, too_many), len(new))]
        held, launches = held[len(early) :], launches[max(len(early) - len(held), 0) :]
    sleepers = wakeable(fleet, [group.name], node_of)[: len(launches)]
    return [
        *(replace(s, waking=replace(s.waking, for_pods=False)) for s in early if s.waking),
        *(woken(slot, now, for_pods=False) for slot in sleepers),
        *launches[len(sleepers) :],
        *held,
    ]


def launch_instead(fleet: Fleet, slot: Slot, now: float, new_suffix: Callable[[], str]) -> Fleet:
    """The pods that it was woken for wait for the new machine."""
    fleet = fleet.with_slots([replace(slot, deleting=True)])
    if not ((group := fleet.groups.get(slot.record.group)) and group.launches):
        return fleet
    (new,) = new_slots(fleet, group, 1, now, new_suffix)
    moved = {
        uid: replace(reservation, machine=new.name)
        for uid, reservation in fleet.reservations.items()
        if reservation.machine == slot.name
    }
    return replace(fleet, reservations={**fleet.reservations, **moved}).with_slots([new])
