"""What has lately happened to each machine, for `hotnode describe`. A restart forgets it."""

from collections.abc import Callable
from typing import NamedTuple

from cloudprovider.fleet.changes import Change
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.status import state_of

_MOST_ENTRIES = 20
_LONGEST_ENTRY = 300


class Entry(NamedTuple):
    at: float
    text: str


class History:
    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._entries: dict[str, list[Entry]] = {}

    def of(self, name: str) -> list[Entry]:
        return list(self._entries.get(name, ()))

    def has(self, name: str, text: str) -> bool:
        return any(entry.text == text[:_LONGEST_ENTRY] for entry in self.of(name))

    def note(self, name: str, text: str) -> None:
        entries = self._entries.setdefault(name, [])
        entries.append(Entry(self._now(), text[:_LONGEST_ENTRY]))
        del entries[:-_MOST_ENTRIES]

    def follow(self, change: Change) -> None:
        for name in change.names:
            phase = change.after.slots.phase_of(name)
            if phase is Phase.ABSENT:
                self._entries.pop(name, None)
            elif phase is not change.before.slots.phase_of(name):
                self.note(name, state_of(change.after, change.after.slots[name]))
