"""One step from a fleet to the next, and what it touches."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TypeVar

from cloudprovider.fleet.phases import Phase, may_become
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import ALL, DELETIONS, Fleet, group_scope

_Key = TypeVar("_Key")
_FIELDS = tuple(each.name for each in fields(Fleet) if each.name != "slots")


@dataclass(frozen=True)
class Change:
    before: Fleet
    after: Fleet

    def __bool__(self) -> bool:
        return self.after is not self.before

    @cached_property
    def names(self) -> list[str]:
        """Of the slots that were added, changed or removed."""
        return list(dict.fromkeys(self.after.slots.changed))

    @cached_property
    def fields(self) -> set[str]:
        """The fleet's other fields that have changed."""
        before, after = vars(self.before), vars(self.after)
        return {name for name in _FIELDS if after[name] is not before[name]}

    @property
    def slots(self) -> list[Slot]:
        """Those added or changed, as they now are."""
        return [slot for name in self.names if (slot := self.after.slots.get(name))]

    def applies_to(self, fleet: Fleet) -> bool:
        """Whether all that it touches is still as it was found."""
        same_slots = all(fleet.slots.get(n) is self.before.slots.get(n) for n in self.names)
        return same_slots and self.fields.isdisjoint(Change(self.before, fleet).fields)

    def applied_to(self, fleet: Fleet) -> Fleet:
        if fleet is self.before:
            return self.after
        slots = fleet.slots.updated({name: self.after.slots.get(name) for name in self.names})
        return replace(fleet, slots=slots, **{f: getattr(self.after, f) for f in self.fields})

    def affected(self) -> list[str]:
        """`names`, and the slots whose pause, group or host now calls for something else."""
        before, after = self.before, self.after
        scopes = before.pauses ^ after.pauses
        if not scopes.isdisjoint((ALL, DELETIONS)):
            return [*self.names, *after.slots]
        groups = {
            name
            for field in self.fields & {"groups", "descriptions"}
            for name in _differing(getattr(before, field), getattr(after, field))
        }
        groups |= {scope.removeprefix(group_scope("")) for scope in scopes}
        others = [slot for group in sorted(groups) for slot in after.slots.in_group(group)]
        for key in _differing(before.hosts, after.hosts) if "hosts" in self.fields else ():
            old, new = before.hosts.get(key), after.hosts.get(key)
            if not (old and new and (old.error, old.ignored) == (new.error, new.ignored)):
                others += after.slots.on_host(key)
        for key in sorted((before.cordons ^ after.cordons) | (before.drains ^ after.drains)):
            others += after.slots.on_host(key)
        return [*self.names, *(slot.name for slot in others)]

    def illegal_transitions(self) -> Iterator[tuple[str, Phase, Phase]]:
        for name in self.names:
            old, new = self.before.slots.phase_of(name), self.after.slots.phase_of(name)
            if not may_become(old, new):
                yield name, old, new


def _differing(old: Mapping[_Key, object], new: Mapping[_Key, object]) -> list[_Key]:
    changed = [key for key, value in new.items() if old.get(key) is not value]
    is_whole = len(old) == len(new) and all(key in old for key in changed)
    return changed if is_whole else changed + [key for key in old if key not in new]
