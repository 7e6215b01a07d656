"""Everything that the provider knows, as one frozen value."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from cloudprovider.fleet.disruptions import Progress, Setback
from cloudprovider.fleet.errors import UnknownError
from cloudprovider.fleet.k8s.names import GPU_LABEL
from cloudprovider.fleet.k8s.resources import NodeResources
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.settings.growth import GrowthSettings
from cloudprovider.fleet.settings.rates import Rates
from cloudprovider.fleet.settings.standby import Capacity
from cloudprovider.fleet.slot_map import SlotMap
from cloudprovider.fleet.slots import Departed, HostKey, Reservation, Slot
from cloudprovider.sdk import Shape, Size

_NOT_YET = "it has not answered yet"
# The journal has room for only so many.
_MOST_RELEASED = 200

ALL, DELETIONS = "everything", "deletions"
"""The scopes of a pause, beside `group_scope`."""


def group_scope(name: str) -> str:
    return f"group/{name}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Host:
    error: str = _NOT_YET
    """Empty while it answers."""
    room: Size | None = None
    listed: Mapping[str, Size] = field(default_factory=dict)
    """The machines that `room` has already allowed for."""
    listed_tick: int = 0
    """When its last listing began."""
    listed_at: float = 0
    silent_since: float = 0
    ignored: Mapping[str, str] = field(default_factory=dict)
    """Machines with our mark that are left alone, and why."""
    addresses: tuple[str, ...] = ()
    """Those of the machines that are left alone, and of other clusters' machines."""
    free_disk: int | None = None
    zone: str = ""

    @property
    def answering(self) -> bool:
        return not self.error

    @property
    def silent(self) -> bool:
        """Whether it has failed to answer, as opposed to not having had the time."""
        return self.error not in ("", _NOT_YET)

    def has_shown(self, slot: Slot) -> bool:
        return not self.error and self.listed_tick > slot.touched and slot.missing_since is None


@dataclass(frozen=True, slots=True)
class Description:
    """What a backend has said of a group's new machines."""

    shape: Shape
    hourly_price: float | None = None


@dataclass(frozen=True, kw_only=True)
class Fleet:
    cluster: str
    groups: Mapping[str, Group]
    rates: Rates | None = None
    growth: GrowthSettings = field(default_factory=GrowthSettings)
    tracks_nodes: bool = False
    """Whether there is a Kubernetes connection."""
    descriptions: Mapping[str, Description] = field(default_factory=dict)
    group_errors: Mapping[str, str] = field(default_factory=dict)
    hosts: Mapping[HostKey, Host] = field(default_factory=dict)
    config_error: str = ""
    """Why the config file is not in force."""
    listings_wanted: int = 0
    """Hosts whose last listing began before this tick are asked again at once."""
    upkeep: Mapping[str, Progress] = field(default_factory=dict)
    """By group."""
    scheduled: Mapping[str, Capacity] = field(default_factory=dict)
    """For the groups in which a schedule is in force."""
    released: Mapping[str, int] = field(default_factory=dict)
    """When each was adopted. One that turns up with that record is released again."""
    growths: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """By machine, until when each of its recent growths counts toward its limit."""

    # The journal keeps the fields below.
    slots: SlotMap = field(default_factory=SlotMap)
    departed: Mapping[str, Departed] = field(default_factory=dict)
    recorded: Mapping[str, NodeResources] = field(default_factory=dict)
    """The smallest initial resources seen, by `templates.recording_key`."""
    miscopied: frozenset[str] = frozenset()
    """Groups whose template the autoscaler may have copied from a resized node."""
    copied: Mapping[str, str] = field(default_factory=dict)
    """For each group, the launch digest of the nodes that it may have copied. Empty if several."""
    tokens: frozenset[str] = frozenset()
    """Machines that may have a bootstrap token."""
    reservations: Mapping[str, Reservation] = field(default_factory=dict)
    """By the pod's UID."""
    given_up: frozenset[str] = frozenset()
    """The UIDs of stuck pods that a growth did not help."""
    pauses: frozenset[str] = frozenset()
    cordons: frozenset[HostKey] = frozenset()
    drains: frozenset[HostKey] = frozenset()
    """The cordoned hosts that are to be emptied."""
    setbacks: Mapping[str, Setback] = field(default_factory=dict)
    forgotten: frozenset[str] = frozenset()
    """Machines that were declared gone with their host."""
    deletions: tuple[float, ...] = ()
    """When recent deletions started, while there is a limit on them."""
    heard: frozenset[HostKey] = frozenset()
    """The hosts that have answered since the journal was begun."""
    stranded: Mapping[str, HostKey] = field(default_factory=dict)
    """The static addresses of forgotten machines, until their host answers."""

    def is_paused(self, group: str) -> bool:
        return bool(self.pauses) and not self.pauses.isdisjoint((ALL, group_scope(group)))

    def may_delete(self, group: str) -> bool:
        return not (DELETIONS in self.pauses or self.is_paused(group))

    def with_groups(self, groups: Mapping[str, Group]) -> "Fleet":
        """A group whose machines would now differ has to be described again."""
        same = {
            name for name, group in groups.items() if group.describes_like(self.groups.get(name))
        }
        return replace(
            self,
            groups=groups,
            descriptions={name: d for name, d in self.descriptions.items() if name in same},
            group_errors={name: e for name, e in self.group_errors.items() if name in same},
        )

    def with_slots(self, slots: Iterable[Slot]) -> "Fleet":
        changed = {slot.name: slot for slot in slots}
        return replace(self, slots=self.slots.updated(changed)) if changed else self

    def without_slots(self, slots: Iterable[Slot], now: float) -> "Fleet":
        if not (going := {slot.name: slot for slot in slots}):
            return self
        kept = self.slots.updated(dict.fromkeys(going))
        # The Node of an adopted machine is not ours to delete.
        gone = {name: _departure(s, now) for name, s in going.items() if not s.record.adopted}
        let_go = {name: s.record.created for name, s in going.items() if s.releasing}
        released = self.released
        if let_go:
            earlier = [each for each in released.items() if each[0] not in let_go]
            released = dict([*earlier, *let_go.items()][-_MOST_RELEASED:])
        return replace(self, slots=kept, departed={**self.departed, **gone}, released=released)

    def group(self, name: str) -> Group:
        if name not in self.groups:
            raise UnknownError(f"there is no group {name!r}; try {', '.join(self.groups)}")
        return self.groups[name]

    def shape(self, group: str) -> Shape | None:
        description = self.descriptions.get(group)
        return description.shape if description else None

    @property
    def gpu_types(self) -> set[str]:
        labels = (
            g.node_labels(shape) for g in self.groups.values() if (shape := self.shape(g.name))
        )
        return {some[GPU_LABEL] for some in labels if GPU_LABEL in some}

    def members(self, group: str) -> list[Slot]:
        """The slots of a group and its sibling that count toward their target sizes."""
        kept = (slot for slot in self.slots.in_group(group) if slot.is_kept)
        return [slot for slot in kept if not (slot.record.adopted or slot.record.standby)]

    def pool(self, group: str) -> list[Slot]:
        """Its standby slots, from their launch on."""
        return [s for s in self.slots.in_group(group) if s.record.standby and not s.leaving]

    def capacity(self, group: str) -> Capacity:
        settings = self.groups[group].settings
        return self.scheduled.get(group) or Capacity(settings.min_size, settings.standby.count)

    def host_of(self, slot: Slot) -> Host:
        return self.hosts.get(slot.host_key, _UNCONFIGURED)

    def zone_of(self, group: str, key: HostKey) -> str:
        shape = self.shape(group)
        return self.hosts.get(key, _UNCONFIGURED).zone or (shape.zones if shape else {}).get(
            key[1], ""
        )

    def is_current(self, slot: Slot) -> bool:
        """Whether `slot.machine` shows all that we have done to it."""
        return self.host_of(slot).has_shown(slot)

    def find(self, name_or_id: str) -> Slot:
        if slot := self.slots.get(name_or_id) or self.slots.with_id(name_or_id):
            return slot
        raise UnknownError(f"there is no machine {name_or_id!r}; see hotnode status")


_UNCONFIGURED = Host(error="it is not in the config, or its backend has not answered")


def _departure(slot: Slot, now: float) -> Departed:
    launch = slot.launch
    in_doubt = launch and launch.placement and not (launch.unsent or launch.returned)
    only_unlisted = slot.missing_at is not None
    return Departed(
        name=slot.name,
        group=slot.record.group,
        provider_id=slot.provider_id,
        at=now,
        had_machine=slot.host is not None,
        deleted=not slot.is_kept,
        failure=slot.failure,
        addresses=slot.addresses if in_doubt or only_unlisted else (),
    )
