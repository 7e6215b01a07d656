"""The only place that wires things together."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import structlog

from cloudprovider import clock
from cloudprovider.config import Config, ConfigError
from cloudprovider.fleet.changes import Change
from cloudprovider.fleet.k8s.names import random_suffix
from cloudprovider.fleet.state import Fleet
from cloudprovider.growth.grower import Grower
from cloudprovider.growth.reservation_keeper import ReservationKeeper
from cloudprovider.growth.shrinker import Shrinker
from cloudprovider.journal import (
    Journal,
    Store,
)
from cloudprovider.kube import Api, Cluster, Tokens
from cloudprovider.lifecycle.delete import Deleter
from cloudprovider.lifecycle.departures import Cleaner
from cloudprovider.lifecycle.drain import Drainer
from cloudprovider.lifecycle.inventory import Inventory
from cloudprovider.lifecycle.join_tokens import JoinTokens
from cloudprovider.lifecycle.launch import Launcher
from cloudprovider.lifecycle.record_sync import RecordSync
from cloudprovider.lifecycle.registration import Registration
from cloudprovider.lifecycle.release import Releaser
from cloudprovider.numa.publisher import TopologyPublisher
from cloudprovider.requests.admin import AdminRequests
from cloudprovider.requests.autoscaler import AutoscalerRequests
from cloudprovider.resize.balloon_keeper import BalloonKeeper
from cloudprovider.resize.node_marker import NodeMarker
from cloudprovider.resize.resizer import Resizer
from cloudprovider.resize.siblings import Siblings
from cloudprovider.rpc.admin import AdminService
from cloudprovider.rpc.externalgrpc import CloudProviderService
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.dispatcher import Dispatcher
from cloudprovider.runtime.history import History
from cloudprovider.runtime.jobs import Jobs
from cloudprovider.runtime.journaling import JournalAudit, JournalWriter
from cloudprovider.runtime.limits import Limits
from cloudprovider.runtime.loops import Controller, Loop, Runtime
from cloudprovider.runtime.metrics import Metrics
from cloudprovider.runtime.refreshes import Refreshes
from cloudprovider.runtime.store import StateStore
from cloudprovider.sdk import Backend, BackendError, LiveHosts, Settings
from cloudprovider.standby.pool_keeper import PoolKeeper
from cloudprovider.standby.schedules import ScheduleKeeper, in_force
from cloudprovider.standby.sleeper import Sleeper
from cloudprovider.standby.stuck_pods import wake_for_pods
from cloudprovider.standby.waker import Waker
from cloudprovider.upkeep.disruptor import Disruptor
from cloudprovider.upkeep.health_watcher import HealthWatcher
from cloudprovider.upkeep.migrator import Migrator
from cloudprovider.upkeep.notices import NoticeReader
from cloudprovider.upkeep.replacer import Replacer
from cloudprovider.upkeep.restarter import Restarter
from cloudprovider.upkeep.successors import Successors

log = structlog.get_logger()

_FIRST_INVENTORY = 3
# A large cluster's pods take far longer to list, and the autoscaler's calls can do without them.
_FIRST_PODS = 0.2


class Provider:
    """The controllers over one live state. Nothing runs until `start`."""

    def __init__(
        self,
        config: Config,
        backends: Mapping[str, Backend[Any, Any]],
        store: Store,
        runtime: Runtime,
        api: Api | None = None,
        tokens: Tokens | None = None,
        new_suffix: Callable[[], str] = random_suffix,
    ) -> None:
        cluster, journal, limits = config.root.cluster, Journal(store), Limits()
        kube = Cluster(api, cluster) if api else None
        fleet = Fleet(cluster=cluster, groups=config.groups, tracks_nodes=kube is not None)
        state = StateStore(journal.load(fleet, runtime.now()), journal)
        self._dispatcher = Dispatcher(state)
        self.context = context = Context(
            state=state,
            backends=backends,
            jobs=Jobs(state, runtime, limits, on_end=self._dispatcher.slots_changed),
            refreshes=Refreshes(runtime),
            runtime=runtime,
            limits=limits,
            history=History(runtime.now),
            metrics=Metrics(state, kube, runtime.stalls),
            kube=kube,
        )
        self.admin_requests = AdminRequests(context, new_suffix)
        self.admin = AdminService(context, self.admin_requests)
        self._backend_settings: Mapping[str, Settings] = {}
        self.configure(config)
        self.autoscaler = AutoscalerRequests(context, new_suffix)
        self.service = CloudProviderService(self.autoscaler)
        self.inventory = Inventory(context)
        joins = JoinTokens(context, tokens or Tokens(api, cluster)) if api else None
        controllers: list[Controller] = [
            self.inventory,
            Launcher(context, joins),
            Deleter(context),
            Releaser(context),
            RecordSync(context),
            Resizer(context),
            Siblings(context),
            Cleaner(context),
            HealthWatcher(context),
            NoticeReader(context),
            Disruptor(context, new_suffix),
            Successors(context),
            Replacer(context, new_suffix),
            Migrator(context),
            ScheduleKeeper(context),
            JournalAudit(context),
            JournalWriter(context),
        ]
        if kube and joins:
            controllers += [
                joins,
                Registration(context, kube),
                NodeMarker(context, kube),
                Drainer(context),
                Restarter(context),
                BalloonKeeper(context, kube),
                Grower(context, kube, partial(wake_for_pods, context, kube)),
                ReservationKeeper(context, kube),
                Shrinker(context, kube),
                PoolKeeper(context, kube, new_suffix),
                Sleeper(context, kube),
                Waker(context, kube, new_suffix),
                TopologyPublisher(context, kube),
            ]
        self.loops = {type(each): Loop(each, state, runtime) for each in controllers}
        self._connect_loops()

    def _connect_loops(self) -> None:
        state, kube, dispatcher = self.context.state, self.context.kube, self._dispatcher
        dispatcher.loops = list(self.loops.values())
        state.on_change = self._announce
        state.on_unsaved = self.loops[JournalWriter].queue.wake
        if kube:
            kube.nodes.on_change = dispatcher.node_changed
            kube.pods.on_change = lambda _: self.loops[Grower].queue.wake()
            kube.balloons.informer.on_change = partial(dispatcher.balloon_changed, kube)

    def _announce(self, change: Change) -> None:
        self.context.history.follow(change)
        self._dispatcher.fleet_changed(change)

    def configure(self, config: Config) -> None:
        """Put into force all that can change without a restart."""
        root, limits, before = config.root, self.context.limits, self.context.fleet
        basics = {name: backend.basics for name, backend in config.backends.items()}
        limits.parallelism = {name: each.parallelism for name, each in basics.items()}
        limits.inventory_interval = {name: each.inventory_interval for name, each in basics.items()}
        limits.deletions = root.deletion_limit
        self.admin.clients = root.admin.clients if root.admin else None
        # New groups make the inventory ask every backend for its hosts again.
        is_same = not self._set_hosts(config) and config.groups == before.groups
        groups = before.groups if is_same else dict(config.groups)
        scheduled = in_force(groups, clock.to_wall(self.context.now()))
        self.context.state.update(
            lambda fleet: replace(
                fleet.with_groups(groups),
                scheduled=scheduled,
                rates=root.prices,
                growth=root.growth,
                config_error="",
            )
        )
        if groups is not before.groups or before.config_error:
            log.info("the new config is in force")

    def _set_hosts(self, config: Config) -> bool:
        """Returns whether any have changed."""
        before, self._backend_settings = (
            self._backend_settings,
            {name: choice.settings for name, choice in config.backends.items()},
        )
        changed = [name for name, old in before.items() if old != self._backend_settings[name]]
        for name in changed:
            if isinstance(backend := self.context.backends[name], LiveHosts):
                backend.set_hosts(self._backend_settings[name])
        return bool(changed)

    def reject_config(self, why: str) -> None:
        if why != self.context.fleet.config_error:
            log.error("the last good config stays in force", error=why)
            self.context.state.update(lambda fleet: replace(fleet, config_error=why))

    def start(self, stopping: threading.Event) -> None:
        """Start the loops, and give the hosts and the API server a moment to answer."""
        context = self.context
        if context.kube:
            context.kube.start()
        for loop in self.loops.values():
            context.runtime.spawn(loop.name, partial(loop.run, stopping))
        _wait_until(self._knows_machines_and_nodes, _FIRST_INVENTORY, stopping)
        _wait_until(lambda: not context.kube or context.kube.is_current, _FIRST_PODS, stopping)

    def _knows_machines_and_nodes(self) -> bool:
        kube = self.context.kube
        return self.inventory.has_heard_from_all and (not kube or kube.nodes.is_current)

    def is_alive(self) -> bool:
        return all(loop.is_alive for loop in self.loops.values())


def _wait_until(done: Callable[[], bool], seconds: float, stopping: threading.Event) -> None:
    deadline = time.monotonic() + seconds
    while not (done() or stopping.is_set()) and time.monotonic() < deadline:
        stopping.wait(0.02)


def open_backends(config: Config) -> dict[str, Backend[Any, Any]]:
    backends = {}
    for name, choice in config.backends.items():
        try:
            backends[name] = choice.implementation(config.root.cluster, choice.settings)
        except BackendError as error:
            raise ConfigError(f"backend {name}: {error}") from error
    return backends


def connect(config: Config) -> Api | None:
    kubernetes = config.root.kubernetes
    return Api(kubernetes.kubeconfig, kubernetes.namespace) if kubernetes else None
