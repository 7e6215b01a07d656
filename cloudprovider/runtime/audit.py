"""Writes the journal again if it has been deleted or rolled back, as by a restore of etcd."""

import structlog

from cloudprovider.runtime.context import Context

log = structlog.get_logger()

_EVERY = 30


class JournalAudit:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._due = context.now() + _EVERY

    def reconcile(self) -> bool:
        if self._context.now() >= self._due:
            if repaired := self._context.state.repair_journal():
                log.warning("the journal was not as written, and is again", documents=repaired)
            self._due = self._context.now() + _EVERY
        return False
