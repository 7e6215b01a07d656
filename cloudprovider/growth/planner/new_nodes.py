"""Which groups' next nodes would take a pod. All groups are judged at once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from operator import and_, or_
from typing import NamedTuple

from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.selectors import NodeSelector, Requirement
from cloudprovider.fleet.k8s.volumes import Claim, Volumes
from cloudprovider.growth.planner.filters.binding import claims_in_use
from cloudprovider.growth.planner.filters.census import Census
from cloudprovider.growth.planner.filters.matching import Matcher
from cloudprovider.growth.planner.filters.topology import Topology, kind_of
from cloudprovider.growth.planner.model import ALONE, Surroundings
from cloudprovider.growth.planner.nodesets import Gauge, NodeSet, members
from cloudprovider.growth.planner.space import demand


class NewNode(NamedTuple):
    """A group's next node."""

    node: Node
    later_values: Callable[[str], Iterable[str | None]] = lambda _: [None]
    """What a label that the template lacks may come to be, as when a storage driver adds a zone."""


class NewNodes(Mapping[str, NewNode]):
    """By group. `volumes` is None while they cannot be read, and they are then taken to follow."""

    def __init__(
        self,
        templates: Mapping[str, NewNode],
        volumes: Volumes | None = None,
        cluster: Surroundings = ALONE,
        waiting: Sequence[Pod] = (),
    ) -> None:
        self._templates, self._volumes = templates, volumes
        self._cluster, self._waiting = cluster, waiting
        self.namespaces = cluster.namespaces
        self._groups = list(templates)
        self._positions = {group: position for position, group in enumerate(templates)}
        self._everyone = (1 << len(templates)) - 1
        self._matcher = Matcher([each.node for each in templates.values()])
        self._offered: dict[str, Gauge] = {}
        self._kinds: dict[Hashable, tuple[Pod, NodeSet]] = {}
        """With a pod of the kind, which keeps the key good."""
        self._stocked: dict[Hashable, NodeSet] = {}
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
        if (kind := (kind_of(pod), id(pod.wanted))) not in self._kinds:
            nodes = self.large_enough(pod) & self._matcher.allowed(pod, {})
            self._kinds[kind] = pod, nodes and nodes & ~self._topology.ruled_out(pod, self._census)
        _, nodes = self._kinds[kind]
        return nodes & self._followed_by_volumes(pod) if nodes and pod.claims else nodes

    def large_enough(self, pod: Pod) -> NodeSet:
        nodes = self._everyone
        for name, amount in demand(pod).items():
            if name not in self._offered:
                offers = (each.node.resources.allocatable for each in self._templates.values())
                self._offered[name] = Gauge([offer.get(name, 0) for offer in offers], ())
            nodes &= self._offered[name].at_least(amount)
        return nodes

    @cached_property
    def _topology(self) -> Topology:
        new = [each.node for each in self._templates.values()]
        pods_on = [*(() for _ in new), *self._cluster.pods_on]
        matcher = Matcher([*new, *self._cluster.nodes])
        return Topology(matcher, pods_on, self.namespaces, real=~self._everyone)

    @cached_property
    def _census(self) -> Census:
        return Census([self._waiting], self.namespaces)

    @cached_property
    def _claims_in_use(self) -> set[str]:
        return claims_in_use(self._cluster.pods_on)

    def _followed_by_volumes(self, pod: Pod) -> NodeSet:
        nodes = self._everyone
        if (volumes := self._volumes) is None:
            return nodes
        for key in pod.claim_keys:
            claim = volumes.claim(key)
            if not claim or claim.terminating or (claim.single_pod and key in self._claims_in_use):
                return 0
            volume = volumes.volume(claim.volume)
            for selector in volume.reachable_from if volume else ():
                nodes &= self._may_match(selector)
            nodes &= self._may_bind(claim, volumes)
        return nodes

    def _may_bind(self, claim: Claim, volumes: Volumes) -> NodeSet:
        """A new node's storage capacity is not known, and is taken to be enough."""
        if (its_class := volumes.late_class(claim)) is None:
            return self._everyone
        if claim.selected_node:
            return 0
        if (kind := (claim.request, claim.selector)) not in self._stocked:
            unbound = volumes.unbound(claim.request.storage_class)
            places = {each.affinity for each in unbound if each.suits(claim)}
            places |= {its_class.allowed_topologies} if its_class.driver else set()
            self._stocked[kind] = reduce(or_, map(self._may_match, places), 0)
        return self._stocked[kind]

    def _may_match(self, selector: NodeSelector) -> NodeSet:
        terms = (reduce(and_, map(self._may_meet, term), self._everyone) for term in selector)
        return reduce(or_, terms, 0)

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
