"""Which pending pods may not share a new node, by anti-affinity or a spread over hosts."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from cloudprovider.fleet.k8s.names import HOSTNAME_LABEL
from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.selectors import NamespaceLabels, PodSelector
from cloudprovider.growth.planner.filters.census import SelectorIndex
from cloudprovider.growth.planner.filters.topology import kind_of


class _Trait(NamedTuple):
    selector: PodSelector
    relation: str


class Separation(NamedTuple):
    """A pod has some traits, and joins a node only while that has few enough with some others."""

    traits: frozenset[Hashable]
    limits: Mapping[Hashable, int]

    def places(self, there: Mapping[Hashable, int], most: int) -> int:
        """How many such pods a node takes, up to `most`."""
        for trait, limit in self.limits.items():
            if (left := limit - there.get(trait, 0)) <= 0:
                return 0
            if trait in self.traits:
                most = min(most, left)
        return most


class Separations:
    """Among `pods`. An anti-affinity by any key keeps them off one node, whatever else it does."""

    def __init__(self, pods: Iterable[Pod], namespaces: NamespaceLabels | None) -> None:
        ruled = {kind_of(pod): pod for pod in pods if pod.repels or pod.spreads}.values()
        self._avoided = {term.pods for pod in ruled for term in pod.repels}
        self._selectors = SelectorIndex[PodSelector](namespaces)
        for selector in self._avoided | {rule.pods for pod in ruled for rule in pod.spreads}:
            self._selectors.add([selector], selector)
        self._kinds: dict[Hashable, Separation] = {}

    def of(self, pod: Pod) -> Separation:
        if (kind := kind_of(pod)) not in self._kinds:
            self._kinds[kind] = self._separation(pod)
        return self._kinds[kind]

    def _separation(self, pod: Pod) -> Separation:
        choosing = self._selectors.choosing(pod)
        traits = {_Trait(each, "chosen") for each in choosing}
        traits |= {_Trait(term.pods, "avoiding") for term in pod.repels}
        limits: dict[Hashable, int] = {
            _Trait(rule.pods, "chosen"): rule.max_skew + (rule.pods not in choosing)
            for rule in pod.spreads
            if rule.topology_key == HOSTNAME_LABEL
        }
        limits |= {_Trait(term.pods, "chosen"): 1 for term in pod.repels}
        limits |= {_Trait(each, "avoiding"): 1 for each in choosing if each in self._avoided}
        return Separation(frozenset(traits), limits)
