"""Where a pod's claims let it run, beyond where its bound volumes are."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property

from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.volumes import Claim, StorageClass, Volume, Volumes
from cloudprovider.growth.planner.filters.matching import Matcher, Rule
from cloudprovider.growth.planner.nodesets import Layers, NodeSet


def claims_in_use(pods_on: Iterable[Iterable[Pod]]) -> set[str]:
    return {key for pods in pods_on for pod in pods if pod.claims for key in pod.claim_keys}


class _Stock:
    """The unbound volumes that suit one kind of claim, the smallest first."""

    def __init__(self, volumes: Iterable[Volume], matcher: Matcher) -> None:
        ranked = sorted(volumes, key=lambda each: (each.offer.size, each.name))
        self._left = {each.name: matcher.selected(each.affinity) for each in ranked}
        self.within_reach = Layers(self._left.values())

    def best_for(self, node: NodeSet) -> str | None:
        if not self.within_reach.at_least(1) & node:
            return None
        return next(name for name, nodes in self._left.items() if nodes & node)

    def remove(self, name: str) -> None:
        self.within_reach.remove(self._left.pop(name, 0))


class Bindings:
    """A late-binding claim takes a volume that exists, or else has one made."""

    def __init__(
        self, matcher: Matcher, pods_on: Sequence[Sequence[Pod]], volumes: Volumes
    ) -> None:
        self._matcher, self._pods_on, self._volumes = matcher, pods_on, volumes
        self._newly_used: set[str] = set()
        self._chosen: dict[str, NodeSet] = {}
        """For a claim that an added pod will get bound, that pod's node."""
        self._taken: set[str] = set()
        self._unbound: dict[str, dict[str, list[Volume]]] = {}
        self._stocks: dict[Hashable, _Stock] = {}
        self._provisioned: dict[tuple[str, int], NodeSet] = {}

    def rules(self, pod: Pod) -> Iterator[Rule]:
        larger = Counter[str]()
        for key, claim in reversed(self._claims(pod)):
            name = key.partition("/")[2]
            if claim.single_pod and (key in self._newly_used or key in self._in_use):
                yield 0, f"claim {name} is ReadWriteOncePod, and another pod has it"
            if (its_class := self._volumes.late_class(claim)) is None:
                continue
            nodes = self._provisioning(claim, its_class)
            if key in self._chosen:
                nodes = self._chosen[key]
            elif claim.selected_node:
                nodes &= self._matcher.named(claim.selected_node)
            elif promised := self._promised(key, claim):
                nodes |= self._matcher.selected(promised.affinity)
            else:
                # The pod's larger claims take volumes that would suit this one too.
                larger[claim.request.storage_class] += 1
                needed = larger[claim.request.storage_class]
                nodes |= self._stock(claim).within_reach.at_least(needed)
            yield nodes, f"claim {name} can get no volume there"

    def add(self, pod: Pod, position: int) -> None:
        for key, claim in self._claims(pod):
            self._newly_used.add(key)
            if key in self._chosen or not self._volumes.late_class(claim):
                continue
            node = self._chosen[key] = 1 << position
            is_settled = claim.selected_node or self._promised(key, claim)
            if not is_settled and (volume := self._stock(claim).best_for(node)):
                self._taken.add(volume)
                for stock in self._stocks.values():
                    stock.remove(volume)

    @cached_property
    def _in_use(self) -> set[str]:
        return claims_in_use(self._pods_on)

    def _claims(self, pod: Pod) -> list[tuple[str, Claim]]:
        """In the scheduler's order: the smallest first."""
        found = ((key, claim) for key in pod.claim_keys if (claim := self._volumes.claim(key)))
        return sorted(found, key=lambda pair: pair[1].request.size)

    def _provisioning(self, claim: Claim, its_class: StorageClass) -> NodeSet:
        name, size = key = claim.request.storage_class, claim.request.size
        if key not in self._provisioned:
            nodes = self._matcher.selected(its_class.allowed_topologies) if its_class.driver else 0
            if self._volumes.reports_capacity(its_class.driver):
                roomy = (each for each in self._volumes.capacities(name) if each.size >= size)
                nodes &= self._matcher.selected(tuple(t for each in roomy for t in each.nodes))
            self._provisioned[key] = nodes
        return self._provisioned[key]

    def _promised(self, key: str, claim: Claim) -> Volume | None:
        return next((each for each in self._unbound_for(claim, key) if each.suits(claim)), None)

    def _stock(self, claim: Claim) -> _Stock:
        if (kind := (claim.request, claim.selector)) not in self._stocks:
            free = (each for each in self._unbound_for(claim, "") if each.name not in self._taken)
            self._stocks[kind] = _Stock((v for v in free if v.suits(claim)), self._matcher)
        return self._stocks[kind]

    def _unbound_for(self, claim: Claim, promised_to: str) -> Sequence[Volume]:
        if (name := claim.request.storage_class) not in self._unbound:
            by_claim = self._unbound[name] = {}
            for volume in self._volumes.unbound(name):
                by_claim.setdefault(volume.claim, []).append(volume)
        return self._unbound[name].get(promised_to, ())
