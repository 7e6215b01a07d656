"""Deletes the Nodes of machines that are gone, which the autoscaler never does."""

from dataclasses import replace

import structlog

from cloudprovider.fleet.slots import Departed
from cloudprovider.fleet.state import Fleet
from cloudprovider.kube import Cluster, KubeError
from cloudprovider.runtime.context import Context

log = structlog.get_logger()

_REMEMBER_MACHINES = 60 * 60
_REMEMBER_FAILURES = 24 * 60 * 60
_MOST_FAILURES = 50
_MOST_WITHOUT_MACHINE = 500


class Cleaner:
    """Remembers a machine for a while, because its Node may register after the deletion."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def reconcile(self) -> bool:
        kube, fleet = self._context.kube, self._context.fleet
        if kube and not kube.nodes.is_current:
            return False
        if kube:
            _delete_nodes(kube, fleet)
        settled = [gone for gone in fleet.departed.values() if fleet.may_delete(gone.group)]
        if old := _too_old(settled, self._context.now()):
            self._context.state.update(lambda fleet: _forgetting(old, fleet))
        return False


def _delete_nodes(kube: Cluster, fleet: Fleet) -> None:
    refusals = []
    for gone in fleet.departed.values():
        for node in kube.nodes.grouped(gone.provider_id) if fleet.may_delete(gone.group) else ():
            if not node.terminating and gone.provider_id not in fleet.by_provider_id:
                try:
                    kube.delete_node(node)
                    log.info("deleted its Node", machine=gone.name, node=node.name)
                except KubeError as error:
                    refusals.append(error)
    if refusals:
        raise refusals[0]


def _too_old(departed: list[Departed], now: float) -> set[str]:
    newest_first = sorted(departed, key=lambda gone: -gone.at)
    failures = [
        gone for gone in newest_first if gone.failure and now < gone.at + _REMEMBER_FAILURES
    ]
    recent = [gone for gone in newest_first if now < gone.at + _REMEMBER_MACHINES]
    kept = (
        failures[:_MOST_FAILURES]
        + [gone for gone in recent if gone.had_machine]
        + [gone for gone in recent if not gone.had_machine][:_MOST_WITHOUT_MACHINE]
    )
    return {gone.name for gone in departed} - {gone.name for gone in kept}


def _forgetting(names: set[str], fleet: Fleet) -> Fleet:
    return replace(
        fleet, departed={n: gone for n, gone in fleet.departed.items() if n not in names}
    )
