"""Drives a backend as the core does, and cleans up afterwards."""

import secrets
import time
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any, Self, TypeVar

import pytest

from cloudprovider.sdk import (
    AddressRange,
    Backend,
    GroupSpec,
    Launch,
    Machine,
    MachineRef,
    MachineState,
    TryAgainError,
)

T = TypeVar("T")
AnyBackend = Backend[Any, Any]


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A backend under test. A rule that needs a field left at None is skipped, and says so."""

    backend: Callable[[str], AnyBackend]
    """Makes a backend for the named cluster. All that it makes must reach the same hosts."""
    group: GroupSpec[Any]
    """A group that works. Give it `resize` to test the protocols that resize."""
    oversized_group: GroupSpec[Any] | None = None
    """A valid group for which no host has room."""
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
    """For `Reboot`: stops a machine without asking the backend."""
    timeout: float = 120
    """Seconds to wait for any one condition."""


class Lab(ExitStack):
    """One test's cluster."""

    def __init__(self, subject: Subject) -> None:
        super().__init__()
        self.subject = subject
        self.cluster = f"kit-{secrets.token_hex(4)}"
        self._launches = 0

    def __enter__(self) -> Self:
        self.backend = self.connect()
        return self

    def connect(self, cluster: str | None = None) -> AnyBackend:
        """Make a backend that remembers nothing, as after a restart."""
        return self.enter_context(closing(self.subject.backend(cluster or self.cluster)))

    def need(self, value: T | None, what: str) -> T:
        if value is None:
            pytest.skip(f"the subject has no {what}")
        return value

    def launch(self, group: GroupSpec[Any] | None = None) -> Launch[Any]:
        """Prepare a launch. Whatever comes of it is deleted when the test ends."""
        group = group or self.subject.group
        name, shape = f"kit-{secrets.token_hex(4)}", self.backend.describe(group)
        launch = Launch(
            name=name,
            provider_id=f"hotnode://{self.cluster}/{name}",
            group=group,
            placement=min(shape.placements, key=lambda each: each.rank),
            record={"group": group.name, "step": "new", "note": ""},
            user_data="#cloud-config\n{}\n",
            addresses=tuple(_nth(each, self._launches) for each in shape.address_ranges),
        )
        self._launches += 1
        self.callback(self.remove, MachineRef(name, launch.placement.host))
        return launch

    def running(self, launch: Launch[Any] | None = None) -> Machine:
        """Make a machine, and return it once it is listed as running."""
        request = launch or self.launch()
        self.persist(lambda: self.backend.create(request))
        return self.wait_for(request.name, "be listed as running", state=MachineState.RUNNING)

    def listed(self, name: str, backend: AnyBackend | None = None) -> list[Machine]:
        """The machines of this name that exist, on any host."""
        backend = backend or self.backend
        return [
            machine
            for host in backend.hosts()
            for machine in backend.list_machines(host).machines
            if machine.name == name and machine.state is not MachineState.TERMINATED
        ]

    def wait_for(
        self, name: str, what: str, backend: AnyBackend | None = None, **fields: object
    ) -> Machine:
        """Return the named machine once a listing shows it with these values."""

        def matching() -> list[Machine]:
            return [
                machine
                for machine in self.listed(name, backend)
                if all(getattr(machine, key) == value for key, value in fields.items())
            ]

        return self.until(matching, f"{name} to {what}")[0]

    def remove(self, machine: MachineRef, backend: AnyBackend | None = None) -> None:
        """Delete until a listing agrees."""

        def gone() -> bool:
            (backend or self.backend).delete(machine)
            return not self.listed(machine.name, backend)

        self.until(gone, f"{machine.name} to be deleted")

    def persist(self, call: Callable[[], T]) -> T:
        """Repeat `call` for as long as it raises TryAgainError."""
        return self.until(lambda: [call()], "a call to stop raising TryAgainError")[0]

    def until(self, condition: Callable[[], T], what: str) -> T:
        deadline = time.monotonic() + self.subject.timeout
        while True:
            cause = None
            try:
                if result := condition():
                    return result
            except TryAgainError as error:
                cause = error
            if time.monotonic() >= deadline:
                raise AssertionError(f"waited {self.subject.timeout} s for {what}") from cause
            time.sleep(0.1)


def _nth(addresses: AddressRange, index: int) -> str:
    address = ip_address(addresses.first) + index
    assert int(address) <= int(ip_address(addresses.last)), "give the group two addresses or more"
    return str(address)


def reference(machine: Machine) -> MachineRef:
    return MachineRef(machine.name, machine.host, machine.provider_id)
