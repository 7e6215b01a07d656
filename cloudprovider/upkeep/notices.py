"""Reads each backend's notices, in a thread of its own because that call waits."""

from dataclasses import replace
from functools import partial

from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.journal import JournalError
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller
from cloudprovider.sdk import BackendError, Notice, NoticeKind, Notices

_ASK_EVERY = 1.0
_AFTER_ERROR = 5.0


class NoticeReader(Controller):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._sources = {n: b for n, b in context.backends.items() if isinstance(b, Notices)}
        self._due_at = dict.fromkeys(self._sources, 0.0)
        """For the backends that are not being read."""

    def reconcile(self) -> float | None:
        for name in [name for name, at in self._due_at.copy().items() if at <= self._context.now()]:
            del self._due_at[name]
            self._context.runtime.spawn(f"notices {name}", partial(self._read, name))
        return _ASK_EVERY if self._sources else None

    def _read(self, name: str) -> None:
        context, source, failure = self._context, self._sources[name], None
        try:
            # A burst must not wait for the next pass: a spot warning gives two minutes.
            while taken := [
                notice
                for notice in context.call_once(name, "notices", source.receive_notices)
                if self._take(notice)
            ]:
                for notice in taken:
                    context.call_once(name, "acknowledge", partial(source.acknowledge, notice))
        except (BackendError, JournalError) as error:
            failure = error
        finally:
            context.runtime.stalls.note(f"reading the notices of backend {name}", failure)
            self._due_at[name] = context.now() + (_AFTER_ERROR if failure else 0)

    def _take(self, notice: Notice) -> bool:
        """Returns False for a machine that a listing may yet show, so that it comes again."""
        context, fleet = self._context, self._context.fleet
        if (slot := fleet.slots.with_id(notice.provider_id)) is None:
            return any(gone.provider_id == notice.provider_id for gone in fleet.departed.values())
        if notice.kind is NoticeKind.INTERRUPTION:
            if context.state.commit_slots(partial(_interrupted, slot.name)):
                context.report(slot, "InterruptionWarning", notice.message, warning=True)
        elif not context.history.has(slot.name, notice.message):
            context.report(slot, "Advice", notice.message)
        return True


def _interrupted(name: str, fleet: Fleet) -> list[Slot]:
    slot = fleet.slots.get(name)
    return [replace(slot, interrupted=True)] if slot and not slot.interrupted else []
