"""The scheduler's rules that no resize changes: labels, taints and where volumes are."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from cloudprovider.fleet.k8s.nodes import Node, NodeTaint
from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.selectors import NODE_NAME, NodeSelector, Requirement, Toleration
from cloudprovider.fleet.k8s.volumes import Volume
from cloudprovider.growth.planner.nodesets import NodeSet

Rule = tuple[NodeSet, str]
"""The nodes that pass, and what to say of the others."""


class Matcher:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._everyone = (1 << len(nodes)) - 1
        self._labels: dict[str, dict[str | None, NodeSet]] = {}
        self._accepted: dict[Requirement, NodeSet] = {}
        self._taints: dict[str, dict[NodeTaint, NodeSet]] = defaultdict(lambda: defaultdict(int))
        self._tainted: dict[str, NodeSet] = defaultdict(int)
        for position, node in enumerate(nodes):
            for taint in node.taints:
                if taint.effect != "PreferNoSchedule":
                    self._taints[taint.key][taint._replace(time_added=None)] |= 1 << position
                    self._tainted[taint.key] |= 1 << position

    def allowed(self, pod: Pod, volumes: Mapping[str, Volume]) -> NodeSet:
        nodes = self._everyone
        for passing, _ in self.rules(pod, volumes):
            nodes &= passing
        return nodes

    def rules(self, pod: Pod, volumes: Mapping[str, Volume]) -> Iterator[Rule]:
        """`volumes` are the pod's, by the name of their claim."""
        yield self._selected((pod.needs.node_selector,)), "the node selector does not match"
        yield self._selected(pod.needs.node_affinity), "the node affinity does not match"
        for claim, volume in volumes.items():
            for selector in volume.reachable_from:
                yield self._selected(selector), f"the volume of claim {claim} is elsewhere"
        for key in self._taints:
            yield ~self._barred(key, pod.needs.tolerations), f"taint {key} is not tolerated"

    def _barred(self, key: str, tolerations: Sequence[Toleration]) -> NodeSet:
        relevant = [each for each in tolerations if each.key in ("", key)]
        if not relevant:
            return self._tainted[key]
        nodes = 0
        for taint, tainted in self._taints[key].items():
            if not any(each.tolerates(taint) for each in relevant):
                nodes |= tainted
        return nodes

    def _selected(self, selector: NodeSelector) -> NodeSet:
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
        by_value = self._by_value(requirement.key)
        if requirement.operator in ("In", "NotIn"):
            # Spares a pass over the values of a label, such as the hostname, that has thousands.
            listed = sum(by_value.get(value, 0) for value in requirement.values)
            return listed if requirement.operator == "In" else self._everyone ^ listed
        return sum(nodes for value, nodes in by_value.items() if requirement.accepts(value))

    def _by_value(self, key: str) -> Mapping[str | None, NodeSet]:
        if key not in self._labels:
            by_value = self._labels[key] = defaultdict(int)
            for position, node in enumerate(self._nodes):
                by_value[node.name if key == NODE_NAME else node.labels.get(key)] |= 1 << position
        return self._labels[key]
