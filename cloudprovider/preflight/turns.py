"""One run of trials at a time. Whatever a run finds in its turn, a dead one has left."""

import fcntl
import os
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

from cloudprovider import app
from cloudprovider.config import Config
from cloudprovider.kube import Api, KubeError
from cloudprovider.kube.lease import Lease, identity
from cloudprovider.preflight.reports import TrialError
from cloudprovider.preflight.trial_config import trial_cluster


@dataclass(frozen=True)
class Turn:
    cluster: str
    """The name under which this run, and no other that lives, has machines."""
    check: Callable[[], None] = lambda: None
    """Returns only while the turn lasts."""


@contextmanager
def turn(
    config: Config, interrupted: threading.Event, on_wait: Callable[[str], None]
) -> Iterator[Turn]:
    """Waits for another run to end, or for the lease of a dead one to."""
    api, cluster = app.connect(config), config.root.cluster
    take = partial(_by_lease, api) if api else _by_file
    with take(cluster, interrupted, on_wait) as ours:
        yield ours


@contextmanager
def _by_lease(
    api: Api, cluster: str, interrupted: threading.Event, on_wait: Callable[[str], None]
) -> Iterator[Turn]:
    name = trial_cluster(cluster)
    lease = Lease(api, name, identity(f"process {os.getpid()}"), _stop_dead)
    try:
        if not lease.acquire(interrupted, on_wait):
            raise KeyboardInterrupt
    except KubeError as error:
        raise TrialError(
            f"a Lease keeps runs of --launch apart, so grant get, create and update: {error}"
        ) from error
    try:
        yield Turn(name, lease.check)
    finally:
        lease.discard()


@contextmanager
def _by_file(
    cluster: str, interrupted: threading.Event, on_wait: Callable[[str], None]
) -> Iterator[Turn]:
    """Runs that cannot share the lock do not share a name, and so never see each other's work."""
    path = Path(tempfile.gettempdir(), f"hotnode-{os.getuid()}-{cluster}-trial.lock")
    with path.open("a") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                on_wait("this machine")
                if interrupted.wait(0.2):
                    raise KeyboardInterrupt from None
        yield Turn(trial_cluster(cluster, f"{socket.gethostname()} {path}"))


def _stop_dead() -> NoReturn:
    """Another run may have begun, and it would lose its machines to our clearing up."""
    try:
        print(
            "\nerror: this run could not renew its Lease; run it again to clear what it has left",
            file=sys.stderr,
        )
    finally:
        os._exit(1)
