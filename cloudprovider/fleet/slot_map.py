"""The slots by name: frozen, indexed, and changed at the cost of the change alone."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, ValuesView
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, cast

from immutables import Map

from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.slots import HostKey, Slot

_NO_NAMES: Map[str, None] = Map()


class Trait(Enum):
    """What a slot can have in more than one phase."""

    MISSING = auto()
    RESIZE = auto()
    RESIZED = auto()
    BALLOON = auto()
    MIGRATING = auto()
    UNHEALTHY = auto()
    STANDBY = auto()


@dataclass(frozen=True, slots=True, eq=False)
class SlotMap(Mapping[str, Slot]):
    """It has no order."""

    _by_name: Map[str, Slot] = field(default_factory=Map)
    _names_by_id: Map[str, str] = field(default_factory=Map)
    _index: Map[Hashable, Map[str, None]] = field(default_factory=Map)
    _roster: object = field(default_factory=object)
    changed: tuple[str, ...] = ()
    """The names that were set or removed since `settled`, in that order."""

    def __getitem__(self, name: str) -> Slot:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    # Mapping's own versions of these three are several times slower.
    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def get(self, name: str, default: Any = None) -> Slot | None:  # type: ignore[override]
        return self._by_name.get(name, default)

    def values(self) -> ValuesView[Slot]:
        return cast(ValuesView[Slot], self._by_name.values())

    def with_id(self, provider_id: str) -> Slot | None:
        """A slot's own id resolves for life, also after a backend has given it another."""
        return self.get(self._names_by_id.get(provider_id, ""))

    def of_node(self, node: Node) -> Slot | None:
        return next(filter(None, map(self.with_id, sorted(node.identities))), None)

    def in_group(self, group: str) -> list[Slot]:
        """With those of its sibling."""
        return self._under(("group", group))

    def on_host(self, host: HostKey) -> list[Slot]:
        return self._under(("host", host))

    def in_phase(self, phase: Phase) -> list[Slot]:
        return self._under(phase)

    def having(self, trait: Trait) -> list[Slot]:
        return self._under(trait)

    def count(self, phase: Phase) -> int:
        return len(self._index.get(phase, _NO_NAMES))

    def phase_of(self, name: str) -> Phase:
        return slot.phase if (slot := self.get(name)) else Phase.ABSENT

    def has_same_members(self, earlier: "SlotMap") -> bool:
        """Whether no slot has been added, removed or taken off standby since."""
        return self._roster is earlier._roster

    def updated(self, changes: Mapping[str, Slot | None]) -> "SlotMap":
        """None removes a slot."""
        by_name, by_id, index, roster = self._by_name, self._names_by_id, self._index, self._roster
        for name, new in changes.items():
            if (old := by_name.get(name)) is new:
                continue
            by_name = by_name.set(name, new) if new else by_name.delete(name)
            if not (old and new and old.record.standby is new.record.standby):
                roster = object()
            was, now = _ids(old), _ids(new)
            for provider_id in was - now:
                by_id = by_id.delete(provider_id) if by_id.get(provider_id) == name else by_id
            by_id = by_id.update(dict.fromkeys(now - was, name))
            index = _reindexed(index, name, _keys(old), _keys(new))
        return SlotMap(by_name, by_id, index, roster, (*self.changed, *changes))

    def settled(self) -> "SlotMap":
        return replace(self, changed=()) if self.changed else self

    def _under(self, key: Hashable) -> list[Slot]:
        return [self._by_name[name] for name in self._index.get(key, _NO_NAMES)]


def slot_map(slots: Iterable[Slot]) -> SlotMap:
    return SlotMap().updated({slot.name: slot for slot in slots}).settled()


def _ids(slot: Slot | None) -> set[str]:
    return slot.node_identities if slot else set()


def _keys(slot: Slot | None) -> set[Hashable]:
    if slot is None:
        return set()
    record = slot.record
    traits = (
        (Trait.MISSING, slot.missing_since),
        (Trait.RESIZE, record.resize),
        (Trait.RESIZED, record.resized),
        (Trait.BALLOON, slot.mode.has_balloon),
        (Trait.MIGRATING, slot.is_migrating),
        (Trait.UNHEALTHY, slot.health.problem),
        (Trait.STANDBY, record.standby),
    )
    had = (trait for trait, holds in traits if holds)
    return {("group", record.group), ("host", slot.host_key), slot.phase, *had}


def _reindexed(
    index: Map[Hashable, Map[str, None]], name: str, was: set[Hashable], now: set[Hashable]
) -> Map[Hashable, Map[str, None]]:
    for key in was - now:
        index = index.set(key, index[key].delete(name))
    for key in now - was:
        index = index.set(key, index.get(key, _NO_NAMES).set(name, None))
    return index
