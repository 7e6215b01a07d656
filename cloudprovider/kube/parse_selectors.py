"""From the API's several kinds of selector to the rules' own."""

import re
from collections.abc import Iterable, Iterator, Mapping

from cloudprovider.fleet.k8s.selectors import (
    ANY_NODE,
    NODE_NAME,
    NOTHING,
    AffinityTerm,
    NodeSelector,
    PodSelector,
    Requirement,
    Spread,
    Term,
)
from cloudprovider.kube.api import Json

_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)
_TOPOLOGY_LABELS = {
    f"{prefix}/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}
"""Each label, and its present name."""


def exact(labels: Mapping[str, str]) -> Term:
    return tuple(Requirement(key, "In", frozenset([value])) for key, value in labels.items())


def node_selector(required: Json | None, *, with_fields: bool = True) -> NodeSelector:
    """An empty or malformed term matches no node."""
    if required is None:
        return ANY_NODE
    terms = []
    for term in required.get("nodeSelectorTerms") or ():
        labels = _expressions(term.get("matchExpressions", ()))
        names = tuple(r._replace(key=NODE_NAME) for r in _expressions(term.get("matchFields", ())))
        valid = all(_LABEL_VALUE.fullmatch(value) for each in labels for value in each.values)
        if valid and (labels or names):
            terms.append(labels + names if with_fields else labels)
    return tuple(terms)


def zone_selectors(volume_labels: Mapping[str, str]) -> Iterator[NodeSelector]:
    """A volume's zone and region labels bind only nodes that have some such label."""
    unlabelled = tuple(Requirement(key, "DoesNotExist") for key in _TOPOLOGY_LABELS)
    for key, present_key in _TOPOLOGY_LABELS.items():
        zones = frozenset(zone.strip() for zone in volume_labels.get(key, "").split("__"))
        if all(zones):
            renamed = Requirement(key, "DoesNotExist"), Requirement(present_key, "In", zones)
            yield unlabelled, (Requirement(key, "In", zones),), renamed


def label_selector(selector: Json | None) -> Term:
    if selector is None:
        return NOTHING
    expressions = _expressions(selector.get("matchExpressions", ()))
    return exact(selector.get("matchLabels", {})) + expressions


def affinity_term(term: Json, namespace: str) -> AffinityTerm:
    """The API server has already merged `matchLabelKeys` into the selector."""
    by_labels = term.get("namespaceSelector")
    listed = term.get("namespaces") or ([namespace] if by_labels is None else [])
    pods = PodSelector(
        label_selector(term.get("labelSelector")),
        frozenset(listed),
        None if by_labels is None else label_selector(by_labels),
    )
    return AffinityTerm(pods, term["topologyKey"])


def spread(constraint: Json, metadata: Json) -> Spread:
    labels = metadata.get("labels", {})
    own = {key: labels[key] for key in constraint.get("matchLabelKeys", ()) if key in labels}
    term = label_selector(constraint.get("labelSelector")) + exact(own)
    return Spread(
        # Here, unlike anywhere else, an empty selector counts no pod.
        pods=PodSelector(term or NOTHING, frozenset([metadata["namespace"]])),
        topology_key=constraint["topologyKey"],
        max_skew=constraint["maxSkew"],
        min_domains=constraint.get("minDomains", 1),
        honors_affinity=constraint.get("nodeAffinityPolicy") != "Ignore",
        honors_taints=constraint.get("nodeTaintsPolicy") == "Honor",
    )


def _expressions(items: Iterable[Json]) -> Term:
    return tuple(
        Requirement(item["key"], item["operator"], frozenset(item.get("values", ())))
        for item in items
    )
