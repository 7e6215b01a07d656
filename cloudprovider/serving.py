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
    lease = None
    if api and root.elects_leader:
        # A connection of its own, which no other call can crowd or be mistaken for.
        lease = Lease(
            connect(config) or api,
            root.cluster,
            identity(root.listen),
            partial(_stop_dead, _LOST_LEASE),
        )
        if not lease.acquire(stopping):
            return
        api.before_writing = lease.check
    runtime = Runtime(lease.check) if lease else Runtime()
    store = _open_store(config, api, stopping)
    load = partial(Provider, config, backends, store, runtime, api)
    if (provider := _once_the_api_answers(load, stopping)) is None:
        return
    metrics = provider.context.metrics
    server = Server(root.listen, credentials, provider.service, provider.admin, metrics.calls)
    provider.start(stopping)
    if file:
        watcher = Watcher(file, config, provider.configure, provider.reject_config)
        loop = Loop(watcher, provider.context.state, runtime)
        runtime.spawn("config", partial(loop.run, stopping))
    # What exists now mostly stays, and collections that walk it would hold up the RPCs.
    gc.freeze()
    server.start()
    probes.registry, probes.is_alive, probes.ready = metrics.registry, provider.is_alive, True
    log.info("serving", address=root.listen, cluster=root.cluster, journal=str(store))

    stopping.wait()
    probes.ready = False
    server.stop()
    try:
        provider.context.state.flush()
    except JournalError as error:
        log.warning("the last changes will be found again at the next start", error=str(error))
    if lease:
        lease.release()
    _close(backends.values())
    log.info("stopped")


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
            log.warning("waiting for the Kubernetes API, which has the journal", error=str(error))
            stopping.wait(2)
    return None
