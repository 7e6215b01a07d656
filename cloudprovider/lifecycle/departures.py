"""Deletes the Nodes of machines that are gone, which the autoscaler never does."""

from dataclasses import replace
from functools import partial

import structlog

from cloudprovider.fleet.changes import Change
from cloudprovider.fleet.slots import Departed
from cloudprovider.fleet.state import Fleet
from cloudprovider.kube import Cluster, KubeError
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller

log = structlog.get_logger()

_REMEMBER_MACHINES = 60 * 60
_REMEMBER_FAILURES = 24 * 60 * 60
_MOST_FAILURES = 50
_MOST_WITH_MACHINE = 5000
_MOST_WITHOUT_MACHINE = 500


class Cleaner(Controller):
    """Remembers a machine for a while, because its Node may register after the deletion."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def is_woken_by(self, change: Change) -> bool:
        return not change.fields.isdisjoint(("departed", "pauses"))

    def reconcile(self) -> None:
        kube, fleet = self._context.kube, self._context.fleet
        if kube and not kube.nodes.is_current:
            return
        if kube:
            _delete_nodes(kube, fleet)
        if changes := _trimming(fleet, self._context.now()):
            self._context.state.update(partial(_trimmed, changes))


def _delete_nodes(kube: Cluster, fleet: Fleet) -> None:
    refusals = []
    for gone in fleet.departed.values():
        for node in kube.nodes.grouped(gone.provider_id) if fleet.may_delete(gone.group) else ():
            if not node.terminating and not fleet.slots.with_id(gone.provider_id):
                try:
                    kube.delete_node(node)
                    log.info("deleted its Node", machine=gone.name, node=node.name)
                except KubeError as error:
                    refusals.append(error)
    if refusals:
        raise refusals[0]


def _trimming(fleet: Fleet, now: float) -> dict[str, Departed | None]:
    """The entries to cut down or, with None, to drop. The journal has room for only so many."""
    newest_first = sorted(fleet.departed.values(), key=lambda gone: -gone.at)
    failures = [g for g in newest_first if g.failure and now < g.at + _REMEMBER_FAILURES]
    recent = [gone for gone in newest_first if now < gone.at + _REMEMBER_MACHINES]
    briefly = (
        [gone for gone in recent if gone.had_machine][:_MOST_WITH_MACHINE]
        + [gone for gone in recent if not gone.had_machine][:_MOST_WITHOUT_MACHINE]
        # Their Nodes are still to be deleted.
        + [gone for gone in newest_first if gone.had_machine and not fleet.may_delete(gone.group)]
    )
    kept = {gone.name: replace(gone, failure=None) if gone.failure else gone for gone in briefly}
    kept |= {gone.name: gone for gone in failures[:_MOST_FAILURES]}
    return {name: kept.get(name) for name, g in fleet.departed.items() if kept.get(name) is not g}


def _trimmed(changes: dict[str, Departed | None], fleet: Fleet) -> Fleet:
    kept = ((name, changes.get(name, gone)) for name, gone in fleet.departed.items())
    return replace(fleet, departed={name: gone for name, gone in kept if gone})
