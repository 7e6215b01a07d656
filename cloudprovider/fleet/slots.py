"""A slot is one unit of a group's target size: a machine, or the promise of one.

The journal stores these classes under their field names, less the fields marked `Transient`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Annotated, Any, TypeVar

from pydantic import Field

from cloudprovider.fleet import modes
from cloudprovider.fleet.disruptions import Disruption, Health, Stage, Succession
from cloudprovider.fleet.k8s.nodes import identities
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.records import MachineRecord
from cloudprovider.fleet.settings.groups import SIBLING_SUFFIX
from cloudprovider.sdk import Machine, MachineState, Placement, Size

HostKey = tuple[str, str]
"""A backend's name and a host's."""

_T = TypeVar("_T")
Transient = Annotated[_T, Field(exclude=True)]
_LONGEST_PROBLEM = 1000
_UNPROVEN = Health()
WHOLE_MACHINE = -1


class FailureCode(StrEnum):
    """The autoscaler makes these a metric label, so the set stays small."""

    NO_CAPACITY = "NoCapacity"
    MISCONFIGURED = "Misconfigured"
    UNREACHABLE = "Unreachable"
    LOST = "Lost"
    JOIN_TIMEOUT = "JoinTimeout"


class Owner(StrEnum):
    """A kind of work on a slot. It alone sets and clears its problem."""

    CREATE = "create"
    LISTING = "listing"
    REGISTRATION = "registration"
    LABELS = "labels"
    CONSOLE = "read the console"
    RECORD = "save the record"
    RESIZE = "resize"
    SHRINK = "shrink"
    BALLOON = "balloon"
    MARKS = "marks"
    DRAIN = "drain"
    DELETION_LIMIT = "deletion limit"
    DELETE = "delete"
    RELEASE = "release"
    RESTART = "restart"
    MIGRATE = "migrate"
    SUCCESSION = "take over"
    REPLACEMENT = "replace"
    SLEEP = "sleep"
    WAKE = "wake"
    UNKNOWN = "unknown"
    """0.1.0 stored no owner. The next problem or change of the record clears this one."""


@dataclass(frozen=True, slots=True)
class Failure:
    code: FailureCode
    message: str
    console: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Launching:
    """A launch, from the moment it is asked for until a listing shows the machine started."""

    placement: Placement | None = None
    """While set, the machine may exist there, and the launch may go nowhere else."""
    refused: tuple[Placement, ...] = ()
    refusal: str = ""
    held: bool = False
    returned: bool = False
    unsent: Transient[bool] = False
    """No call has been made for this placement. After a restart we can no longer be sure."""
    restored: Transient[bool] = False
    """It comes from the journal. If that was from a backup, it may have been made, anywhere."""
    waiting_since: Transient[float | None] = None
    """When it lost its placement, or first found no host to answer."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Waking:
    """From the moment a standby machine is asked for until the autoscaler has seen it open."""

    returned: bool = False
    for_pods: bool = False
    """The autoscaler has not asked for it, and is not told of it yet."""


@dataclass(frozen=True, slots=True)
class ResizeOutcome:
    id: int
    error: str = ""
    at: float = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Slot:
    name: str
    backend: str
    record: MachineRecord
    launch: Launching | None = None
    waking: Waking | None = None
    replaces: str = ""
    """The machine that it was added for."""
    succession: Succession | None = None
    """Until it has taken over from that."""
    disruption: Disruption | None = None
    disrupted_at: float = 0
    """When its last one ended."""
    refused_moves: tuple[tuple[str, str], ...] = ()
    """The hosts that it could not migrate to, and why."""
    interrupted: bool = False
    """Its backend has warned that it is about to be taken away."""
    health: Health = _UNPROVEN
    addresses: tuple[str, ...] = ()
    """The static ones that we have given it."""
    launched_at: float = 0
    """The end of the last attempt to create the machine."""
    machine: Machine | None = None
    failure: Failure | None = None
    drain_deadline: float | None = None
    """Set while a deletion or a replacement waits for the pods to leave."""
    deleting: bool = False
    delete_admitted: bool = False
    """The limit on deletions has let this one start."""
    releasing: bool = False
    outcome: ResizeOutcome | None = None
    problems: Mapping[Owner, str] = field(default_factory=dict)
    """What is going wrong, short of a failed launch."""
    saved_revision: Transient[int] = field(default=0, compare=False)
    delete_returned: Transient[bool] = field(default=False, compare=False)
    """Or the call that releases it has."""
    touched: Transient[int] = field(default=0, compare=False)
    """The tick of our last change to the machine. A listing begun before it says nothing."""
    missing_since: Transient[int | None] = field(default=None, compare=False)
    """The tick at which its own host answered without it."""
    missing_at: Transient[float | None] = field(default=None, compare=False)
    """The time of that, unless it was deleted or its backend has said that it is terminated."""

    @property
    def phase(self) -> Phase:
        if self.deleting:
            return Phase.DELETING
        if self.releasing and not self.record.resize:
            return Phase.RELEASING
        if self.drain_deadline is not None:
            return Phase.DRAINING
        if self.failure:
            return Phase.FAILED
        if self.is_made and self.waking:
            return Phase.WAKING
        if self.is_made and self.record.standby and self.record.joined:
            return Phase.STANDBY
        if self.is_made:
            settled = Phase.RUNNING if self.record.joined else Phase.JOINING
            return Phase.RESIZING if self.record.resize else settled
        if self.launch and self.launch.held:
            return Phase.HELD
        return Phase.PENDING if self.host is None else Phase.CREATING

    @property
    def mode(self) -> modes.Mode:
        return modes.of(self.record)

    @property
    def hardware(self) -> Size:
        """The size that the backend should report."""
        return self.mode.hardware(self.record)

    @property
    def id(self) -> str:
        return slot_id(self.record.cluster, self.name)

    @property
    def provider_id(self) -> str:
        return self.machine.provider_id if self.machine else self.id

    @property
    def group_id(self) -> str:
        return self.record.group + SIBLING_SUFFIX if self.record.resized else self.record.group

    @property
    def host(self) -> str | None:
        if self.machine:
            return self.machine.host
        return self.launch.placement.host if self.launch and self.launch.placement else None

    @property
    def host_key(self) -> HostKey:
        return self.backend, self.host or ""

    @property
    def is_made(self) -> bool:
        """Whether a listing has shown the whole machine."""
        whole = self.machine is not None and self.machine.state is not MachineState.INCOMPLETE
        return whole and self.launch is None

    @property
    def may_have_been_made(self) -> bool:
        """Whether a call may have made it, though we know of no machine."""
        if self.machine or not (launch := self.launch):
            return False
        return launch.restored or bool(launch.placement and not launch.unsent)

    @property
    def leaving(self) -> bool:
        return self.phase in (Phase.DRAINING, Phase.DELETING, Phase.RELEASING)

    @property
    def is_kept(self) -> bool:
        return self.phase not in (Phase.DELETING, Phase.RELEASING)

    @property
    def is_in_node_group(self) -> bool:
        """Whether the autoscaler is told of it."""
        unasked = self.record.standby or (self.waking and self.waking.for_pods)
        return not (self.record.adopted or unasked)

    @property
    def is_held_back(self) -> bool:
        """Whether it is on standby, or has been asked for and may still be asleep."""
        return bool(self.record.standby or (self.waking and not self.waking.returned))

    @property
    def is_asleep(self) -> bool:
        stopped = self.machine is not None and self.machine.state is MachineState.STOPPED
        return stopped and self.phase is Phase.STANDBY

    @property
    def node_identities(self) -> set[str]:
        """Its Node has one of these."""
        if adopted := self.record.adopted:
            return identities(self.provider_id, adopted.node, adopted.system_uuid)
        return {self.id, self.provider_id}

    @property
    def wants_launch(self) -> bool:
        unanswered = self.launch is not None and not self.launch.returned
        queued = self.succession is not None and self.succession.queued
        return unanswered and not queued and self.phase in (Phase.PENDING, Phase.CREATING)

    @property
    def is_being_replaced(self) -> bool:
        return self.disruption is not None and self.disruption.stage in (Stage.ADD, Stage.DRAIN)

    @property
    def is_migrating(self) -> bool:
        return self.disruption is not None and self.disruption.is_migration

    @property
    def error(self) -> str:
        return "; ".join(self.problems.values())

    def with_problem(self, owner: Owner, problem: str) -> "Slot":
        """An empty one clears it."""
        if (text := problem[:_LONGEST_PROBLEM]) == self.problems.get(owner, ""):
            return self
        problems = {**self.problems, Owner.UNKNOWN: "", owner: text}
        return replace(self, problems={each: said for each, said in problems.items() if said})

    def without_problem(self, owner: Owner) -> "Slot":
        return self.with_problem(owner, "")

    def revised(self, **record_changes: Any) -> "Slot":
        revised = replace(self, record=self.record.revised(**record_changes))
        return revised.without_problem(Owner.UNKNOWN)

    def with_launch(self, **changes: Any) -> "Slot":
        return replace(self, launch=replace(self.launch, **changes)) if self.launch else self


@dataclass(frozen=True, slots=True, kw_only=True)
class Departed:
    """What is kept of a slot that is gone: to delete its Node, and to say what went wrong."""

    name: str
    group: str
    provider_id: str
    at: float
    had_machine: bool
    deleted: bool
    """We were asked to delete it, so we do again if it turns up late."""
    failure: Failure | None = None
    addresses: tuple[str, ...] = ()
    """Those of a machine that may yet turn up."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reservation:
    """A growth, or a wake, that is meant to give one pod its room."""

    pod: str
    machine: str
    resize: int
    """`WHOLE_MACHINE` where the machine is woken, or launched in place of one that did not wake."""
    groups: tuple[str, ...]
    """Those whose template it fits, and that the autoscaler may ask of. `*` where they are many."""
    made: int


def slot_id(cluster: str, name: str) -> str:
    """A slot's id, and its machine's provider ID unless the backend has its own."""
    return f"hotnode://{cluster}/{name}"
