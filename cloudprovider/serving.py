"""The life of the server process: wait for the lease, open the journal, serve, and stop."""

import gc
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import structlog

from cloudprovider.app import Provider, connect, open_backends
from cloudprovider.config import Config, Watcher
from cloudprovider.journal import ConfigMapStore, DirectoryStore, JournalError, MemoryStore, Store
from cloudprovider.kube import Api, KubeError
from cloudprovider.kube.lease import Lease, identity
from cloudprovider.rpc import tls
from cloudprovider.rpc.http import Probes
from cloudprovider.rpc.server import Server
from cloudprovider.runtime.leader_label import POD_VARIABLE, LeaderLabel
from cloudprovider.runtime.loops import Loop, Runtime
from cloudprovider.sdk import Backend

T = TypeVar("T")
log = structlog.get_logger()

# New objects. At Python's 700, reading a large list from the API is mostly garbage collection.
_COLLECT_AFTER = 100_000
# A write gives up the GIL dozens of times, and beside a busy loop waits so long to get it back.
_SWITCH_THREADS_AFTER = 0.0005
_TIME_TO_CLOSE = 2
_LOST_LEASE = "lost the lease"
_TAKEN_OVER = "a provider that started later has taken over; to run two, set leaderElection"


def serve(config: Config, file: Path | None, stopping: threading.Event) -> None:
    """Run until `stopping` is set. Machines are left as they are."""
    gc.set_threshold(_COLLECT_AFTER)
    sys.setswitchinterval(_SWITCH_THREADS_AFTER)
    root, probes = config.root, Probes()
    credentials = tls.server_credentials(*root.tls.files) if root.tls else None
    backends, api = open_backends(config), connect(config)
    for warning in api.warnings if api else ():
        log.warning(warning)
    if root.metrics:
        probes.serve(root.metrics.listen)
    lease = _lease(config)
    runtime = Runtime(lease.check) if lease else Runtime()
    label = _leader_label(root.cluster, runtime, stopping)
    if api and lease:
        if not lease.acquire(stopping, on_wait=lambda _: probes.stand_by()):
            return
        api.before_writing = lease.check
    store = _open_store(config, api, stopping)
    load = partial(Provider, config, backends, store, runtime, api)
    if (provider := _once_the_api_answers(load, stopping)) is None:
        return
    metrics = provider.context.metrics
    server = Server(root.listen, credentials, provider.service, provider.admin, metrics.calls)
    watcher = Watcher(file, config, provider.configure, provider.reject_config) if file else None
    if watcher and probes.stood_by:
        _catch_up(watcher, stopping)
    provider.start(stopping)
    # What exists now mostly stays, and collections that walk it would hold up the RPCs.
    gc.freeze()
    server.start()
    for controller in filter(None, (watcher, label)):
        loop = Loop(controller, provider.context.state, runtime)
        runtime.spawn(loop.name, partial(loop.run, stopping))
    probes.registry, probes.is_alive, probes.ready = metrics.registry, provider.is_alive, True
    log.info("serving", address=root.listen, cluster=root.cluster, journal=str(store))

    stopping.wait()
    probes.ready = probes.stood_by = False
    server.stop()
    try:
        provider.context.state.flush()
    except JournalError as error:
        log.warning("the last changes will be found again at the next start", error=str(error))
    if lease:
        lease.release()
    _close(backends.values())
    log.info("stopped")


def _lease(config: Config) -> Lease | None:
    root = config.root
    # A connection of its own, which no other call can crowd or be mistaken for.
    if root.elects_leader and (api := connect(config)):
        return Lease(api, root.cluster, identity(root.listen), partial(_stop_dead, _LOST_LEASE))
    return None


def _leader_label(cluster: str, runtime: Runtime, stopping: threading.Event) -> LeaderLabel | None:
    """Takes the label off our pod, so one that lacks the right stops before it is ever Ready."""
    if not (pod := os.environ.get(POD_VARIABLE)):
        return None
    # The pod's own cluster and namespace, which need not be those of the config.
    api = Api(kubeconfig=None)
    label = LeaderLabel(api, pod, cluster)
    _once_the_api_answers(label.remove, stopping)
    api.before_writing = runtime.check_lease
    return label


def _catch_up(watcher: Watcher, stopping: threading.Event) -> None:
    """A standby read its config long ago, and must not launch or replace by that."""
    while (pause := watcher.reconcile()) and not stopping.wait(pause):
        pass


def _close(backends: Iterable[Backend[Any, Any]]) -> None:
    """One that waits for a hung host must not hold up the exit."""
    threads = [threading.Thread(target=backend.close, daemon=True) for backend in backends]
    deadline = time.monotonic() + _TIME_TO_CLOSE
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))


def _stop_dead(why: str) -> NoReturn:
    """Calls under way must not go on beside another provider's. It is as safe as a crash."""
    log.error(why)
    os._exit(1)


def _open_store(config: Config, api: Api | None, stopping: threading.Event) -> Store:
    directory = config.root.state_dir
    if api is None and directory:
        return DirectoryStore(directory)
    if api is None:
        log.warning(
            "no kubernetes and no stateDir: a restart forgets unfinished launches and deletes"
        )
        return MemoryStore()
    store = ConfigMapStore(api, config.root.cluster, partial(_stop_dead, _TAKEN_OVER))
    headless = _once_the_api_answers(store.has_head, stopping) is False
    if headless and directory and directory.exists():
        DirectoryStore(directory).move_to(store)
    return store


def _once_the_api_answers(read: Callable[[], T], stopping: threading.Event) -> T | None:
    """None if told to stop. With no journal we could launch twice, or forget a silent host."""
    while not stopping.is_set():
        try:
            return read()
        except KubeError as error:
            if error.status in (401, 403):
                raise
            log.warning("waiting for the Kubernetes API", error=str(error))
            stopping.wait(2)
    return None
