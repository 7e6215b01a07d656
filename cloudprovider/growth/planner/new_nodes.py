"""Which groups' next nodes would take a pod. All groups are judged at once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import reduce
from operator import and_, or_
from typing import NamedTuple

from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.selectors import Requirement
from cloudprovider.fleet.k8s.volumes import Volumes
from cloudprovider.growth.planner.matching import Matcher
from cloudprovider.growth.planner.nodesets import Gauge, NodeSet, members
from cloudprovider.growth.planner.space import demand


class NewNode(NamedTuple):
    """A group's next node."""

    node: Node
    later_values: Callable[[str], Iterable[str | None]] = lambda _: [None]
    """What a label that the template lacks may come to be, as when a storage driver adds a zone."""


class NewNodes(Mapping[str, NewNode]):
    """By group. `volumes` is None while they cannot be read, and they are then taken to follow."""

    def __init__(self, templates: Mapping[str, NewNode], volumes: Volumes | None = None) -> None:
        self._templates, self._volumes = templates, volumes
        self._groups = list(templates)
        self._positions = {group: position for position, group in enumerate(templates)}
        self._everyone = (1 << len(templates)) - 1
        self._matcher = Matcher([each.node for each in templates.values()])
        self._offered: dict[str, Gauge] = {}
        self._kinds: dict[Hashable, NodeSet] = {}
        self._values: dict[str, dict[str | None, NodeSet]] = {}

    def __getitem__(self, group: str) -> NewNode:
        return self._templates[group]

    def __iter__(self) -> Iterator[str]:
        return iter(self._templates)

    def __len__(self) -> int:
        return len(self._templates)

    def only(self, group: str) -> NodeSet:
        return 1 << self._positions[group] if group in self._positions else 0

    def names(self, nodes: NodeSet) -> tuple[str, ...]:
        return tuple(self._groups[position] for position in members(nodes))

    def taking(self, pod: Pod) -> NodeSet:
        """The empty nodes that could be launched for a pod, and would take it."""
        if pod.node or pod.expendable or pod.waits_for_volume:
            return 0
        needs = pod.needs
        kind = (*pod.wanted.items(), needs.node_selector, needs.node_affinity, needs.tolerations)
        if (nodes := self._kinds.get(kind)) is None:
            nodes = self._kinds[kind] = self.large_enough(pod) & self._matcher.allowed(pod, {})
        return nodes & self._followed_by_volumes(pod) if nodes and needs.all_claims else nodes

    def large_enough(self, pod: Pod) -> NodeSet:
        nodes = self._everyone
        for name, amount in demand(pod).items():
            if name not in self._offered:
                offers = (each.node.resources.allocatable for each in self._templates.values())
                self._offered[name] = Gauge([offer.get(name, 0) for offer in offers], ())
            nodes &= self._offered[name].at_least(amount)
        return nodes

    def _followed_by_volumes(self, pod: Pod) -> NodeSet:
        nodes = self._everyone
        if self._volumes is None:
            return nodes
        for name in pod.needs.all_claims:
            claim = self._volumes.claim(f"{pod.namespace}/{name}")
            if claim is None or claim.terminating:
                return 0
            volume = self._volumes.volume(claim.volume)
            for selector in volume.reachable_from if volume else ():
                terms = (reduce(and_, map(self._may_meet, term), nodes) for term in selector)
                nodes &= reduce(or_, terms, 0)
        return nodes

    def _may_meet(self, requirement: Requirement) -> NodeSet:
        by_value = self._by_value(requirement.key)
        values = requirement.values if requirement.operator == "In" else by_value.keys()
        return reduce(or_, (by_value.get(v, 0) for v in values if requirement.accepts(v)), 0)

    def _by_value(self, label: str) -> Mapping[str | None, NodeSet]:
        if label not in self._values:
            by_value = self._values[label] = defaultdict(int)
            for position, (node, later_values) in enumerate(self._templates.values()):
                for value in [node.labels[label]] if label in node.labels else later_values(label):
                    by_value[value] |= 1 << position
        return self._values[label]
