"""What the planner is given, and what it answers."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.resources import Amounts
from cloudprovider.fleet.k8s.selectors import NamespaceLabels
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


class Surroundings(NamedTuple):
    """The rest of the cluster, whose pods attract and repel others, and use their claims."""

    nodes: Sequence[Node] = ()
    pods_on: Sequence[Sequence[Pod]] = ()
    """For each of `nodes`."""
    namespaces: NamespaceLabels | None = None
    """None while they cannot be read."""


class Allowance(NamedTuple):
    """How many nodes may grow, for how many pods, and for those of which namespaces."""

    nodes: int = sys.maxsize
    pods: int = sys.maxsize
    serves: Callable[[str], bool] = lambda _: True


ALONE, UNLIMITED = Surroundings(), Allowance()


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
    following: frozenset[str] = frozenset()
    """The UIDs of those among them that the scheduler lets in only after other pods."""
