"""Drives a backend as the core does, and cleans up afterwards."""

import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from ipaddress import ip_address
from typing import Any, Self, TypeVar, cast

import pytest

from cloudprovider.sdk import (
    AddressRange,
    BackendError,
    GroupSpec,
    Launch,
    Listing,
    Machine,
    MachineRef,
    MachineState,
    Placement,
    Record,
    TryAgainError,
)
from cloudprovider.sdk.conformance import credentials
from cloudprovider.sdk.conformance.subject import AnyBackend, Subject
from cloudprovider.sdk.conformance.verdicts import core_would

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.5


def with_protocol(protocol: Callable[..., T], backend: AnyBackend) -> T:
    """The backend as that protocol. A rule is skipped for one that does not have it."""
    # Not `type[T]`, for which mypy accepts no protocol.
    assert isinstance(protocol, type)
    if not isinstance(backend, protocol):
        pytest.skip(f"the backend has no {protocol.__name__}")
    return cast(T, backend)


class Lab(ExitStack):
    """One test's cluster."""

    def __init__(self, subject: Subject) -> None:
        super().__init__()
        self.subject = subject
        self.cluster = f"kit-{secrets.token_hex(4)}"
        self._token = secrets.token_hex(8)
        self._launches = 0

    def __enter__(self) -> Self:
        self.backend = self.connect()
        return self

    def connect(self, cluster: str | None = None) -> AnyBackend:
        """Make a backend that remembers nothing, as after a restart."""
        return self.enter_context(closing(self.subject.backend(cluster or self.cluster)))

    def stranger(self) -> AnyBackend:
        """Make a backend for another cluster on the same hosts."""
        return self.connect(f"{self.cluster}-2")

    def need(self, value: T | None, what: str) -> T:
        if value is None:
            pytest.skip(f"the subject has no {what}")
        return value

    def placements(self, group: GroupSpec[Any] | None = None) -> list[Placement]:
        """Those that the core would use, in the order in which it would try them."""
        group = group or self.subject.group
        offered = self.persist(partial(self.backend.describe, group)).placements
        allowed = (each for each in offered if each.host in (group.hosts or [each.host]))
        return sorted(allowed, key=lambda each: each.rank)

    def launch(
        self,
        group: GroupSpec[Any] | None = None,
        placement: Placement | None = None,
        backend: AnyBackend | None = None,
    ) -> Launch[Any]:
        """Prepare a launch. Whatever comes of it is deleted when the test ends."""
        group, backend = group or self.subject.group, backend or self.backend
        name, shape = f"kit-{secrets.token_hex(4)}", self.persist(partial(backend.describe, group))
        launch = Launch(
            name=name,
            provider_id=f"hotnode://{backend.cluster}/{name}",
            group=group,
            placement=placement or self.placements(group)[0],
            record={"group": group.name, "step": "new", "note": ""},
            user_data=f"#cloud-config\n# {self._token} {name}\n{{}}\n",
            addresses=tuple(_nth(each, self._launches) for each in shape.address_ranges),
        )
        self._launches += 1
        self.callback(self._clean_up, MachineRef(name, launch.placement.host), backend)
        return launch

    @core_would("fail the launch, or wait for a machine that never shows as running")
    def running(
        self, launch: Launch[Any] | None = None, backend: AnyBackend | None = None
    ) -> Machine:
        """Make a machine, and return it once it is listed as running."""
        launch = launch or self.launch(backend=backend)
        self.persist(partial((backend or self.backend).create, launch))
        return self.wait_for(launch.name, "run", backend, state=MachineState.RUNNING)

    def listing(self, host: str, backend: AnyBackend | None = None) -> Listing:
        return self.persist(partial((backend or self.backend).list_machines, host))

    def listed(self, name: str, backend: AnyBackend | None = None) -> list[Machine]:
        """The machines of this name that exist, on any host."""
        return [
            machine
            for host in self.persist((backend or self.backend).hosts)
            for machine in living(self.listing(host, backend))
            if machine.name == name
        ]

    def states(self, name: str) -> list[MachineState]:
        return [machine.state for machine in self.listed(name)]

    def wait_for(
        self, name: str, what: str, backend: AnyBackend | None = None, **fields: object
    ) -> Machine:
        """Return the named machine once a listing shows it with these values."""
        last: list[Machine] = []

        def values(machine: Machine) -> dict[str, object]:
            return {key: getattr(machine, key) for key in fields}

        def matching() -> list[Machine]:
            last[:] = self.listed(name, backend)
            return [machine for machine in last if values(machine) == fields]

        if not (found := self.eventually(matching)):
            assert last, f"waited {self.subject.timeout} s for {name} to {what}: it is not listed"
            assert values(last[0]) == fields, f"waited {self.subject.timeout} s for it to {what}"
        return (found or last)[0]

    def save(self, machine: Machine, record: Record) -> Machine:
        """Return the machine once a restarted backend shows the record."""
        self.persist(partial(self.backend.save_record, machine, record))
        return self.wait_for(machine.name, "show its record", self.connect(), record=record)

    def remove(self, machine: MachineRef, backend: AnyBackend | None = None) -> None:
        """Delete until a listing agrees."""

        def gone() -> bool:
            (backend or self.backend).delete(machine)
            return not self.listed(machine.name, backend)

        self.until(gone, f"{machine.name} to be deleted")

    def resources(self) -> set[object]:
        return set(self.subject.resources()) if self.subject.resources else set()

    def assert_resources_return_to(self, before: set[object]) -> None:
        self.eventually(lambda: self.resources() == before)
        assert self.resources() == before

    def fails(self, expected: type[BackendError], call: Callable[[], object]) -> BackendError:
        """Return the error that `call` must end with."""
        try:
            self._settle(call, expected)
        except BackendError as error:
            self.assert_no_secret(str(error))
            if isinstance(error, expected):
                return error
            problem = f"expected {expected.__name__}, and got {type(error).__name__}: {error}"
            raise AssertionError(problem) from error
        raise AssertionError(f"expected {expected.__name__}, and the call succeeded")

    def attempt(self, call: Callable[[], object], allowed: type[Exception] = BackendError) -> None:
        """Make a call that may work, or may end with this error."""
        try:
            self._settle(call, allowed)
        except allowed as error:
            self.assert_no_secret(str(error))

    @core_would("put the secret in logs, Events and `hotnode status`, unless it knows its form")
    def assert_no_secret(self, message: str) -> None:
        held = dict.fromkeys(credentials.held_by(self.backend), "a credential of the backend")
        for secret, what in {**held, self._token: "the launch's user-data"}.items():
            if any(each in message for each in credentials.spellings(secret)):
                raise AssertionError(f"a message quotes {what}")

    def persist(self, call: Callable[[], T]) -> T:
        """Repeat `call` for as long as it raises TryAgainError."""
        return self.until(lambda: [call()], "a call to stop raising TryAgainError")[0]

    def until(self, condition: Callable[[], T], what: str) -> T:
        deadline, pause = time.monotonic() + self.subject.timeout, _FIRST_PAUSE
        while True:
            cause = None
            try:
                if result := condition():
                    return result
            except TryAgainError as error:
                self.assert_no_secret(str(error))
                cause = error
            if time.monotonic() >= deadline:
                why = f": {cause}" if cause else ""
                raise _WaitError(f"waited {self.subject.timeout} s for {what}{why}") from cause
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def eventually(self, condition: Callable[[], T]) -> T | None:
        """Gives up quietly, for a caller that can better say what is wrong."""
        with suppress(_WaitError):
            return self.until(condition, "")
        return None

    def _settle(self, call: Callable[[], object], outcome: type[Exception]) -> object:
        return call() if issubclass(TryAgainError, outcome) else self.persist(call)

    @core_would("never finish deleting the machine")
    def _clean_up(self, planned: MachineRef, backend: AnyBackend) -> None:
        """It may have migrated, or have been made in the wrong place."""
        for machine in self.listed(planned.name, backend):
            if machine.host != planned.host:
                self.persist(partial(backend.delete, reference(machine)))
        self.remove(planned, backend)


class _WaitError(AssertionError):
    pass


def _nth(addresses: AddressRange, index: int) -> str:
    """Wraps round, since a rule deletes its earlier machines before it makes more."""
    first = ip_address(addresses.first)
    count = int(ip_address(addresses.last)) - int(first) + 1
    assert count > 1 or not index, "give the group two addresses or more"
    return str(first + index % count)


def living(listing: Listing) -> list[Machine]:
    return [each for each in listing.machines if each.state is not MachineState.TERMINATED]


def reference(machine: Machine) -> MachineRef:
    return MachineRef(machine.name, machine.host, machine.provider_id)
