"""The backend contract: policy lives in the core, mechanics in a backend."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar, runtime_checkable

from cloudprovider.sdk.settings import Settings
from cloudprovider.sdk.values import (
    Adoptee,
    Finding,
    GroupSpec,
    Launch,
    Listing,
    Machine,
    MachineRef,
    MachineSettingsT,
    MachineType,
    Notice,
    Record,
    Shape,
    Size,
    SleepMode,
)

SettingsT = TypeVar("SettingsT", bound=Settings)


class Backend(ABC, Generic[SettingsT, MachineSettingsT]):
    """Makes and removes machines on one or more hosts (or zones).

    Methods are called from many threads, but never two changes to one machine at once. They may
    block, provided that a call about one host never waits for another host. They do not retry:
    they raise a `BackendError`, and the core decides. They see and touch only what carries the
    mark of `cluster`.
    """

    settings_model: ClassVar[type[Settings]]
    """The model of `backends.NAME` in the config, less the keys that the core reads."""
    machine_model: ClassVar[type[Settings]]
    """The model of `groups.NAME.machine`."""
    has_numa: ClassVar[bool] = False
    """Whether it honours `GroupSpec.numa_cells`, and reports `Machine.cells`."""
    inventory_interval: ClassVar[float] = 5
    """Seconds between listings of a quiet host, unless the config gives `inventoryInterval`."""

    def __init__(self, cluster: str, settings: SettingsT) -> None:
        """Must not contact a host: the provider starts while hosts are down."""
        self.cluster = cluster
        self.settings = settings

    @classmethod
    def validate_group(cls, group: GroupSpec[MachineSettingsT]) -> None:
        """Raise ValueError, with the fix, for a group that can never work. Does no I/O."""
        if group.size is None:
            raise ValueError("this backend needs cpu and memory")

    @abstractmethod
    def hosts(self) -> Sequence[str]:
        """Name the hosts or zones: the parts that can fail separately. Names are stable."""

    @abstractmethod
    def describe(self, group: GroupSpec[MachineSettingsT]) -> Shape:
        """Say what a new machine of this group would be."""

    @abstractmethod
    def list_machines(self, host: str) -> Listing:
        """List all of the cluster's machines on `host`, or raise.

        The core takes a machine that is left out for gone, and deletes its Node. Never answer in
        part.
        """

    @abstractmethod
    def create(self, launch: Launch[MachineSettingsT]) -> Machine:
        """Make and start the machine, or finish and return the one that has this name.

        Start it last: once a listing shows it starting or running, the core stops calling.
        """

    @abstractmethod
    def delete(self, machine: MachineRef) -> None:
        """Remove the machine and whatever was made for it. Succeeds if nothing is left.

        It can be repeated long after, when the platform has given the machine's ID to another.
        """

    @abstractmethod
    def save_record(self, machine: Machine, record: Record) -> None:
        """Store `record` on the machine, all at once, so that listings return it."""

    @abstractmethod
    def check(self, groups: Sequence[GroupSpec[MachineSettingsT]]) -> Sequence[Finding]:
        """Look for what would keep these groups from working, in bounded time. Changes nothing.

        Whatever it finds is returned and not raised, a silent host included.
        """

    def close(self) -> None:
        """Release connections. Machines keep running."""


@runtime_checkable
class LiveResize(Protocol):
    """For `resize.mode: hotplug`. Such a backend reports `Machine.limits`."""

    def resize(self, machine: Machine, size: Size) -> None:
        """Give the machine this absolute size, without a restart and across its next one.

        Returns once the hypervisor has accepted. Raises NoCapacityError if the host lacks the
        room, and RefusedError outside the machine's limits. Within them, it shrinks too.
        """


@runtime_checkable
class Ballooning(Protocol):
    """For `resize.mode: balloon`, where the host can take back what a guest is not to use.

    The machine boots with `Shape.boot_size`, ballooned to `Shape.size`. `Machine.size` and the
    host's room follow the balloon, and `Machine.limits` is reported. Without this protocol the
    mode still works: the backend is asked for a machine of the largest size, and told no more.
    """

    def balloon(self, machine: Machine, size: Size) -> None:
        """Let the machine use this absolute size. Otherwise as `LiveResize.resize`."""


@runtime_checkable
class MemoryGauge(Protocol):
    """Lets a shrink allow for pods that use more memory than they request."""

    def spare_memory(self, machine: Machine) -> int | None:
        """Return the bytes that the guest could give up now, or None if it does not say."""


@runtime_checkable
class RestartResize(Protocol):
    """For `resize.mode: restart`. Each step can be repeated."""

    def types_for(self, machine: Machine, names: Sequence[str]) -> Sequence[MachineType]:
        """Return those of the named types that the machine could restart as. Changes nothing.

        Raises RefusedError, with the reason, if it cannot be retyped or none of them suits it.
        """

    def stop(self, machine: Machine) -> None:
        """Return once the machine is stopped."""

    def retype(self, machine: Machine, type_name: str) -> None:
        """Change the type of a stopped machine."""

    def start(self, machine: Machine) -> None:
        """Return once the machine runs. Raises NoCapacityError if it stays stopped for room."""


@runtime_checkable
class Adoption(Protocol):
    """For `hotnode adopt`. An adopted machine is listed and resized like any other.

    `delete` must refuse it. Its group may have only defaults in `machine`, and no `size`.
    """

    def find_adoptee(self, host: str, name: str, group: GroupSpec[Any]) -> Adoptee | None:
        """Return the machine that its owner knows by this name or ID. Changes nothing.

        It may be one that this cluster has adopted. Raises RefusedError, with the reason, if it
        cannot be adopted or the name fits several.
        """

    def adopt(self, machine: Machine, record: Record) -> None:
        """Give it the cluster's mark and the record, both at once, and change nothing else."""

    def release(self, machine: Machine) -> None:
        """Take the mark and the record off, and nothing else. Succeeds if they are gone."""


@runtime_checkable
class Headroom(Protocol):
    """For `hotnode adopt --restart`, which makes room for hot-plug. Each call can be repeated."""

    def shut_down(self, machine: Machine) -> None:
        """Ask the guest to, and return once it is off. Never force it: raise TryAgainError."""

    def boot(self, machine: Machine, group: GroupSpec[Any] | None) -> None:
        """Start it if it is off, with room to grow as far as `group` allows, or else as it is.

        If it does not start with that room, put its definition back and raise RefusedError.
        """


@runtime_checkable
class Reboot(Protocol):
    """For `repair.restartFirst`."""

    def reboot(self, machine: Machine) -> None:
        """Restart it even if its guest has hung, or start it if it is stopped. It keeps its size.

        Returns once that has begun.
        """


@runtime_checkable
class Migration(Protocol):
    """Lets `hotnode host drain` move a running machine. Each call can be repeated."""

    def migrate(self, machine: Machine, target: str) -> None:
        """Return once it runs on `target`, with its name, provider ID, record and addresses.

        After RefusedError, which says why it cannot work, or NoCapacityError, it runs where it did.
        An adopted machine may move only if its disks need no copying.
        """

    def clear_after_migration(self, machine: Machine, host: str) -> None:
        """Remove from `host` what a migration, whole or failed, has left of the machine.

        It is on `machine.host`. Check that, and remove a disk only with proof that it is a copy.
        Raises RefusedError if it is gone.
        """


@runtime_checkable
class Sleep(Protocol):
    """For `standby`. Each call can be repeated. Refuse a mode in `validate_group`."""

    def sleep(self, machine: Machine, mode: SleepMode) -> None:
        """Return once it is asleep, or on its way there. Listings then show it as stopped.

        It must stay so through a restart of its host. Raises NoCapacityError, and leaves it
        running, if there is no space to save it in.
        """

    def wake(self, machine: Machine) -> None:
        """Resume it, or boot it if its state is lost. Returns once that has begun.

        The guest must come to have the right time, and the addresses that it had. Raises
        NoCapacityError, and leaves it asleep, if its host has no room for it.
        """


@runtime_checkable
class Notices(Protocol):
    """For warnings from the infrastructure, such as of a spot interruption."""

    def receive_notices(self) -> Sequence[Notice]:
        """Return those about the cluster's machines. It may wait for some, for up to 30 s."""

    def acknowledge(self, notice: Notice) -> None:
        """The core has dealt with it. Until this call, deliver it again."""


@runtime_checkable
class LiveHosts(Protocol):
    """Lets the backend's `hosts` key change with no restart."""

    def set_hosts(self, settings: Any) -> None:
        """Go on with these settings, which differ in that key alone. Must not contact a host."""


@runtime_checkable
class Ping(Protocol):
    """For hosts whose listing can be held up by other work. Keeps a busy host from being silent."""

    def ping(self, host: str) -> None:
        """Return as soon as the host answers, whatever else it is doing, or raise."""


@runtime_checkable
class Pricing(Protocol):
    """Prices for groups that have none in the config."""

    def hourly_price(self, group: GroupSpec[Any]) -> float | None: ...


@runtime_checkable
class Console(Protocol):
    """Lets `hotnode status` show why a machine never joined."""

    def console_tail(self, machine: Machine) -> str:
        """Return the end of the serial console's output. The core removes secrets from it."""


@runtime_checkable
class ImageStore(Protocol):
    """For `hotnode image push`."""

    def push_image(self, host: str, name: str, file: Path, sent: Callable[[int], None]) -> bool:
        """Upload a base image, calling `sent` with the length of each piece.

        Returns False if the host has this very image already. Raises RefusedError if the name
        holds anything else: machines may be running on it.
        """
