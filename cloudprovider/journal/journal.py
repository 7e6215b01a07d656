"""The journal's stored format: a head document, over shards that hold the bulk of the slots.

Every save is one write of the head, which makes it atomic. The head holds the slots that differ
from the shards; once those are many, `compact` moves them there. That keeps a save small however
large the fleet is, and each document well within a ConfigMap.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pydantic import TypeAdapter

from cloudprovider.fleet import records
from cloudprovider.fleet.disruptions import Setback
from cloudprovider.fleet.k8s.resources import NodeResources
from cloudprovider.fleet.slot_map import slot_map
from cloudprovider.fleet.slots import Departed, HostKey, Owner, Reservation, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.journal.stores import HEAD, JournalError, Store

FORMAT = 1
_SHARDS = 16
_COMPACT_ABOVE = 200
_SETS = ("miscopied", "tokens", "given_up", "pauses", "cordons", "drains", "forgotten", "heard")
_MAPS = ("recorded", "stranded", "copied", "setbacks", "released")
JOURNALLED = (*_SETS, *_MAPS, "departed", "reservations", "deletions")
"""The fleet's fields that are kept, beside its slots."""


@dataclass(kw_only=True)
class _Shard:
    format: int
    cluster: str
    slots: list[Slot] = field(default_factory=list)
    adopted: list[Slot] = field(default_factory=list)
    """Apart, because release 0.1.0 would take them for its own, and could delete them."""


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
    heard: list[HostKey] = field(default_factory=list)
    stranded: dict[str, HostKey] = field(default_factory=dict)
    copied: dict[str, str] = field(default_factory=dict)
    drains: list[HostKey] = field(default_factory=list)
    setbacks: dict[str, Setback] = field(default_factory=dict)
    released: dict[str, int] = field(default_factory=dict)


class _AdoptedSlot(bytes):
    """Serialised."""


_DocumentT = TypeVar("_DocumentT", _Shard, _Head)
_SLOT_FORMAT, _SHARD_FORMAT, _HEAD_FORMAT = (
    TypeAdapter(Slot),
    TypeAdapter(_Shard),
    TypeAdapter(_Head),
)


class Journal:
    """Not thread-safe."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.written: dict[str, int | None] = {}
        """Each document's checksum. None where that is unknown."""
        self.is_saved = False
        """Whether the head holds all that is staged."""
        self._cluster = ""
        self._shards: dict[str, dict[str, bytes | None]] = defaultdict(dict)
        """Their slots, serialised. None where a failed write leaves that unknown."""
        self._overrides: dict[str, dict[str, bytes | None]] = defaultdict(dict)
        """For each shard, the slots that differ from it. None for one that is gone."""
        self._rest: dict[str, Any] = {}

    def load(self, fleet: Fleet, now: float) -> Fleet:
        documents, self._cluster = self.store.read_all(), fleet.cluster
        head = _Head(format=FORMAT, cluster=fleet.cluster)
        slots: dict[str, Slot] = {}
        for name, document in documents.items():
            if name == HEAD:
                head = self._parse(_HEAD_FORMAT, name, document)
            else:
                shard = self._parse(_SHARD_FORMAT, name, document)
                slots |= {slot.name: _restored(slot, now) for slot in shard.slots}
        for name, slot in slots.items():
            self._shards[_shard_of(name)][name] = _dump_slot(slot)
        self.written = {name: zlib.crc32(document) for name, document in documents.items()}
        # Only the head says which of them are out of date.
        removed = head.removed if HEAD in documents else list(slots)
        slots |= {slot.name: _restored(slot, now) for slot in head.slots}
        for name in removed:
            slots.pop(name, None)
        sets: dict[str, Any] = {name: frozenset(getattr(head, name)) for name in _SETS}
        fleet = replace(
            fleet,
            slots=slot_map(slots.values()),
            departed={gone.name: replace(gone, at=min(gone.at, now)) for gone in head.departed},
            reservations=head.promises,
            deletions=tuple(min(at, now) for at in head.deletions),
            **sets,
            **{name: getattr(head, name) for name in _MAPS},
        )
        self.stage(fleet, [*removed, *(slot.name for slot in head.slots)])
        return fleet

    def stage(self, fleet: Fleet, names: Iterable[str]) -> None:
        """Set what `save` will write. No slot but these may differ from when last staged."""
        for name in names:
            slot, shard = fleet.slots.get(name), _shard_of(name)
            held, overrides = self._shards[shard], self._overrides[shard]
            text = _dump_slot(slot) if slot else None
            if text != (overrides if name in overrides else held).get(name):
                self.is_saved = False
            if (text == held.get(name)) if text else (name not in held):
                overrides.pop(name, None)
            else:
                self.is_saved &= name in overrides
                overrides[name] = text
        rest = {name: getattr(fleet, name) for name in JOURNALLED}
        self.is_saved &= all(value is self._rest.get(name) for name, value in rest.items())
        self._rest = rest

    def save(self) -> None:
        if self.is_saved:
            return
        rest = self._rest
        overrides = {name: text for each in self._overrides.values() for name, text in each.items()}
        plain: dict[str, Any] = {name: dict(rest[name]) for name in _MAPS}
        plain |= {name: sorted(rest[name]) for name in _SETS}
        head = _Head(
            format=FORMAT,
            cluster=self._cluster,
            removed=[name for name, text in overrides.items() if text is None],
            departed=list(rest["departed"].values()),
            promises=dict(rest["reservations"]),
            deletions=rest["deletions"],
            **plain,
        )
        self._write(HEAD, _dump(_HEAD_FORMAT, head, overrides.values()))
        self.is_saved = True

    def compact(self) -> bool:
        """Write one shard if the head has grown large, and say whether it had.

        Only while `is_saved`: the head then overrides whatever this changes.
        """
        if self._is_head_small():
            return False
        shard = max(self._overrides, key=lambda name: len(self._overrides[name]))
        held, overrides = self._shards[shard], self._overrides[shard]
        slots = {name: text for name, text in (held | overrides).items() if text}
        held |= dict.fromkeys(overrides)
        self._write_shard(shard, slots.values())
        self._shards[shard], self._overrides[shard] = {**slots}, {}
        # After the last one, the head is written again without them.
        self.is_saved = not self._is_head_small()
        return True

    def _is_head_small(self) -> bool:
        return sum(map(len, self._overrides.values())) <= _COMPACT_ABOVE

    def repair(self, found: Mapping[str, bytes], before: Mapping[str, int | None]) -> list[str]:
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
                self.is_saved = False
            else:
                self._write_shard(name, self._shards[name].values())
        return wrong

    def _write_shard(self, name: str, slots: Iterable[bytes | None]) -> None:
        shard = _Shard(format=FORMAT, cluster=self._cluster)
        self._write(name, _dump(_SHARD_FORMAT, shard, slots))

    def _write(self, name: str, document: bytes) -> None:
        self.written[name] = None
        self.store.write(name, document)
        self.written[name] = zlib.crc32(document)

    def _parse(self, adapter: TypeAdapter[_DocumentT], name: str, document: bytes) -> _DocumentT:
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
        if parsed.cluster != self._cluster:
            raise JournalError(f"{where} belongs to cluster {parsed.cluster}, not {self._cluster}")
        return replace(parsed, slots=parsed.slots + parsed.adopted)


def _dump(
    adapter: TypeAdapter[_DocumentT], document: _DocumentT, slots: Iterable[bytes | None]
) -> bytes:
    """Slots come serialised, so that each is worked on once for each change to it."""
    rest = adapter.dump_json(document, exclude_defaults=True).removesuffix(b"}")
    texts = list(filter(None, slots))
    ours = b",".join(text for text in texts if not isinstance(text, _AdoptedSlot))
    adopted = b",".join(text for text in texts if isinstance(text, _AdoptedSlot))
    return b'%s,"slots":[%s],"adopted":[%s]}' % (rest, ours, adopted)


def _dump_slot(slot: Slot) -> bytes:
    # A machine's stored record says no more than its slot's does.
    text = _SLOT_FORMAT.dump_json(slot, exclude_defaults=True, exclude={"machine": {"record"}})
    return _AdoptedSlot(text) if slot.record.adopted else text


def _restored(slot: Slot, now: float) -> Slot:
    # The clock may have been ahead before this start.
    slot = replace(slot, launched_at=min(slot.launched_at, now))
    if slot.machine:
        slot = replace(slot, machine=replace(slot.machine, record=records.encode(slot.record)))
    if slot.launch and slot.launch.placement and not slot.launch.returned:
        # The call may have gone out just before we died.
        slot = replace(slot, launched_at=now)
    return slot.with_launch(restored=True) if slot.machine is None else slot


def _shard_of(name: str) -> str:
    return f"{zlib.crc32(name.encode()) % _SHARDS:02}"
