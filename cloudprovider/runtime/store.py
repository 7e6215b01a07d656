"""The live state: one frozen Fleet, swapped under a lock and kept in the journal."""

import itertools
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar

from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.journal import Journal, JournalError

_JOURNAL_WAIT = 3

caller_deadline: ContextVar[float | None] = ContextVar("caller_deadline", default=None)
"""When, by `time.monotonic`, the request that this thread serves must be done or refused."""


class StateStore:
    """Readers take `fleet` with no lock. Changes are pure functions, applied one at a time."""

    def __init__(self, fleet: Fleet, journal: Journal) -> None:
        self.fleet = fleet
        self.journal = journal
        self.on_change: Callable[[], None] = lambda: None
        self._lock = threading.Lock()
        self._journal_lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1, "journal")
        self._saved: Fleet | None = None
        self._ticks = itertools.count(1)

    def notify(self) -> None:
        self.on_change()

    def tick(self) -> int:
        return next(self._ticks)

    def update(self, change: Callable[[Fleet], Fleet]) -> tuple[Fleet, Fleet]:
        """Apply what we could find out again after a crash. Returns the fleet before and after."""
        with self._lock:
            before = self.fleet
            after = self.fleet = change(before)
        if after is not before:
            self.on_change()
        return before, after

    def update_slot(self, name: str, change: Callable[[Slot], Slot]) -> Slot | None:
        """Returns the slot if it exists and `change` gave a new one."""

        def apply(fleet: Fleet) -> Fleet:
            old = fleet.slots.get(name)
            return fleet.with_slots([new]) if old and (new := change(old)) is not old else fleet

        before, after = self.update(apply)
        return None if after is before else after.slots[name]

    def set_problem(self, name: str, owner: Owner, problem: str) -> bool:
        """An empty one clears it. Returns whether this is news."""
        return bool(self.update_slot(name, lambda slot: slot.with_problem(owner, problem)))

    def commit(self, change: Callable[[Fleet], Fleet]) -> None:
        """Apply an intent. Nothing acts on it before it is in the journal, or if that fails.

        It ends by `caller_deadline`. A write that lands later is taken back by `reconcile`.
        """
        deadline = caller_deadline.get()
        writes: list[Future[None]] = []

        def write_first(fleet: Fleet) -> Fleet:
            changed = change(fleet)
            if changed is fleet:
                return fleet
            if deadline is None:
                self._save(changed)
                return changed
            if time.monotonic() < deadline:
                writes.append(self._writer.submit(self._save, changed))
            if not wait(writes, deadline - time.monotonic()).done:
                raise JournalError("the journal did not take the write in time")
            writes[0].result()
            return changed

        patience = _JOURNAL_WAIT if deadline is None else max(deadline - time.monotonic(), 0)
        if not self._journal_lock.acquire(timeout=min(patience, _JOURNAL_WAIT)):
            raise JournalError("the journal is not taking writes")
        try:
            self.update(write_first)
        finally:
            if writes:
                writes[0].add_done_callback(self._after_writing)
            else:
                self._journal_lock.release()

    def _after_writing(self, _: Future[None]) -> None:
        self._journal_lock.release()
        self.notify()

    def commit_slots(self, decide: Callable[[Fleet], Iterable[Slot]]) -> list[Slot]:
        slots: list[Slot] = []

        def change(fleet: Fleet) -> Fleet:
            slots.extend(decide(fleet))
            return fleet.with_slots(slots)

        self.commit(change)
        return slots

    def reconcile(self) -> bool:
        """Bring the journal up to date, which also takes back a commit that half failed."""
        while True:
            with self._journal_lock:
                fleet = self.fleet
                if fleet is not self._saved:
                    self._save(fleet)
                if not self.journal.compact(fleet):
                    return False

    def repair_journal(self) -> list[str]:
        """Returns the documents that had changed. Reading them holds up no commit."""
        with self._journal_lock:
            written = dict(self.journal.written)
        found = self.journal.store.read_all()
        with self._journal_lock:
            if repaired := self.journal.repair(found, written, self.fleet.cluster):
                self._save(self.fleet)
            return repaired

    def _save(self, fleet: Fleet) -> None:
        self._saved = None
        self.journal.save(fleet)
        self._saved = fleet
