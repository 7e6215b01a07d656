"""The loops that keep the journal up to date."""

import structlog

from cloudprovider.fleet.changes import Change
from cloudprovider.journal import JOURNALLED
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller

log = structlog.get_logger()

_AUDIT_EVERY = 30
# A write costs more in a larger fleet, so what could be found out again gathers for longer.
_SLOTS_FOR_A_SECOND = 1000


class JournalWriter(Controller):
    pause = 0.2

    def __init__(self, context: Context) -> None:
        self._context = context
        self._due, self._commits = 0.0, 0

    def is_woken_by(self, change: Change) -> bool:
        return bool(change.names) or not change.fields.isdisjoint(JOURNALLED)

    def reconcile(self) -> float | None:
        """At once after a commit, which may need taking back, or have made the head large."""
        context, commits = self._context, self._context.state.commits
        if commits == self._commits and context.now() < self._due:
            return self._due - context.now()
        context.state.flush()
        self._commits = commits
        self._due = context.now() + len(context.fleet.slots) / _SLOTS_FOR_A_SECOND
        return None


class JournalAudit(Controller):
    """Writes the journal again if it has been deleted or rolled back, as by a restore of etcd."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._due = context.now() + _AUDIT_EVERY

    def reconcile(self) -> None:
        if self._context.now() >= self._due:
            if repaired := self._context.state.repair_journal():
                log.warning("the journal was not as written, and is again", documents=repaired)
            self._due = self._context.now() + _AUDIT_EVERY
