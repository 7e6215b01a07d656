"""The journal's stored format: a head document, over shards that hold the bulk of the slots.

Every save is one write of the head, which makes it atomic. The head holds the slots that differ
from the shards; once those are many, `compact` moves them there. That keeps a save small however
large the fleet is, and each document well within a ConfigMap.
"""

import json
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pydantic import TypeAdapter

from cloudprovider.fleet import records
from cloudprovider.fleet.k8s.resources import NodeResources
from cloudprovider.fleet.slots import Departed, Owner, Reservation, Slot
from cloudprovider.fleet.state import Fleet, HostKey
from cloudprovider.journal.stores import HEAD, JournalError, Store

FORMAT = 1
_SHARDS = 16
_COMPACT_ABOVE = 200
_SETS = ("miscopied", "tokens", "given_up", "pauses", "cordons", "forgotten")


@dataclass(kw_only=True)
class _Shard:
    format: int
    cluster: str
    slots: list[Slot] = field(default_factory=list)


@dataclass(kw_only=True)
class _Head(_Shard):
    removed: list[str] = field(default_factory=list)
    departed: list[Departed] = field(default_factory=list)
    recorded: dict[str, NodeResources] = field(default_factory=dict)
    miscopied: list[str] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)
    promises: dict[str, Reservation] = field(default_factory=dict)
    """The fleet's `reservations`."""
    given_up: list[str] = field(default_factory=list)
    pauses: list[str] = field(default_factory=list)
    cordons: list[HostKey] = field(default_factory=list)
    forgotten: list[str] = field(default_factory=list)
    deletions: tuple[float, ...] = ()


_DocumentT = TypeVar("_DocumentT", _Shard, _Head)
_SHARD_FORMAT, _HEAD_FORMAT = TypeAdapter(_Shard), TypeAdapter(_Head)


class Journal:
    """Not thread-safe."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._sharded: dict[str, Slot | None] = {}
        """What the shards hold. None where a failed write leaves that unknown."""
        self.written: dict[str, int | None] = {}
        """Each document's checksum. None where that is unknown."""
        self._head = b""

    def load(self, fleet: Fleet, now: float) -> Fleet:
        documents = self.store.read_all()
        head = _Head(format=FORMAT, cluster=fleet.cluster)
        slots: dict[str, Slot] = {}
        for name, document in documents.items():
            if name == HEAD:
                head = self._parse(_HEAD_FORMAT, name, document, fleet.cluster)
            else:
                shard = self._parse(_SHARD_FORMAT, name, document, fleet.cluster)
                slots |= {slot.name: _restored(slot, now) for slot in shard.slots}
        self._sharded = dict(slots)
        self.written = {name: zlib.crc32(document) for name, document in documents.items()}
        if HEAD not in documents:
            # Only the head says which of them are out of date.
            slots = {}
        slots |= {slot.name: _restored(slot, now) for slot in head.slots}
        for name in head.removed:
            slots.pop(name, None)
        sets: dict[str, Any] = {name: frozenset(getattr(head, name)) for name in _SETS}
        return replace(
            fleet,
            slots=slots,
            departed={gone.name: gone for gone in head.departed},
            recorded=head.recorded,
            reservations=head.promises,
            deletions=head.deletions,
            **sets,
        )

    def save(self, fleet: Fleet) -> None:
        changed, removed = self._differences(fleet)
        head = _Head(
            format=FORMAT,
            cluster=fleet.cluster,
            slots=changed,
            removed=removed,
            departed=list(fleet.departed.values()),
            recorded=dict(fleet.recorded),
            promises=dict(fleet.reservations),
            deletions=fleet.deletions,
            **{name: sorted(getattr(fleet, name)) for name in _SETS},
        )
        document = _dump(_HEAD_FORMAT, head)
        if document != self._head:
            self._head = b""
            self._write(HEAD, document)
            self._head = document

    def compact(self, fleet: Fleet) -> bool:
        """Write one shard if the head has grown large, and say whether it had.

        `fleet` must be the one last saved: the head then overrides whatever this changes.
        """
        changed, removed = self._differences(fleet)
        names = [slot.name for slot in changed] + removed
        if len(names) <= _COMPACT_ABOVE:
            return False
        shard = Counter(map(_shard_of, names)).most_common(1)[0][0]
        slots = {name: slot for name, slot in fleet.slots.items() if _shard_of(name) == shard}
        affected = [name for name in names if _shard_of(name) == shard]
        self._sharded |= dict.fromkeys(affected)
        self._write_shard(shard, slots.values(), fleet.cluster)
        for name in affected:
            del self._sharded[name]
        self._sharded |= slots
        return True

    def repair(
        self, found: Mapping[str, bytes], before: Mapping[str, int | None], cluster: str
    ) -> list[str]:
        """Name the documents that are not as written, and restore the shards. Save afterwards.

        `before` is what `written` was before they were read: any written since is left out.
        """
        sums = {name: zlib.crc32(document) for name, document in found.items()}
        wrong = [
            name
            for name in sorted(sums.keys() | before.keys())
            if sums.get(name, -1) != before.get(name) == self.written.get(name)
        ]
        for name in wrong:
            if name == HEAD:
                self._head = b""
            else:
                held = (s for s in self._sharded.values() if s and _shard_of(s.name) == name)
                self._write_shard(name, held, cluster)
        return wrong

    def _write_shard(self, name: str, slots: Iterable[Slot], cluster: str) -> None:
        shard = _Shard(format=FORMAT, cluster=cluster, slots=list(slots))
        self._write(name, _dump(_SHARD_FORMAT, shard))

    def _write(self, name: str, document: bytes) -> None:
        self.written[name] = None
        self.store.write(name, document)
        self.written[name] = zlib.crc32(document)

    def _differences(self, fleet: Fleet) -> tuple[list[Slot], list[str]]:
        sharded, changed = self._sharded, []
        for slot in [s for name, s in fleet.slots.items() if sharded.get(name) is not s]:
            if sharded.get(slot.name) == slot:
                # As all are after a restart. From now on the quick test will do.
                sharded[slot.name] = slot
            else:
                changed.append(slot)
        return changed, sorted(sharded.keys() - fleet.slots.keys())

    def _parse(
        self, adapter: TypeAdapter[_DocumentT], name: str, document: bytes, cluster: str
    ) -> _DocumentT:
        where = f"journal document {name!r} in {self.store}"
        try:
            fields = json.loads(document)
            if fields["format"] != FORMAT:
                raise JournalError(f"{where} has format {fields['format']}: upgrade hotnode")
            for slot in fields.get("slots", ()):
                if "error" in slot:
                    slot["problems"] = {Owner.UNKNOWN: slot["error"]}
            parsed = adapter.validate_python(fields)
        except (ValueError, KeyError, TypeError) as error:
            raise JournalError(
                f"{where} is damaged; remove it to start again from the machines' own records"
            ) from error
        if parsed.cluster != cluster:
            raise JournalError(f"{where} belongs to cluster {parsed.cluster}, not {cluster}")
        return parsed


def _dump(adapter: TypeAdapter[_DocumentT], document: _DocumentT) -> bytes:
    # A machine's stored record says no more than its slot's does.
    repeated = {"slots": {"__all__": {"machine": {"record"}}}}
    return adapter.dump_json(document, exclude_defaults=True, exclude=repeated)


def _restored(slot: Slot, now: float) -> Slot:
    if slot.machine:
        slot = replace(slot, machine=replace(slot.machine, record=records.encode(slot.record)))
    if slot.launch and slot.launch.placement and not slot.launch.returned:
        # The call may have gone out just before we died.
        slot = replace(slot, launched_at=now)
    return slot


def _shard_of(name: str) -> str:
    return f"{zlib.crc32(name.encode()) % _SHARDS:02}"
