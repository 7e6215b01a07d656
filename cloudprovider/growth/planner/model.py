"""What the planner is given, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.resources import Amounts
from cloudprovider.fleet.slots import HostKey
from cloudprovider.sdk import Size


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    """A machine with a Node. Even if it cannot grow, it takes pods into the room that it has."""

    machine: str
    host: HostKey
    node: Node
    pods: Sequence[Pod] = ()
    """Those bound to it."""
    size: Size
    """Its present size or, during a resize, the size that it is about to have."""
    largest: Size
    memory_step: int
    allocatable: Amounts
    """What the Node offers at `size`. Growth adds to it one for one."""
    reserved_for: Sequence[Pod] = ()
    """Stuck pods that a growth under way will place here. They may be among `pods` too."""
    obstacle: str = ""
    """Why it cannot grow just now."""


class Growth(NamedTuple):
    machine: str
    size: Size
    pods: tuple[Pod, ...]


class Fit(NamedTuple):
    pod: Pod
    machine: str


class Plan(NamedTuple):
    growths: tuple[Growth, ...] = ()
    """At most one for each machine."""
    fitting: tuple[Fit, ...] = ()
    """Pods that fit in room that a machine has or is about to have, also by a reservation."""
