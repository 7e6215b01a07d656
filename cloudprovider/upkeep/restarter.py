"""For `repair.restartFirst`. The machine then has `repair.after` once more, to recover."""

from dataclasses import replace
from functools import partial
from typing import cast

from cloudprovider.fleet.disruptions import Stage
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller
from cloudprovider.sdk import BackendError, Reboot


class Restarter(Controller):
    def __init__(self, context: Context) -> None:
        self._context = context

    def wants(self, slot: Slot) -> bool:
        return bool(slot.disruption and slot.disruption.stage is Stage.RESTART and slot.is_kept)

    def sync(self, slot: Slot) -> float | None:
        if not self._is_due(slot):
            return None
        return self._context.jobs.submit(slot, Owner.RESTART, self._restart)

    def _is_due(self, slot: Slot) -> bool:
        """By the Node itself, because after a restart of ours the slot's health is old."""
        context, node = self._context, self._context.node_of(slot)
        is_down = context.kube and context.kube.nodes.is_current and not (node and node.ready)
        return bool(is_down and self.wants(slot) and context.fleet.may_delete(slot.record.group))

    def _restart(self, slot: Slot) -> None:
        assert slot.machine
        context = self._context
        reboot = partial(cast(Reboot, context.backends[slot.backend]).reboot, slot.machine)
        try:
            context.call_with_retries(slot, "reboot", reboot, self._is_due)
        except BackendError as error:
            context.report(slot, "RestartFailed", f"it did not restart: {error}", warning=True)
        context.state.update_slot(slot.name, self._restarted)

    def _restarted(self, slot: Slot) -> Slot:
        now, was = self._context.now(), slot.health
        health = replace(was, since=was.since and now, restarted_at=now)
        return replace(
            slot, health=health, disruption=None if self.wants(slot) else slot.disruption
        )
