"""Keeps each ballooned node's balloon at the size that the machine's record calls for."""

from collections.abc import Mapping

from cloudprovider.fleet import balloons
from cloudprovider.fleet.k8s.resources import Amounts
from cloudprovider.fleet.placement import new_record
from cloudprovider.fleet.slots import Owner
from cloudprovider.fleet.state import Fleet
from cloudprovider.kube import Cluster, KubeError
from cloudprovider.runtime.context import Context

# Puts back a DaemonSet that someone has changed or deleted.
_DEPLOY_EVERY = 60


class BalloonKeeper:
    def __init__(self, context: Context, kube: Cluster) -> None:
        self._context, self._kube = context, kube
        self._deployed: tuple[Mapping[str, tuple[str, Amounts]], set[str]] | None = None
        self._deploy_at = 0.0

    def reconcile(self) -> bool:
        context, fleet = self._context, self._context.fleet
        slots = [slot for slot in fleet.slots.values() if slot.record.balloon]
        in_use = {slot.record.group for slot in slots}
        in_use |= {name for name, group in fleet.groups.items() if group.settings.balloons}
        if in_use:
            self._kube.balloons.informer.start(context.state.notify)
        for slot in slots:
            balloon, wanted = context.balloon_of(slot), balloons.wanted_requests(slot.record)
            if balloon and balloon.asked != wanted and not slot.deleting:
                with context.despite_refusal(slot, Owner.BALLOON):
                    self._kube.balloons.resize(balloon, wanted)
            else:
                context.clear_problem(slot, Owner.BALLOON)
        self._deploy(_daemon_sets(fleet), in_use)
        return False

    def _deploy(self, wanted: Mapping[str, tuple[str, Amounts]], in_use: set[str]) -> None:
        now = self._context.now()
        if (wanted, in_use) == self._deployed and not (wanted and now > self._deploy_at):
            return
        for group, (image, requests) in wanted.items():
            self._kube.balloons.deploy(group, image, requests)
        try:
            self._kube.balloons.remove_all_but(in_use)
        except KubeError as error:
            # With no balloon group, we need no right to DaemonSets.
            if in_use or error.status != 403:
                raise
        self._deployed, self._deploy_at = (wanted, in_use), now + _DEPLOY_EVERY


def _daemon_sets(fleet: Fleet) -> dict[str, tuple[str, Amounts]]:
    wanted = {}
    for name, group in fleet.groups.items():
        if group.settings.resize and group.settings.balloons and fleet.shape(name):
            new = new_record(fleet, group, 0)
            wanted[name] = group.settings.resize.balloon_image, balloons.wanted_requests(new)
    return wanted
