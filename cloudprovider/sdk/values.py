"""The frozen values that the core and a backend exchange."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Generic, Literal, TypeVar

from cloudprovider.sdk.settings import Settings
from cloudprovider.sdk.units import format_bytes

MachineSettingsT = TypeVar("MachineSettingsT", bound=Settings)

Record = Mapping[str, str]
"""What the core knows of a machine, for the backend to store on it and not to interpret.

At most 16 entries. Keys are up to 32 lower-case letters and dashes; values are up to 255 printable
ASCII characters, and may be empty. A later record has every key of an earlier one.
"""


@dataclass(frozen=True, slots=True)
class Size:
    """vCPUs and bytes of memory. As free room on an overcommitted host, either may be negative."""

    cpu: int
    memory: int

    def __add__(self, other: "Size") -> "Size":
        return Size(self.cpu + other.cpu, self.memory + other.memory)

    def __sub__(self, other: "Size") -> "Size":
        return Size(self.cpu - other.cpu, self.memory - other.memory)

    def __str__(self) -> str:
        return f"{self.cpu} CPU, {format_bytes(self.memory)}"

    def fits_in(self, other: "Size") -> bool:
        return self.cpu <= other.cpu and self.memory <= other.memory

    def at_least(self, other: "Size") -> "Size":
        return Size(max(self.cpu, other.cpu), max(self.memory, other.memory))

    def at_most(self, other: "Size") -> "Size":
        return Size(min(self.cpu, other.cpu), min(self.memory, other.memory))


class ResizeMode(StrEnum):
    HOTPLUG = "hotplug"
    RESTART = "restart"
    BALLOON = "balloon"


@dataclass(frozen=True, slots=True, kw_only=True)
class ResizeSpec:
    """How a group's machines may change size."""

    mode: ResizeMode
    max_cpu: int | None = None
    """For a live resize, None means that the vCPU count never grows. So for `max_memory`."""
    max_memory: int | None = None
    types: tuple[str, ...] = ()
    """In restart mode, the machine types to choose from."""


class SleepMode(StrEnum):
    SAVED = "saved"
    """The machine gives its host's memory back: it is saved to disk, or stopped."""
    PAUSED = "paused"
    """It keeps its memory, and only stops running."""


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupSpec(Generic[MachineSettingsT]):
    """What the config says of a group's machines."""

    name: str
    machine: MachineSettingsT
    """The group's `machine` section, as the backend's `machine_model`."""
    size: Size | None = None
    """None where the config gives no `cpu` and `memory`, and leaves them to `machine`."""
    disk: int | None = None
    resize: ResizeSpec | None = None
    numa_cells: int = 1
    """Above 1 only for a backend with `has_numa`."""
    hosts: tuple[str, ...] = ()
    """The only hosts that the core will use for it. Empty means all."""
    standby: SleepMode | None = None
    """How its standby machines sleep, if it is to have any. Only for a backend with `Sleep`."""


@dataclass(frozen=True, slots=True)
class Placement:
    """One way to launch a machine. The core moves on to another only after NoCapacityError."""

    host: str
    variant: str = ""
    """Tells apart placements on one host, such as a subnet and a market. Opaque to the core."""
    rank: int = 0
    """Lower ranks are tried first. Within a rank the core spreads machines over the hosts."""


@dataclass(frozen=True, slots=True)
class AddressRange:
    """IPv4 or IPv6 addresses, with both ends."""

    first: str
    last: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Shape:
    """What a new machine of a group would be, and where it can go."""

    size: Size
    """Exactly what `Machine.size` will report, after any rounding."""
    placements: tuple[Placement, ...]
    boot_size: Size | None = None
    """In balloon mode, the larger size that the guest sees, after any rounding."""
    disk: int = 0
    architecture: str = "amd64"
    labels: Mapping[str, str] = field(default_factory=dict)
    """Node labels that are true of every new machine, such as its instance type."""
    resources: Mapping[str, int] = field(default_factory=dict)
    """Extended resources, such as `nvidia.com/gpu`."""
    max_pods: int | None = None
    memory_overhead: int | None = None
    """A cautious guess at the bytes that the guest will not see. None leaves it to the core."""
    identity_script: str | None = None
    """Shell that sets PROVIDER_ID and NODE_NAME in the guest, where the backend picks them."""
    zones: Mapping[str, str] = field(default_factory=dict)
    """For each host that has one, its failure domain as a label value."""
    address_ranges: tuple[AddressRange, ...] = ()
    """The core gives each new machine one address of each, which no other machine has."""
    identity_template: tuple[str, str] | None = None
    """What `identity_script` finds, as jinja over cloud-init's instance data: name, provider ID."""
    has_user_data: bool = False
    """Whether a machine gets user-data from elsewhere when that of its `Launch` is empty."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Launch(Generic[MachineSettingsT]):
    """A request for one machine. A retry carries the same values."""

    name: str
    """The machine's name (a DNS label) and the idempotency key. It is never reused."""
    provider_id: str
    """The provider ID to report, unless the shape has an `identity_script`."""
    group: GroupSpec[MachineSettingsT]
    placement: Placement
    record: Record
    user_data: str = field(default="", repr=False)
    """For cloud-init, to be passed on untouched. It may hold secrets."""
    addresses: tuple[str, ...] = ()
    """One of each of `Shape.address_ranges`, in that order. Store them with the machine."""


class MachineState(StrEnum):
    INCOMPLETE = "incomplete"
    """Half-made, and has never run. The core finishes it with `create`, or deletes it."""
    STARTING = "starting"
    RUNNING = "running"
    STOPPED = "stopped"
    """Stopping, stopped, paused or crashed. It still exists, and is kept."""
    TERMINATED = "terminated"
    """Gone for good. Listing such a machine is optional; it proves the loss in spite of any lag."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ResizeLimits:
    """The sizes that `LiveResize.resize` can take this machine to from where it is now."""

    smallest: Size
    largest: Size
    memory_step: int
    """Memory changes by whole multiples of this many bytes."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Machine:
    """A machine that carries the cluster's mark."""

    name: str
    provider_id: str
    """Constant for life, and unless it was adopted, equal to its Node's `spec.providerID`."""
    host: str
    state: MachineState
    size: Size
    """What it has been given, and would start with again."""
    record: Record = field(default_factory=dict)
    accepted: Size | None = None
    """What the guest has taken of `size` so far, where the backend can tell."""
    limits: ResizeLimits | None = None
    """None unless it can be resized live."""
    cells: tuple[Size, ...] = ()
    """The guest's NUMA cells in order, as it has them now. Empty where that is not known."""
    type: str = ""
    """Its machine type, where the backend has them."""
    reason: str = ""
    """Why it is stopped or terminated, if known."""
    boot_id: str = ""
    """Changes when the guest restarts. Empty where the backend has seen no restart, or cannot."""
    why_not_accepted: str = ""
    """The likely cause, and its fix, should `accepted` never reach `size`."""
    addresses: tuple[str, ...] = ()
    """Its IP addresses as far as known, and always those of its `Launch`."""
    takes_room: bool = True
    """False while it sleeps and `Listing.room` counts its size as free."""


@dataclass(frozen=True, slots=True)
class MachineRef:
    """Names a machine, which may be half-made or may never have come to exist."""

    name: str
    host: str
    provider_id: str | None = None
    """None when no call has returned the machine."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Listing:
    """One host's complete answer."""

    machines: tuple[Machine, ...]
    room: Size | None = None
    """What is left after the listed machines and other people's. None if the backend can't tell."""
    lag: float = 0
    """For how many seconds after `create` a machine may still be missing from listings."""
    free_disk: int | None = None
    """The bytes left where new machines' disks go."""
    foreign_addresses: tuple[str, ...] = ()
    """Static addresses that machines of other clusters have here."""
    zone: str = ""
    """As in `Shape.zones`, which a group that only adopts does not have."""


@dataclass(frozen=True, slots=True, kw_only=True)
class MachineType:
    """A size that `RestartResize` can give a machine."""

    name: str
    size: Size
    labels: Mapping[str, str] = field(default_factory=dict)
    """Node labels that name the type."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Adoptee:
    """A machine that somebody else has made, and that could be adopted."""

    machine: Machine
    """As a listing would show it once adopted. It has no record unless this cluster's."""
    system_uuid: str = ""
    """What the guest's firmware reports, by which the core finds its Node."""
    changes: tuple[str, ...] = ()
    """What `Adoption.adopt` would change, each worded like "add hotnode's metadata"."""
    headroom: tuple[str, ...] = ()
    """Likewise for `Headroom.boot`. Empty if it can grow as far as its group allows already."""


class NoticeKind(StrEnum):
    INTERRUPTION = "interruption"
    """The machine is about to be taken away."""
    ADVICE = "advice"
    """It is only passed on, as an Event."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Notice:
    """A warning about one machine. It may be delivered more than once."""

    provider_id: str
    kind: NoticeKind
    message: str
    receipt: str = field(default="", repr=False)
    """For the backend's own use."""


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that `hotnode check` found wrong, and what to do about it."""

    severity: Literal["error", "warning"]
    problem: str
    fix: str
