"""The live state: one frozen Fleet, swapped under a lock and kept in the journal."""

import itertools
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from dataclasses import replace

import structlog

from cloudprovider.fleet.changes import Change
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.journal import Journal, JournalError
from cloudprovider.runtime.turns import Turns

log = structlog.get_logger()

_JOURNAL_WAIT = 10
_TOO_LATE = "the journal did not take the write in time"

caller_deadline: ContextVar[float | None] = ContextVar("caller_deadline", default=None)
"""When, by `time.monotonic`, the request that this thread serves must be done or refused."""


class StateStore:
    """Readers take `fleet` with no lock. A change is a pure function, which may be run again.

    A commit decides and writes outside the state's lock. Meanwhile it claims the slots and fields
    that it changes, so that only an update of those has to wait for it.
    """

    def __init__(self, fleet: Fleet, journal: Journal) -> None:
        self.fleet = fleet
        self.journal = journal
        self.commits = 0
        """How many have ended, in whatever way."""
        self.on_change: Callable[[Change], None] = lambda _: None
        self.on_unsaved: Callable[[], None] = lambda: None
        self._lock = threading.Lock()
        self._update_lock = threading.Lock()
        """Updates queue here, so that a commit competes for the state with one of them at most."""
        self._claims_released = threading.Event()
        self._claimed_slots: set[str] = set()
        self._claimed_fields: set[str] = set()
        self._unsaved: set[str] = set()
        """The slots that the journal may have otherwise."""
        self._journal_lock = Turns()
        self._writer = ThreadPoolExecutor(1, "journal")
        self._ticks = itertools.count(1)

    def tick(self) -> int:
        return next(self._ticks)

    def update(self, change: Callable[[Fleet], Fleet]) -> Change:
        """Apply what we could find out again after a crash."""
        while True:
            with self._update_lock, self._lock:
                made, released = Change(self.fleet, change(self.fleet)), self._claims_released
                if not self._is_claimed(made):
                    self._swap(made)
                    break
            released.wait()
        return self._announce(made)

    def update_slot(self, name: str, change: Callable[[Slot], Slot]) -> Slot | None:
        """Returns the slot if it exists and `change` gave a new one."""

        def apply(fleet: Fleet) -> Fleet:
            old = fleet.slots.get(name)
            return fleet.with_slots([new]) if old and (new := change(old)) is not old else fleet

        made = self.update(apply)
        return made.after.slots[name] if made else None

    def set_problem(self, name: str, owner: Owner, problem: str) -> bool:
        """An empty one clears it. Returns whether this is news."""
        return bool(self.update_slot(name, lambda slot: slot.with_problem(owner, problem)))

    def commit(self, change: Callable[[Fleet], Fleet]) -> Change:
        """Apply an intent. Nothing acts on it before it is in the journal, or if that fails.

        It ends by `caller_deadline`. A write that lands later is taken back by `flush`.
        """
        deadline = caller_deadline.get()
        patience = _JOURNAL_WAIT if deadline is None else max(deadline - time.monotonic(), 0)
        if not self._journal_lock.acquire(
            min(patience, _JOURNAL_WAIT), for_request=deadline is not None
        ):
            raise JournalError("the journal is not taking writes")
        writes: list[Future[None]] = []
        try:
            if made := self._decide(change):
                self._write(made, deadline, writes)
                with self._lock:
                    if deadline is not None and time.monotonic() > deadline:
                        raise JournalError(_TOO_LATE)
                    made = Change(self.fleet, made.applied_to(self.fleet))
                    self._swap(made)
        finally:
            self._release_claims()
            if writes:
                writes[0].add_done_callback(lambda _: self._release_journal())
            else:
                self._release_journal()
        return self._announce(made)

    def commit_slots(self, decide: Callable[[Fleet], Iterable[Slot]]) -> list[Slot]:
        return self.commit(lambda fleet: fleet.with_slots(decide(fleet))).slots

    def flush(self) -> None:
        """Bring the journal up to date, which also takes back a commit that half failed."""
        with self._journal_lock.taken():
            self._save_all()
        while True:
            with self._journal_lock.taken():
                if not self.journal.is_saved:
                    self._save_all()
                if not self.journal.compact():
                    return

    def repair_journal(self) -> list[str]:
        """Returns the documents that had changed. Reading them holds up no commit."""
        with self._journal_lock.taken():
            written = dict(self.journal.written)
        found = self.journal.store.read_all()
        with self._journal_lock.taken():
            if repaired := self.journal.repair(found, written):
                self._save_all()
            return repaired

    def _decide(self, change: Callable[[Fleet], Fleet]) -> Change:
        """An update that gets in first costs another round, in which its slot is already ours."""
        while True:
            fleet = self.fleet
            made = Change(fleet, change(fleet))
            with self._lock:
                self._claimed_slots.update(made.names)
                self._claimed_fields.update(made.fields)
                if made.applies_to(self.fleet):
                    return made

    def _write(self, made: Change, deadline: float | None, writes: list[Future[None]]) -> None:
        with self._lock:
            fleet, names = made.applied_to(self.fleet), self._unsaved.union(made.names)
            self._unsaved = set(made.names)
        self.journal.stage(fleet, names)
        if deadline is None:
            return self.journal.save()
        if time.monotonic() < deadline:
            writes.append(self._writer.submit(self.journal.save))
        if not wait(writes, deadline - time.monotonic()).done:
            raise JournalError(_TOO_LATE)
        return writes[0].result()

    def _save_all(self) -> None:
        with self._lock:
            fleet, names, self._unsaved = self.fleet, self._unsaved, set()
        self.journal.stage(fleet, names)
        self.journal.save()

    def _is_claimed(self, made: Change) -> bool:
        slots, fields = self._claimed_slots, self._claimed_fields
        return not (slots.isdisjoint(made.names) and fields.isdisjoint(made.fields))

    def _release_claims(self) -> None:
        with self._lock:
            self._claimed_slots, self._claimed_fields = set(), set()
            self._claims_released.set()
            self._claims_released = threading.Event()

    def _release_journal(self) -> None:
        self.commits += 1
        self._journal_lock.release()
        self.on_unsaved()

    def _swap(self, made: Change) -> None:
        after = made.after
        self.fleet = replace(after, slots=after.slots.settled()) if made.names else after
        self._unsaved.update(made.names)

    def _announce(self, made: Change) -> Change:
        if made:
            for name, old, new in made.illegal_transitions():
                log.error("an unforeseen change of phase", machine=name, old=old, new=new)
            self.on_change(made)
        return made
