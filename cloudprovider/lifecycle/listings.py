"""Bringing the fleet in line with what a host says it has.

Ticks order events within this process. A listing begun before our last change to a machine may
not show that change, so it is ignored for that machine.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

from cloudprovider.fleet import records
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.placement import NOTHING
from cloudprovider.fleet.safety import doubted_backends
from cloudprovider.fleet.slot_map import Trait
from cloudprovider.fleet.slots import Failure, FailureCode, HostKey, Owner, Slot, slot_id
from cloudprovider.fleet.state import Fleet, Host
from cloudprovider.sdk import Listing, Machine, MachineState, Size

# Seconds for which a machine that nobody has deleted must be missing.
_GRACE = 30
_STARTED = (MachineState.STARTING, MachineState.RUNNING)


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    host: HostKey
    listing: Listing
    began_tick: int
    ended_tick: int
    began_at: float


def mark_silent(fleet: Fleet, key: HostKey, error: str, now: float) -> Fleet:
    host = fleet.hosts.get(key, Host())
    if key in fleet.hosts and host.error == error:
        return fleet
    silent = replace(host, error=error, silent_since=host.silent_since if host.silent else now)
    return replace(fleet, hosts={**fleet.hosts, key: silent})


def apply(fleet: Fleet, answer: Answer) -> Fleet:
    machines = answer.listing.machines
    if _is_as_before(fleet, answer):
        host = replace(
            fleet.hosts[answer.host],
            room=answer.listing.room,
            free_disk=answer.listing.free_disk,
            zone=answer.listing.zone,
            listed_tick=answer.began_tick,
            listed_at=answer.began_at,
        )
        return replace(fleet, hosts={**fleet.hosts, answer.host: host})
    remains = {m.name: m for m in machines if m.state is MachineState.TERMINATED}
    alive = [m for m in machines if m.state is not MachineState.TERMINATED]
    living, ignored = {machine.name: machine for machine in alive}, _impostors(fleet, alive)
    changed = []
    for name, machine in living.items():
        if name in ignored:
            continue
        if slot := fleet.slots.get(name):
            changed.append(_seen(fleet, slot, machine, answer))
        elif name in fleet.forgotten:
            ignored[name] = "has come back after its host was forgotten, and is yours to remove"
        elif (record := records.decode(machine.record)) is None:
            ignored[name] = "has a damaged record, or one from a later release"
        elif not _is_for_another_backend(fleet, record.group, answer.host[0]):
            changed.append(_found(fleet, record, machine, answer))
    for slot in fleet.slots.on_host(answer.host):
        if slot.name not in living:
            changed.append(_absent(slot, remains.get(slot.name), answer))
    host = Host(
        error="",
        room=answer.listing.room,
        listed={name: _room_taken(machine) for name, machine in living.items()},
        listed_tick=answer.began_tick,
        listed_at=answer.began_at,
        ignored=ignored,
        addresses=(
            *answer.listing.foreign_addresses,
            *(address for each in alive if each.name in ignored for address in each.addresses),
        ),
        free_disk=answer.listing.free_disk,
        zone=answer.listing.zone,
    )
    fleet = _with_changes(fleet, [s for s in changed if s is not fleet.slots.get(s.name)])
    return replace(_heard_from(fleet, answer.host), hosts={**fleet.hosts, answer.host: host})


def _room_taken(machine: Machine) -> Size:
    return machine.size if machine.takes_room else NOTHING


def _is_as_before(fleet: Fleet, answer: Answer) -> bool:
    """Whether it says nothing new of any machine, as nearly all listings do."""
    host, listing, slots = (
        fleet.hosts[answer.host],
        answer.listing,
        fleet.slots.on_host(answer.host),
    )
    if host.error or host.ignored or host.addresses != listing.foreign_addresses:
        return False
    listed = {machine.name: machine for machine in listing.machines}
    return (
        len(slots) == len(listing.machines) == len(host.listed)
        and all(
            slot.machine is not None
            # As tuples, which try identity first.
            and (slot.machine, _room_taken(slot.machine))
            == (listed.get(slot.name), host.listed.get(slot.name))
            and slot.machine.state is not MachineState.TERMINATED
            and _is_settled(slot)
            for slot in slots
        )
        and answer.host not in fleet.stranded.values()
    )


def _heard_from(fleet: Fleet, key: HostKey) -> Fleet:
    if key in fleet.heard and key not in fleet.stranded.values():
        return fleet
    stranded = {address: host for address, host in fleet.stranded.items() if host != key}
    return replace(fleet, heard=fleet.heard | {key}, stranded=stranded)


def _impostors(fleet: Fleet, machines: list[Machine]) -> dict[str, str]:
    """Copies that carry another machine's name or provider ID, and why each is taken for one."""
    found, names = {}, Counter(machine.name for machine in machines)
    for machine in machines:
        name, slot = machine.name, fleet.slots.get(machine.name)
        if names[name] > 1:
            found[name] = "is listed twice"
        elif slot is None:
            own = slot_id(fleet.cluster, name)
            by_name = machine.provider_id.startswith(slot_id(fleet.cluster, ""))
            if fleet.slots.with_id(machine.provider_id) or (by_name and machine.provider_id != own):
                found[name] = f"has another machine's provider ID, {machine.provider_id}"
        elif slot.is_made and machine.provider_id != slot.provider_id:
            found[name] = f"has the name of another machine, {slot.provider_id}"
        elif slot.is_made and slot.is_kept and machine.state is MachineState.INCOMPLETE:
            found[name] = "has never booted, and has the name of a machine that has"
    return found


def _with_changes(fleet: Fleet, changed: list[Slot]) -> Fleet:
    """Also notes machines that have come back, and those resized behind our back."""
    if not changed:
        return fleet
    drifted = [slot for slot in changed if _has_drifted(slot)]
    if miscopied := {
        slot.record.group for slot in drifted if not (slot.record.resized or slot.record.adopted)
    }:
        fleet = replace(fleet, miscopied=fleet.miscopied | miscopied)
    if returned := {slot.name for slot in changed if slot.name in fleet.departed}:
        departed = {name: gone for name, gone in fleet.departed.items() if name not in returned}
        fleet = replace(fleet, departed=departed)
    return fleet.with_slots([*changed, *map(_accept_drift, drifted)])


def _has_drifted(slot: Slot) -> bool:
    if not (slot.machine and slot.is_made) or slot.missing_since or slot.record.resize:
        return False
    return slot.machine.size != slot.hardware


def _accept_drift(slot: Slot) -> Slot:
    """Someone chose this size, so it is a floor. What a failed resize left behind is not."""
    assert slot.machine
    size, ours = slot.machine.size, bool(slot.outcome and slot.outcome.error)
    changes = slot.mode.drifted(slot.record, size, floor=slot.record.floor if ours else size)
    return slot.revised(resized=True, **changes)


def _is_for_another_backend(fleet: Fleet, group: str, backend: str) -> bool:
    """Two backends may share a host. The group's own takes the machine, if it sees it too."""
    owner = fleet.groups[group].settings.backend if group in fleet.groups else backend
    return owner != backend and any(
        name == owner and (backend, host) in fleet.hosts for name, host in fleet.hosts
    )


def _found(fleet: Fleet, record: records.MachineRecord, machine: Machine, answer: Answer) -> Slot:
    gone = fleet.departed.get(machine.name)
    return Slot(
        name=machine.name,
        backend=answer.host[0],
        record=record,
        machine=machine,
        launched_at=min(record.created, answer.began_at),
        saved_revision=record.revision,
        deleting=bool(gone and gone.deleted and not record.adopted),
        releasing=fleet.released.get(machine.name) == record.created,
    )


def _seen(fleet: Fleet, slot: Slot, machine: Machine, answer: Answer) -> Slot:
    if answer.began_tick < slot.touched:
        return slot
    if slot.host_key != answer.host and not _has_moved(fleet, slot, machine):
        return slot
    if slot.launch and slot.launch.returned and machine.state is MachineState.INCOMPLETE:
        # The listing lags: the machine has been finished since.
        return slot
    if machine == slot.machine and _is_settled(slot):
        return slot
    # A record that cannot be read may come from a later release: leave it as it is.
    stored = records.decode(machine.record) or slot.record
    if _was_adopted_again(slot, stored):
        return _found(fleet, stored, machine, answer)
    slot = replace(
        slot,
        backend=answer.host[0],
        machine=machine,
        record=stored if stored.revision > slot.record.revision else slot.record,
        saved_revision=stored.revision,
        missing_since=None,
        missing_at=None,
        delete_returned=False,
    ).without_problem(Owner.LISTING)
    # A journal that is older than the machine has another placement for it, or an earlier record.
    launch, has_run = slot.launch, machine.state in _STARTED or stored.revision > 1
    as_placed = launch and launch.placement and launch.placement.host == machine.host
    if launch and (has_run or launch.returned or not as_placed):
        return replace(slot, launch=None, failure=None).without_problem(Owner.CREATE)
    return slot


def _was_adopted_again(slot: Slot, stored: records.MachineRecord) -> bool:
    """Since the journal was backed up. The clock may have been set back in between."""
    if not (stored.adopted and slot.record.adopted) or stored.created == slot.record.created:
        return False
    return stored.created > slot.record.created or not slot.saved_revision


def _is_settled(slot: Slot) -> bool:
    waits = slot.launch or slot.missing_since or slot.delete_returned or _has_drifted(slot)
    return not waits and slot.saved_revision > 0


def _has_moved(fleet: Fleet, slot: Slot, there: Machine) -> bool:
    """During a migration both hosts list the machine, and the source may keep a stopped copy."""
    if slot.missing_since or slot.host_key not in fleet.hosts:
        return True
    if slot.machine is None and slot.launch and slot.launch.restored:
        return there.state is not MachineState.INCOMPLETE
    runs_here = slot.machine is not None and slot.machine.state is MachineState.RUNNING
    moved_host = there.host != slot.host and there.state is MachineState.RUNNING
    return moved_host and not (runs_here and fleet.host_of(slot).answering)


def _absent(slot: Slot, remains: Machine | None, answer: Answer) -> Slot:
    if answer.began_tick < slot.touched or (slot.missing_since and slot.missing_at is None):
        return slot
    lagging = answer.began_at < slot.launched_at + answer.listing.lag
    if remains is None and lagging and slot.phase is not Phase.RELEASING:
        # A machine that is not visible yet may have escaped the delete, so that is repeated.
        return replace(slot, delete_returned=False) if slot.delete_returned else slot
    if not slot.is_kept:
        if remains and slot.machine is None:
            # Its Node, if it got that far, has a provider ID that only the backend knows.
            slot = replace(slot, machine=remains)
        return _missing(slot, answer, since=None) if slot.delete_returned else slot
    if slot.failure or (slot.launch and not slot.launch.returned):
        return slot
    if remains:
        return _missing(slot, answer, since=None).with_problem(Owner.LISTING, remains.reason)
    if slot.missing_since:
        return slot
    missing = _missing(slot, answer, since=answer.began_at)
    hint = "; if its mark was erased, adopt it again" if slot.record.adopted else ""
    return missing.with_problem(Owner.LISTING, f"host {slot.host} does not list it{hint}")


def _missing(slot: Slot, answer: Answer, since: float | None) -> Slot:
    return replace(slot, missing_since=answer.ended_tick, missing_at=since)


def sweep(fleet: Fleet, may_be_ready: Callable[[Slot], bool], now: float) -> Fleet:
    """Let go of the missing machines that cannot have moved, or been left out by mistake."""
    if not (missing := fleet.slots.having(Trait.MISSING)):
        return fleet
    doubted, laggards = doubted_backends(missing), _laggards(fleet)

    def may_still_run(slot: Slot) -> bool:
        if slot.missing_at is None:
            return False
        host = fleet.host_of(slot)
        stayed_away = host.answering and host.listed_at >= slot.missing_at + _GRACE
        return slot.backend in doubted or not stayed_away or may_be_ready(slot)

    gone = [
        slot for slot in missing if not (may_still_run(slot) or _may_have_moved(slot, laggards))
    ]
    stillborn = {s.name: _lost(s) for s in gone if _never_came_up(fleet, s)}
    fleet = fleet.without_slots((slot for slot in gone if slot.name not in stillborn), now)
    return fleet.with_slots(stillborn.values())


def _laggards(fleet: Fleet) -> dict[str, list[tuple[int, str]]]:
    """For each backend, the two hosts whose listings are oldest, of those that are not silent."""
    hosts = defaultdict(list)
    for (backend, name), host in fleet.hosts.items():
        if not host.silent:
            hosts[backend].append((host.listed_tick, name))
    return {backend: heapq.nsmallest(2, each) for backend, each in hosts.items()}


def _may_have_moved(slot: Slot, laggards: dict[str, list[tuple[int, str]]]) -> bool:
    others = (tick for tick, host in laggards.get(slot.backend, ()) if host != slot.host)
    return any(tick <= (slot.missing_since or 0) for tick in others)


def _never_came_up(fleet: Fleet, slot: Slot) -> bool:
    waiting = slot.launch is not None or (fleet.tracks_nodes and not slot.record.joined)
    return waiting and slot.is_kept and not slot.record.adopted


def _lost(slot: Slot) -> Slot:
    """It stays listed as failed, which makes the autoscaler back off and then delete it."""
    why = f"the machine disappeared before it was up{': ' if slot.error else ''}{slot.error}"
    return replace(
        slot, failure=Failure(FailureCode.LOST, why), missing_since=None, missing_at=None
    )
