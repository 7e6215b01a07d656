"""The brakes: pauses, cordoned and forgotten hosts, and the limits on deletions and on losses."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from pydantic import Field

from cloudprovider.fleet.errors import InvalidRequestError, RefusalError, UnknownError
from cloudprovider.fleet.slots import HostKey, Slot
from cloudprovider.fleet.state import ALL, DELETIONS, Fleet, group_scope
from cloudprovider.sdk import Seconds, Settings

_MOST_MISSING = 3


class DeletionLimit(Settings):
    max: int = Field(ge=1)
    interval: Seconds = Field(gt=0)


def scope(group: str, deletions: bool) -> str:
    if group and deletions:
        raise InvalidRequestError("give a group or deletions, not both")
    return group_scope(group) if group else DELETIONS if deletions else ALL


def pause(fleet: Fleet, group: str, deletions: bool) -> Fleet:
    if group:
        fleet.group(group)
    return replace(fleet, pauses=fleet.pauses | {scope(group, deletions)})


def resume(fleet: Fleet, group: str, deletions: bool) -> Fleet:
    """With no scope, end every pause."""
    ended = scope(group, deletions)
    if ended != ALL and ended not in fleet.pauses:
        paused = ", ".join(sorted(fleet.pauses)) or "nothing"
        raise RefusalError(f"there is no pause of {ended}; paused: {paused}")
    return replace(fleet, pauses=frozenset() if ended == ALL else fleet.pauses - {ended})


def find_host(fleet: Fleet, name: str) -> HostKey:
    """By `host`, or by `backend/host` where two backends have one of that name."""
    placed = {(slot.backend, slot.host) for slot in fleet.slots.values() if slot.host}
    known = sorted(fleet.hosts.keys() | placed | fleet.cordons | set(fleet.stranded.values()))
    found = [key for key in known if name in (key[1], "/".join(key))]
    if not found:
        raise UnknownError(f"there is no host {name!r}; see hotnode status")
    if len(found) > 1:
        raise InvalidRequestError(f"which {name}: {' or '.join('/'.join(key) for key in found)}?")
    return found[0]


def cordon(fleet: Fleet, name: str, cordoned: bool) -> Fleet:
    key = {find_host(fleet, name)}
    if cordoned:
        return replace(fleet, cordons=fleet.cordons | key)
    return replace(fleet, cordons=fleet.cordons - key, drains=fleet.drains - key)


def drain(fleet: Fleet, name: str) -> Fleet:
    """Asked again, it tries afresh the migrations that were refused."""
    key = find_host(fleet, name)
    again = (replace(s, refused_moves=()) for s in fleet.slots.on_host(key) if s.refused_moves)
    return replace(
        fleet.with_slots(again), cordons=fleet.cordons | {key}, drains=fleet.drains | {key}
    )


def machines_to_forget(fleet: Fleet, name: str) -> list[Slot]:
    key = find_host(fleet, name)
    there = sorted(fleet.slots.on_host(key), key=lambda slot: slot.name)
    if not (key in fleet.hosts and fleet.hosts[key].answering):
        return there
    if missing := [slot for slot in there if slot.missing_at is not None]:
        return missing
    raise RefusalError(f"host {name} answers, so it is not dead; use hotnode delete")


def doubted_backends(slots: Iterable[Slot]) -> dict[str, int]:
    """Those that miss so many machines at once that their listings are the likelier fault."""
    missing = Counter(slot.backend for slot in slots if slot.missing_at is not None)
    return {backend: count for backend, count in missing.items() if count > _MOST_MISSING}


def forget(fleet: Fleet, name: str, now: float) -> Fleet:
    """The second time, it also frees the static addresses that the first has held back."""
    key, slots = find_host(fleet, name), machines_to_forget(fleet, name)
    stranded = {address: host for address, host in fleet.stranded.items() if slots or host != key}
    return replace(
        fleet.without_slots(slots, now),
        forgotten=fleet.forgotten | {slot.name for slot in slots if not slot.record.adopted},
        heard=fleet.heard | {key},
        stranded=stranded | {address: key for slot in slots for address in slot.addresses},
    )


def admit_deletions(fleet: Fleet, limit: DeletionLimit, names: list[str], now: float) -> Fleet:
    """Let as many of these deletions start as the limit allows."""
    recent = tuple(at for at in fleet.deletions if now < at + limit.interval)
    waiting = [s for name in names if (s := fleet.slots.get(name)) and not s.delete_admitted]
    admitted = [
        replace(s, delete_admitted=True) for s in waiting[: max(limit.max - len(recent), 0)]
    ]
    if not admitted:
        return fleet
    return replace(fleet.with_slots(admitted), deletions=recent + (now,) * len(admitted))
