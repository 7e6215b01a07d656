"""How pods and volumes choose nodes, and how pods choose pods."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from cloudprovider.fleet.k8s.nodes import NodeTaint

NODE_NAME = ":name"
"""The key under which `matchFields` sees a Node's name. No label can have it."""

_INTEGER = re.compile(r"[0-9]+")


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str] = frozenset()

    def accepts(self, value: str | None) -> bool:
        """`value` is None where the label is missing."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if len(self.values) == 1:
                number, bound = _integer(value), _integer(*self.values)
                if number is not None and bound is not None:
                    return number > bound if self.operator == "Gt" else number < bound
        return False


def _integer(text: str | None) -> int | None:
    return int(text) if text and _INTEGER.fullmatch(text) and int(text) < 2**63 else None


Term = tuple[Requirement, ...]
"""All must hold."""

NodeSelector = tuple[Term, ...]
"""Any one must hold."""

ANY_NODE: NodeSelector = ((),)


NOTHING: Term = (Requirement("", "In"),)

NamespaceLabels = Callable[[str], Mapping[str, str] | None]


def holds(term: Term, labels: Mapping[str, str]) -> bool:
    return all(each.accepts(labels.get(each.key)) for each in term)


class PodSelector(NamedTuple):
    term: Term
    namespaces: frozenset[str] = frozenset()
    namespace_term: Term | None = None
    """Chooses further namespaces by their labels."""

    def covers(self, namespace: str, labels_of: NamespaceLabels | None) -> bool:
        """While namespaces cannot be read, any may have the labels."""
        if self.namespace_term is None or namespace in self.namespaces:
            return namespace in self.namespaces
        return labels_of is None or holds(self.namespace_term, labels_of(namespace) or {})


class AffinityTerm(NamedTuple):
    pods: PodSelector
    topology_key: str


class Spread(NamedTuple):
    """A topology spread constraint that must be met."""

    pods: PodSelector
    topology_key: str
    max_skew: int = 1
    min_domains: int = 1
    honors_affinity: bool = True
    honors_taints: bool = False


class Toleration(NamedTuple):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: NodeTaint) -> bool:
        if self.key not in ("", taint.key) or self.effect not in ("", taint.effect):
            return False
        return self.operator == "Exists" or (self.operator, self.value) == ("Equal", taint.value)
