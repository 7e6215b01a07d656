"""Finding the pods that a selector chooses, and the selectors that choose a pod, with no scan."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.selectors import NamespaceLabels, PodSelector

T = TypeVar("T")
_Label = tuple[str, str]


def _keyholes(selector: PodSelector) -> Iterator[list[_Label]]:
    """Lists of labels. A pod that the selector chooses has one from each."""
    for each in selector.term:
        if each.operator == "In":
            yield [(each.key, value) for value in each.values]


class Replicas(NamedTuple):
    """Pods that no selector tells apart."""

    pod: Pod
    positions: list[int]


class Census:
    def __init__(
        self, pods_on: Iterable[Iterable[Pod]], namespaces: NamespaceLabels | None
    ) -> None:
        self._namespaces = namespaces
        alike: dict[Hashable, Replicas] = {}
        for position, pods in enumerate(pods_on):
            for pod in pods:
                # Equal labels are mostly one object. Where they are not, this only takes longer.
                key = pod.namespace, id(pod.labels), pod.deleted_by is None, pod.stays_with_node
                if (replicas := alike.get(key)) is None:
                    replicas = alike[key] = Replicas(pod, [])
                replicas.positions.append(position)
        self._all = alike.values()
        self._having: dict[_Label, list[Replicas]] = defaultdict(list)
        for replicas in self._all:
            for label in replicas.pod.labels.items():
                self._having[label].append(replicas)

    def chosen_by(self, selectors: Sequence[PodSelector]) -> Iterator[Replicas]:
        """By all of them."""
        narrowest = min(
            ([self._having[label] for label in each] for s in selectors for each in _keyholes(s)),
            key=lambda lists: sum(map(len, lists)),
            default=[self._all],
        )
        for some in narrowest:
            for replicas in some:
                if replicas.pod.is_chosen_by(selectors, self._namespaces):
                    yield replicas


class SelectorIndex(Generic[T]):
    """Values, each for the pods that all of some selectors choose."""

    def __init__(self, namespaces: NamespaceLabels | None) -> None:
        self._namespaces = namespaces
        self._filed: dict[_Label | None, list[tuple[Sequence[PodSelector], T]]] = {}

    def add(self, selectors: Sequence[PodSelector], value: T) -> None:
        quietest: Sequence[_Label | None] = min(
            (labels for selector in selectors for labels in _keyholes(selector)),
            key=lambda labels: sum(len(self._filed.get(label, ())) for label in labels),
            default=[None],
        )
        for label in quietest:
            self._filed.setdefault(label, []).append((selectors, value))

    def choosing(self, pod: Pod) -> list[T]:
        return [
            value
            for label in (None, *pod.labels.items())
            for selectors, value in self._filed.get(label, ())
            if pod.is_chosen_by(selectors, self._namespaces)
        ]
