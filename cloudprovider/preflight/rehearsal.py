"""A provider of our own, with no journal and no server, that makes the trial machines."""

import threading
import time
from collections.abc import Callable, Collection
from dataclasses import replace

from cloudprovider import app
from cloudprovider.config import Config
from cloudprovider.fleet import addresses, status
from cloudprovider.fleet.k8s.names import random_suffix
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.journal import MemoryStore
from cloudprovider.kube import Tokens
from cloudprovider.preflight.checks import stored_fleet
from cloudprovider.preflight.reports import TrialError
from cloudprovider.preflight.trial_config import TRIAL_TAINT, trial_config
from cloudprovider.preflight.turns import Turn
from cloudprovider.requests import scaling
from cloudprovider.runtime.loops import Runtime

POLL = 0.1
_TIME_TO_DELETE = 10 * 60
_WAIT_FOR_SILENT_HOST = 60


class Rehearsal:
    def __init__(self, config: Config, groups: list[Group], turn: Turn) -> None:
        trial, api = trial_config(config, turn.cluster, groups), app.connect(config)
        if api:
            api.before_writing = turn.check
        # The real cluster's key: the credentials may be allowed to read no other.
        self._tokens = Tokens(api, config.root.cluster) if api else None
        self._joins_by_token = any(group.joins_by_token for group in config.groups.values())
        self._provider = app.Provider(
            trial, app.open_backends(trial), MemoryStore(), Runtime(turn.check), api, self._tokens
        )
        self.context, self.admin_requests = self._provider.context, self._provider.admin_requests
        self._config = config
        self._stopping = threading.Event()

    def start(self) -> None:
        self._provider.start(self._stopping)

    def stop(self) -> None:
        self._stopping.set()
        groups = self.context.fleet.groups.values()
        if self.context.kube and any(group.settings.balloons for group in groups):
            self.context.kube.balloons.remove_all_but(())

    @property
    def has_surveyed(self) -> bool:
        """Whether every host, every group and the cluster have answered, or failed to."""
        kube = self.context.kube
        seen = not kube or kube.is_current or kube.nodes.failure or kube.pods.failure
        return self._provider.inventory.has_heard_from_all and bool(seen)

    def launch(self, group: str, host: str) -> Slot:
        shape = self.context.fleet.shape(group)
        ranges = shape.address_ranges if shape else ()
        theirs = (
            list(addresses.in_use(stored_fleet(self._config), self.context.now())) if ranges else []
        )

        def decide(fleet: Fleet) -> list[Slot]:
            (slot,) = scaling.increase(fleet, group, 1, self.context.now(), random_suffix)
            # A running provider counts from the bottom, and learns of ours at its next listing.
            taken = [*theirs, *addresses.in_use(fleet, self.context.now())]
            book = addresses.AddressBook(taken, from_the_top=True)
            given = tuple(filter(None, map(book.take, ranges)))
            if len(given) < len(ranges):
                raise TrialError(f"{group} has no static address left for a trial machine")
            slot = replace(slot, addresses=given)
            elsewhere = [each for each in shape.placements if each.host != host] if shape else []
            return [slot.with_launch(refused=tuple(elsewhere))]

        return self.context.state.commit_slots(decide)[0]

    def delete(self, names: Collection[str]) -> None:
        """Return once these machines are gone, with their Nodes and their tokens."""
        context = self.context
        slots = context.state.commit_slots(
            lambda f: [replace(f.slots[name], deleting=True) for name in names if name in f.slots]
        )
        self._wait_until_gone(names)
        # By name too, because a Node with the wrong provider ID is no machine's.
        ids = {slot.provider_id for slot in slots}
        self._delete_nodes(lambda node: node.name in names or node.provider_id in ids)
        if self._tokens and self._joins_by_token:
            for name in names:
                self._tokens.revoke(name)

    def clear(self) -> None:
        """Delete every trial machine, and each trial Node that has outlived its machine."""
        fleet = self.context.fleet
        if fleet.slots:
            self.delete(list(fleet.slots))
        ours = (TRIAL_TAINT, fleet.cluster)
        self._delete_nodes(lambda node: ours in [(each.key, each.value) for each in node.taints])

    def _delete_nodes(self, is_ours: Callable[[Node], bool]) -> None:
        """Not from our copy, which may lack a Node that registered just before its machine went."""
        if kube := self.context.kube:
            for node in filter(is_ours, kube.fetch_nodes()):
                kube.delete_node(node)

    def _wait_until_gone(self, names: Collection[str]) -> None:
        began = heard = time.monotonic()
        while slots := [slot for slot in self.context.fleet.slots.values() if slot.name in names]:
            fleet, now = self.context.fleet, time.monotonic()
            if any(fleet.host_of(slot).answering for slot in slots):
                heard = now
            if now > min(began + _TIME_TO_DELETE, heard + _WAIT_FOR_SILENT_HOST):
                slot = slots[0]
                why = fleet.host_of(slot).error or status.last_error(fleet, slot)
                raise TrialError(f"{slot.name} is still on {slot.host}: {why}")
            time.sleep(POLL)
