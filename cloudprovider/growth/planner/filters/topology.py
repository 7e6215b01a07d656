"""The rules that depend on where other pods are: affinity, anti-affinity and topology spread."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.selectors import AffinityTerm, NamespaceLabels, PodSelector, Spread
from cloudprovider.growth.planner.filters.census import Census, SelectorIndex
from cloudprovider.growth.planner.filters.matching import Matcher, Rule, passing_all
from cloudprovider.growth.planner.filters.tally import Tally
from cloudprovider.growth.planner.nodesets import EVERY_NODE, NodeSet


class _Spreading(NamedTuple):
    rule: Spread
    tally: Tally
    lead: int
    """How far a domain may be ahead before the pod comes, which may count itself."""


class _OwnRules(NamedTuple):
    sought: list[Tally]
    seeks_itself: bool
    avoided: list[Tally]
    spreads: list[_Spreading]

    @property
    def is_first(self) -> bool:
        """Pods that seek each other would otherwise never start."""
        return self.seeks_itself and not any(tally.occupied for tally in self.sought)


class _OthersRules(NamedTuple):
    repelled_by: list[Tally]
    counted_in: list[Tally]


def kind_of(pod: Pod) -> Hashable:
    """The same for a workload's pods, which share these values. Good for as long as they live."""
    return pod.namespace, id(pod.labels), id(pod.needs), id(pod.repels), id(pod.spreads)


class Topology:
    """Only `coming` pods can be added. Nodes that are not `real` make no domain of their own."""

    def __init__(
        self,
        matcher: Matcher,
        pods_on: Sequence[Sequence[Pod]],
        namespaces: NamespaceLabels | None,
        coming: Iterable[Pod] = (),
        real: NodeSet = EVERY_NODE,
    ) -> None:
        self._matcher, self._pods_on, self._namespaces = matcher, pods_on, namespaces
        self._real = real
        self._tallies: dict[Hashable, Tally] = {}
        self._counting = SelectorIndex[Tally](namespaces)
        self._owners: dict[AffinityTerm, Tally] = {}
        self._repelling = SelectorIndex[Tally](namespaces)
        self._own: dict[Hashable, _OwnRules] = {}
        self._others: dict[Hashable, _OthersRules] = {}
        for position, pods in enumerate(pods_on):
            for pod in pods:
                for term in pod.repels:
                    self._owners_of(term).add([position])
        for pod in {kind_of(pod): pod for pod in coming}.values():
            self._own_rules(pod)
            for term in pod.repels:
                self._owners_of(term)

    def allowed(self, pod: Pod) -> NodeSet:
        return passing_all(self.rules(pod))

    def rules(self, pod: Pod) -> Iterator[Rule]:
        own = self._own_rules(pod)
        for tally in own.sought:
            passing = tally.labelled if own.is_first else tally.occupied
            yield passing, f"its pod affinity is not met in that {tally.key}"
        for tally in own.avoided:
            yield ~tally.occupied, f"its anti-affinity avoids a pod in that {tally.key}"
        for tally in self._others_rules(pod).repelled_by:
            yield ~tally.occupied, f"the anti-affinity of a pod in that {tally.key} repels it"
        for rule, tally, lead in own.spreads:
            yield tally.labelled, f"its topology spread needs the label {tally.key}"
            crowded = tally.ahead_by_more_than(lead, rule.min_domains)
            yield ~crowded, f"its topology spread allows no more pods in that {tally.key}"

    def add(self, pod: Pod, position: int) -> None:
        for tally in self._others_rules(pod).counted_in:
            tally.add([position])
        for term in pod.repels:
            self._owners[term].add([position])

    def ruled_out(self, pod: Pod, waiting: Census) -> NodeSet:
        """The nodes that stay barred wherever `waiting` pods go, and whatever labels they gain."""
        own, barred = self._own_rules(pod), 0
        for tally in (*own.avoided, *self._others_rules(pod).repelled_by):
            barred |= tally.occupied
        for rule, tally, lead in own.spreads:
            # Each of the others may fill the emptiest domain by one.
            alike = sum(len(each.positions) for each in waiting.chosen_by([rule.pods]))
            others = max(alike - pod.is_chosen_by([rule.pods], None), 0)
            barred |= tally.ahead_by_more_than(lead + others, rule.min_domains)
        sought = [term.pods for term in pod.needs.affinity]
        may_come = sought and any(waiting.chosen_by(sought)) and not own.sought[0].occupied
        for tally in () if own.is_first or may_come else own.sought:
            # A DaemonSet brings what is sought to a new node.
            barred |= 0 if tally.has_daemons else tally.labelled & ~tally.occupied
        return barred

    @cached_property
    def _census(self) -> Census:
        return Census(self._pods_on, self._namespaces)

    def _own_rules(self, pod: Pod) -> _OwnRules:
        if (own := self._own.get(kind := kind_of(pod))) is None:
            # One pod must meet all the terms of an affinity, but any term of an anti-affinity.
            sought = tuple(term.pods for term in pod.needs.affinity)
            own = self._own[kind] = _OwnRules(
                sought=[self._tally(sought, term.topology_key) for term in pod.needs.affinity],
                seeks_itself=pod.is_chosen_by(sought, self._namespaces),
                avoided=[self._tally((term.pods,), term.topology_key) for term in pod.repels],
                spreads=[self._spreading(pod, rule) for rule in pod.spreads],
            )
        return own

    def _others_rules(self, pod: Pod) -> _OthersRules:
        if (found := self._others.get(key := (pod.namespace, id(pod.labels)))) is None:
            found = _OthersRules(self._repelling.choosing(pod), self._counting.choosing(pod))
            self._others[key] = found
        return found

    def _spreading(self, pod: Pod, rule: Spread) -> _Spreading:
        eligible = self._real
        for each in pod.spreads:
            eligible &= self._matcher.labelled(each.topology_key)
        if rule.honors_affinity:
            eligible &= passing_all(self._matcher.affinity_rules(pod.needs))
        if rule.honors_taints:
            eligible &= passing_all(self._matcher.taint_rules(pod.needs))
        tally = self._tally((rule.pods,), rule.topology_key, eligible, terminating=False)
        return _Spreading(rule, tally, rule.max_skew - pod.is_chosen_by([rule.pods], None))

    def _tally(
        self,
        selectors: tuple[PodSelector, ...],
        key: str,
        eligible: NodeSet = EVERY_NODE,
        *,
        terminating: bool = True,
    ) -> Tally:
        if (tally := self._tallies.get(asked := (selectors, key, eligible, terminating))) is None:
            tally = self._tallies[asked] = Tally(self._matcher, key, eligible)
            self._counting.add(selectors, tally)
            for pod, positions in self._census.chosen_by(selectors):
                if terminating or pod.deleted_by is None:
                    tally.add(positions)
                    tally.has_daemons |= pod.stays_with_node
        return tally

    def _owners_of(self, term: AffinityTerm) -> Tally:
        if (tally := self._owners.get(term)) is None:
            tally = self._owners[term] = Tally(self._matcher, term.topology_key, EVERY_NODE)
            self._repelling.add([term.pods], tally)
        return tally
