"""Keeps each ballooned node's balloon at the size that the machine's record calls for."""

from collections.abc import Mapping

from cloudprovider.fleet import balloons
from cloudprovider.fleet.changes import Change
from cloudprovider.fleet.k8s.resources import Amounts
from cloudprovider.fleet.placement import new_record
from cloudprovider.fleet.slot_map import Trait
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.kube import Cluster, KubeError
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import RETRY, Controller

# Puts back a DaemonSet that someone has changed or deleted.
_DEPLOY_EVERY = 60


class BalloonKeeper(Controller):
    def __init__(self, context: Context, kube: Cluster) -> None:
        self._context, self._kube = context, kube
        self._deployed: tuple[Mapping[str, tuple[str, Amounts]], set[str]] | None = None
        self._deploy_at = 0.0

    def wants(self, slot: Slot) -> bool:
        return slot.mode.has_balloon

    def sync(self, slot: Slot) -> float | None:
        context = self._context
        balloon, wanted = context.balloon_of(slot), balloons.wanted_requests(slot.record)
        if not (balloon and balloon.asked != wanted and slot.is_kept):
            context.clear_problem(slot, Owner.BALLOON)
            return None
        with context.despite_refusal(slot, Owner.BALLOON):
            self._kube.balloons.resize(balloon, wanted)
        return RETRY

    def is_woken_by(self, change: Change) -> bool:
        return not change.fields.isdisjoint(("groups", "descriptions"))

    def reconcile(self) -> None:
        fleet = self._context.fleet
        in_use = {slot.record.group for slot in fleet.slots.having(Trait.BALLOON)}
        in_use |= {name for name, group in fleet.groups.items() if group.settings.balloons}
        if in_use:
            self._kube.balloons.informer.start()
        self._deploy(_daemon_sets(fleet), in_use)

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
