"""The few facts about PersistentVolumes and their claims that tie a pod to some nodes."""

from collections.abc import Callable
from dataclasses import dataclass

from cloudprovider.fleet.k8s.selectors import NodeSelector


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim:
    volume: str = ""
    """Empty unless the binding is complete."""
    owner: str = ""
    """The uid of its controller."""
    ephemeral: bool = False
    """It goes with its pod."""
    single_pod: bool = False
    terminating: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Volume:
    reachable_from: tuple[NodeSelector, ...] = ()
    """A node must match each: the volume's node affinity, and its zone and region labels."""
    claim: str = ""
    """The one that it is bound or promised to."""
    name: str = ""

    @property
    def places(self) -> set[str]:
        """The values that its affinity asks for. For a local volume, one is its node's name."""
        terms = (term for selector in self.reachable_from for term in selector)
        asked = (each for term in terms for each in term if each.operator == "In")
        return {value for each in asked for value in each.values}


@dataclass(frozen=True, slots=True)
class Volumes:
    """Claims are looked up by `namespace/name`, and volumes by name."""

    claim: Callable[[str], Claim | None] = lambda _: None
    volume: Callable[[str], Volume | None] = lambda _: None
