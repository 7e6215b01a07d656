"""The loops that keep the journal up to date."""

import structlog

from cloudprovider.fleet.changes import Change
from cloudprovider.journal import JOURNALLED
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller

log = structlog.get_logger()

_AUDIT_EVERY = 30


class JournalWriter(Controller):
    pause = 0.2

    def __init__(self, context: Context) -> None:
        self._state = context.state

    def is_woken_by(self, change: Change) -> bool:
        return bool(change.names) or not change.fields.isdisjoint(JOURNALLED)

    def reconcile(self) -> None:
        self._state.flush()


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
