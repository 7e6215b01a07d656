"""The few facts about storage that tie a pod to some nodes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cloudprovider.fleet.k8s.selectors import ANY_NODE, NodeSelector, Term, holds


class Storage(NamedTuple):
    """What a claim asks for, or a volume offers."""

    storage_class: str = ""
    size: int = 0
    access_modes: frozenset[str] = frozenset()
    volume_mode: str = "Filesystem"
    attributes_class: str = ""


class Attachment(NamedTuple):
    """A volume, as it counts toward a node's limit."""

    driver: str
    handle: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim:
    volume: str = ""
    """Empty unless the binding is complete."""
    names_volume: bool = False
    """Then the scheduler waits for that binding, and makes none."""
    request: Storage = field(default_factory=Storage)
    selector: Term = ()
    selected_node: str = ""
    """Where the scheduler has asked for its volume to be made."""
    owner: str = ""
    """The uid of its controller."""
    ephemeral: bool = False
    """It goes with its pod."""
    terminating: bool = False

    @property
    def single_pod(self) -> bool:
        return "ReadWriteOncePod" in self.request.access_modes


@dataclass(frozen=True, slots=True, kw_only=True)
class Volume:
    affinity: NodeSelector = ANY_NODE
    zones: tuple[NodeSelector, ...] = ()
    """From its zone and region labels, which count only once it is bound."""
    claim: str = ""
    """The one that it is bound or promised to."""
    name: str = ""
    offer: Storage = field(default_factory=Storage)
    labels: Mapping[str, str] = field(default_factory=dict)
    unbound: bool = False
    """Whether a claim may yet get it."""
    attachment: Attachment | None = None

    @property
    def reachable_from(self) -> tuple[NodeSelector, ...]:
        """A node must match each."""
        return self.affinity, *self.zones

    @property
    def places(self) -> set[str]:
        """The values that its affinity asks for. For a local volume, one is its node's name."""
        terms = (term for selector in self.reachable_from for term in selector)
        asked = (each for term in terms for each in term if each.operator == "In")
        return {value for each in asked for value in each.values}

    def suits(self, claim: Claim) -> bool:
        """Less is asked of one that has been promised to the claim."""
        offer, request = self.offer, claim.request
        modes = offer.volume_mode, offer.attributes_class
        if offer.size < request.size or modes != (request.volume_mode, request.attributes_class):
            return False
        return bool(self.claim) or (
            request.access_modes <= offer.access_modes and holds(claim.selector, self.labels)
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class StorageClass:
    driver: str = ""
    """Empty if it makes no volumes."""
    binds_late: bool = False
    allowed_topologies: NodeSelector = ANY_NODE


class StorageCapacity(NamedTuple):
    """The largest volume of a class that can be made for some nodes."""

    storage_class: str
    nodes: NodeSelector
    size: int


class VolumeAttachment(NamedTuple):
    node: str
    volume: str


@dataclass(frozen=True, slots=True)
class Volumes:
    """Claims are looked up by `namespace/name`, and the rest by name."""

    claim: Callable[[str], Claim | None] = lambda _: None
    volume: Callable[[str], Volume | None] = lambda _: None
    storage_class: Callable[[str], StorageClass | None] = lambda _: None
    unbound: Callable[[str], Iterable[Volume]] = lambda _: ()
    """By class."""
    capacities: Callable[[str], Iterable[StorageCapacity]] = lambda _: ()
    """By class."""
    reports_capacity: Callable[[str], bool | None] = lambda _: False
    """By driver."""
    attach_limits: Callable[[str], Mapping[str, int] | None] = lambda _: None
    """By node, and then by driver."""
    attached: Callable[[str], Iterable[VolumeAttachment]] = lambda _: ()
    """By node."""
    unreadable: tuple[str, ...] = ()
    """The resources that a late binding depends on, and that cannot be watched."""

    def late_class(self, claim: Claim) -> StorageClass | None:
        """Its class, if the scheduler is to choose where the claim is bound."""
        is_open = not (claim.volume or claim.names_volume or self.unreadable)
        found = self.storage_class(claim.request.storage_class) if is_open else None
        return found if found and found.binds_late else None

    def attachment(self, key: str) -> Attachment | None:
        """What a claim counts as on its pod's node. Until it is bound, its class says."""
        if (claim := self.claim(key)) is None:
            return None
        if volume := self.volume(claim.volume):
            return volume.attachment
        its_class = self.storage_class(claim.request.storage_class)
        return Attachment(its_class.driver, key) if its_class and its_class.driver else None
