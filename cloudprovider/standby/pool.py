"""Which standby machines a group should gain and lose."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.placement import new_slots
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet

NodeOf = Callable[[Slot], Node | None]

# So that one write of the journal stays small.
_MOST_AT_ONCE = 50


class Removal(NamedTuple):
    slot: Slot
    why: str
    is_fault: bool = False
    """The next one may well go the same way."""


def why_stale(fleet: Fleet, group: Group, slot: Slot) -> str:
    """Why it would not do for a new machine of its group."""
    record = slot.record
    if record.digests.launch != group.launch_digest and slot.host:
        return "it is outdated"
    if record.standby is not group.settings.standby.mode:
        return "standby.mode has changed"
    if slot.host_key in fleet.drains:
        return f"host {slot.host} is being drained"
    if slot.interrupted:
        return "it is about to be taken away"
    return "it was resized outside hotnode" if record.resized else ""


def removals(
    fleet: Fleet, group: Group, node_of: NodeOf, in_sight_since: float, now: float
) -> list[Removal]:
    if not fleet.may_delete(group.name):
        return []
    going, sound = [], []
    for slot in fleet.pool(group.name):
        if why := why_stale(fleet, group, slot):
            going.append(Removal(slot, why))
        elif why := _fault(group, slot, node_of(slot), in_sight_since, now):
            going.append(Removal(slot, why, is_fault=True))
        else:
            sound.append(slot)
    sound.sort(key=lambda s: (s.is_asleep, s.record.joined, bool(s.host), s.record.created, s.name))
    surplus = max(len(sound) - fleet.capacity(group.name).standby, 0)
    going += (Removal(slot, "the pool has more than it needs") for slot in sound[:surplus])
    # One at a time, so that a pool that was filled at once is never empty.
    is_at_rest = sound and not going and all(slot.is_asleep for slot in sound)
    if is_at_rest and now > sound[0].record.created + group.settings.standby.max_age:
        going.append(Removal(sound[0], "it is older than standby.maxAge"))
    return [each for each in going if _is_known(fleet, each.slot)][:_MOST_AT_ONCE]


def _fault(group: Group, slot: Slot, node: Node | None, in_sight_since: float, now: float) -> str:
    if slot.failure:
        return f"its launch has failed: {slot.failure.message}"
    if slot.phase is not Phase.STANDBY:
        return ""
    if node is None:
        return "its Node has been deleted"
    is_late = now > max(slot.launched_at, in_sight_since) + group.settings.join_timeout
    return "its Node is not Ready" if is_late and not (slot.is_asleep or node.has_started) else ""


def _is_known(fleet: Fleet, slot: Slot) -> bool:
    """Until a listing has shown its record, it may have been woken since the journal's backup."""
    if slot.failure or (slot.launch and not slot.launch.restored):
        return True
    return slot.saved_revision > 0 and fleet.is_current(slot)


def refill(fleet: Fleet, group: Group, now: float, new_suffix: Callable[[], str]) -> list[Slot]:
    """No more than maxSize would let the group wake."""
    if not (wanted := fleet.capacity(group.name).standby):
        return []
    members = fleet.members(group.name)
    lacking = min(wanted, group.settings.max_size - len(members)) - len(fleet.pool(group.name))
    if lacking <= 0 or fleet.is_paused(group.name) or not _has_heard_from_hosts(fleet, group):
        return []
    if any(slot.waking for slot in members) or _has_real_demand(fleet, group.settings.backend):
        return []
    new = new_slots(fleet, group, min(lacking, _MOST_AT_ONCE), now, new_suffix)
    return [replace(s, record=replace(s.record, standby=group.settings.standby.mode)) for s in new]


def _has_heard_from_hosts(fleet: Fleet, group: Group) -> bool:
    """With the journal lost, they may have the pool already."""
    hosts = (host for key, host in fleet.hosts.items() if key[0] == group.settings.backend)
    return bool(fleet.shape(group.name)) and all(h.listed_tick or h.silent for h in hosts)


def _has_real_demand(fleet: Fleet, backend: str) -> bool:
    launches = (*fleet.slots.in_phase(Phase.PENDING), *fleet.slots.in_phase(Phase.CREATING))
    return any(
        slot.backend == backend and slot.wants_launch and not fleet.is_paused(slot.record.group)
        for slot in launches
        if not slot.record.standby
    )
