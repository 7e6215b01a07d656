"""The only place that wires things together."""

import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import structlog

from cloudprovider.config import Config, ConfigError
from cloudprovider.controllers.autoscaler import Autoscaler
from cloudprovider.controllers.balloons import BalloonKeeper
from cloudprovider.controllers.context import Context
from cloudprovider.controllers.delete import Deleter, Drainer
from cloudprovider.controllers.growth import Grower, PromiseKeeper
from cloudprovider.controllers.inventory import Inventory
from cloudprovider.controllers.jobs import Jobs
from cloudprovider.controllers.joins import Joins
from cloudprovider.controllers.launch import Launcher
from cloudprovider.controllers.live import LiveState
from cloudprovider.controllers.nodes import Cleaner, NodeMarker
from cloudprovider.controllers.operator import Operator
from cloudprovider.controllers.records import RecordKeeper
from cloudprovider.controllers.refreshes import Refreshes
from cloudprovider.controllers.resize import Resizer
from cloudprovider.controllers.runtime import Controller, Loop, Runtime
from cloudprovider.controllers.shrink import Shrinker
from cloudprovider.controllers.siblings import Siblings
from cloudprovider.controllers.tokens import JoinTokens
from cloudprovider.fleet.names import random_suffix
from cloudprovider.fleet.state import Fleet
from cloudprovider.journal import (
    ConfigMapStore,
    DirectoryStore,
    Journal,
    JournalError,
    MemoryStore,
    Store,
)
from cloudprovider.kube import Api, Cluster, KubeError, Tokens
from cloudprovider.rpc import tls
from cloudprovider.rpc.admin import AdminService
from cloudprovider.rpc.externalgrpc import CloudProviderService
from cloudprovider.rpc.server import Server
from cloudprovider.sdk import Backend, BackendError

log = structlog.get_logger()

_FIRST_INVENTORY = 3


class Provider:
    """The controllers over one live state. Nothing runs until `start`."""

    def __init__(
        self,
        config: Config,
        backends: Mapping[str, Backend[Any, Any]],
        store: Store,
        runtime: Runtime,
        api: Api | None = None,
        new_suffix: Callable[[], str] = random_suffix,
    ) -> None:
        root, basics = config.root, {name: b.basics for name, b in config.backends.items()}
        kube, journal = Cluster(api, root.cluster) if api else None, Journal(store)
        fleet = Fleet(
            cluster=root.cluster, groups=config.groups, rates=root.prices, tracks_nodes=bool(kube)
        )
        state = LiveState(journal.load(fleet, runtime.now()), journal)
        self.context = context = Context(
            state=state,
            backends=backends,
            jobs=Jobs(state, runtime, {name: b.parallelism for name, b in basics.items()}),
            refreshes=Refreshes(runtime),
            runtime=runtime,
            kube=kube,
        )
        self.autoscaler, self.operator = (
            Autoscaler(context, new_suffix),
            Operator(context, new_suffix),
        )
        self.inventory = Inventory(context, {n: b.inventory_interval for n, b in basics.items()})
        tokens = JoinTokens(context, Tokens(api, root.cluster)) if api else None
        self.controllers: list[Controller] = [
            self.inventory,
            Launcher(context, tokens),
            Deleter(context),
            RecordKeeper(context),
            Resizer(context),
            Siblings(context),
            Cleaner(context),
            state,
        ]
        if kube and tokens:
            self.controllers += [
                tokens,
                Joins(context, kube),
                NodeMarker(context, kube),
                Drainer(context),
                BalloonKeeper(context, kube),
                Grower(context, kube),
                PromiseKeeper(context, kube),
                Shrinker(context, kube),
            ]

    def start(self, stopping: threading.Event) -> None:
        """Start the loops, and give the hosts and the API server a moment to answer."""
        context = self.context
        loops = [Loop(c, pause=0.2 if c is context.state else 0.02) for c in self.controllers]

        def wake_all() -> None:
            for loop in loops:
                loop.wake()

        context.state.on_change = wake_all
        if context.kube:
            (growth,) = (loop for loop in loops if loop.name == Grower.__name__)
            context.kube.start(on_node=wake_all, on_pod=growth.wake)
        for loop in loops:
            context.runtime.spawn(loop.name, partial(loop.run, stopping))
        deadline = time.monotonic() + _FIRST_INVENTORY
        while time.monotonic() < deadline and not stopping.wait(0.02):
            if self.inventory.has_heard_from_all and (not context.kube or context.kube.is_current):
                break


def serve(config: Config, stopping: threading.Event) -> None:
    """Run until `stopping` is set. Machines are left as they are."""
    root = config.root
    credentials = tls.server_credentials(*root.tls.files) if root.tls else None
    backends, api = open_backends(config), connect(config)
    if (store := _open_store(config, api, stopping)) is None:
        return
    provider = Provider(config, backends, store, Runtime(), api)
    admin = AdminService(provider.context, provider.operator)
    server = Server(root.listen, credentials, CloudProviderService(provider.autoscaler), admin)
    provider.start(stopping)
    server.start()
    log.info("serving", address=root.listen, cluster=root.cluster, journal=str(store))
    stopping.wait()
    server.stop()
    try:
        provider.context.state.reconcile()
    except JournalError as error:
        log.warning("the last changes will be found again at the next start", error=str(error))
    log.info("stopped")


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


def _open_store(config: Config, api: Api | None, stopping: threading.Event) -> Store | None:
    directory = config.root.state_dir
    if api is None and directory:
        return DirectoryStore(directory)
    if api is None:
        log.warning(
            "no kubernetes and no stateDir: a restart forgets unfinished launches and deletes"
        )
        return MemoryStore()
    store = ConfigMapStore(api, config.root.cluster)
    # Without the journal we could launch twice, or forget a silent host's machines.
    while not stopping.is_set():
        try:
            if not store.has_head() and directory and directory.exists():
                DirectoryStore(directory).move_to(store)
            return store
        except KubeError as error:
            if error.status in (401, 403):
                raise
            log.warning("waiting for the Kubernetes API, which has the journal", error=str(error))
            stopping.wait(2)
    return None
