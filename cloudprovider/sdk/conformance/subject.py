"""What a backend's author tells the kit."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cloudprovider.sdk import Backend, GroupSpec, Machine

AnyBackend = Backend[Any, Any]


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A backend under test. A rule that needs a field left at None is skipped, and says so."""

    backend: Callable[[str], AnyBackend]
    """Makes a new backend for the named cluster. All that it makes must reach the same hosts."""
    group: GroupSpec[Any]
    """A group that works. Give it `resize` to test the protocols that resize."""
    oversized_group: GroupSpec[Any] | None = None
    """A valid group for which no host has room. With it, a resize also asks for too much memory."""
    misconfigured_group: GroupSpec[Any] | None = None
    """A group that only its hosts can tell is wrong, such as one with a missing image."""
    silence: Callable[[str], AbstractContextManager[object]] | None = None
    """Keeps the named host from answering, for the length of a `with` block."""
    resources: Callable[[], Collection[object]] | None = None
    """Names all that exists on the hosts (machines, disks, leases), without asking the backend."""
    images: tuple[Path, Path] | None = None
    """Two different small images, for `ImageStore`. The kit cannot remove the one it uploads."""
    handmade: Callable[[str], AbstractContextManager[str]] | None = None
    """For `Adoption`: makes a running machine as an owner would, for the named cluster to adopt.

    The `with` block gets the name that its owner knows it by, and removes it at the end. For
    `Headroom` it must obey a request to shut down, and lack the room that `group` asks for.
    """
    more_hosts: Any = None
    """For `LiveHosts`: the backend's settings, with one more host that `group` can use."""
    power_off: Callable[[Machine], object] | None = None
    """Stops a machine without asking the backend."""
    user_data: Callable[[Machine], str] | None = None
    """Returns the user-data that a machine's guest would read, without asking the backend.

    Without it the kit can tell only whether `create` has looked at the user-data.
    """
    warn: Callable[[Machine], object] | None = None
    """For `Notices`: has the platform announce that it will take a machine away."""
    crowd: int | None = None
    """Lets one rule run this many machines on one host: more than a page of its listing holds."""
    timeout: float = 120
    """Seconds to wait for any one condition."""
