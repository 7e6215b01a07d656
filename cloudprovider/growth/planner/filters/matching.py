"""The scheduler's rules that no resize changes: labels, taints and where volumes are."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from cloudprovider.fleet.k8s.nodes import Node, NodeTaint
from cloudprovider.fleet.k8s.pods import Needs, Pod
from cloudprovider.fleet.k8s.selectors import NODE_NAME, NodeSelector, Requirement, Toleration
from cloudprovider.fleet.k8s.volumes import Volume
from cloudprovider.growth.planner.nodesets import EVERY_NODE, NodeSet

Rule = tuple[NodeSet, str]
"""The nodes that pass, and what to say of the others."""


def passing_all(rules: Iterable[Rule]) -> NodeSet:
    nodes = EVERY_NODE
    for passing, _ in rules:
        nodes &= passing
    return nodes


class Matcher:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._everyone = (1 << len(nodes)) - 1
        self._labels: dict[str, dict[str | None, NodeSet]] = {}
        self._values: dict[str, list[str | None]] = {}
        self._accepted: dict[Requirement, NodeSet] = {}
        self._taints: dict[str, dict[NodeTaint, NodeSet]] = defaultdict(lambda: defaultdict(int))
        self._tainted: dict[str, NodeSet] = defaultdict(int)
        for position, node in enumerate(nodes):
            for taint in node.taints:
                if taint.effect != "PreferNoSchedule":
                    self._taints[taint.key][taint._replace(time_added=None)] |= 1 << position
                    self._tainted[taint.key] |= 1 << position

    def allowed(self, pod: Pod, volumes: Mapping[str, Volume]) -> NodeSet:
        return self._everyone & passing_all(self.rules(pod, volumes))

    def rules(self, pod: Pod, volumes: Mapping[str, Volume]) -> Iterator[Rule]:
        """`volumes` are the pod's, by the name of their claim."""
        yield from self.affinity_rules(pod.needs)
        for claim, volume in volumes.items():
            for selector in volume.reachable_from:
                yield self.selected(selector), f"the volume of claim {claim} is elsewhere"
        yield from self.taint_rules(pod.needs)

    def affinity_rules(self, needs: Needs) -> Iterator[Rule]:
        yield self.selected((needs.node_selector,)), "the node selector does not match"
        yield self.selected(needs.node_affinity), "the node affinity does not match"

    def taint_rules(self, needs: Needs) -> Iterator[Rule]:
        for key in self._taints:
            yield ~self._barred(key, needs.tolerations), f"taint {key} is not tolerated"

    def named(self, name: str) -> NodeSet:
        return self.by_value(NODE_NAME).get(name, 0)

    def labelled(self, key: str) -> NodeSet:
        return self._everyone ^ self.by_value(key).get(None, 0)

    def _barred(self, key: str, tolerations: Sequence[Toleration]) -> NodeSet:
        relevant = [each for each in tolerations if each.key in ("", key)]
        if not relevant:
            return self._tainted[key]
        nodes = 0
        for taint, tainted in self._taints[key].items():
            if not any(each.tolerates(taint) for each in relevant):
                nodes |= tainted
        return nodes

    def selected(self, selector: NodeSelector) -> NodeSet:
        selected = 0
        for term in selector:
            nodes = self._everyone
            for requirement in term:
                if requirement not in self._accepted:
                    self._accepted[requirement] = self._accepting(requirement)
                nodes &= self._accepted[requirement]
            selected |= nodes
        return selected

    def _accepting(self, requirement: Requirement) -> NodeSet:
        by_value = self.by_value(requirement.key)
        if requirement.operator in ("In", "NotIn"):
            # Spares a pass over the values of a label, such as the hostname, that has thousands.
            listed = sum(by_value.get(value, 0) for value in requirement.values)
            return listed if requirement.operator == "In" else self._everyone ^ listed
        return sum(nodes for value, nodes in by_value.items() if requirement.accepts(value))

    def by_value(self, key: str) -> Mapping[str | None, NodeSet]:
        if key not in self._labels:
            by_value = self._labels[key] = defaultdict(int)
            for position, value in enumerate(self.values(key)):
                by_value[value] |= 1 << position
        return self._labels[key]

    def values(self, key: str) -> Sequence[str | None]:
        """Each node's, of a label."""
        if key not in self._values:
            is_name = key == NODE_NAME
            self._values[key] = [n.name if is_name else n.labels.get(key) for n in self._nodes]
        return self._values[key]
