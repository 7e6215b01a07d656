"""The parts of a pod's spec that say where it may run."""

from cloudprovider.fleet.k8s.pods import ANY_ADDRESS, HostPort, Needs
from cloudprovider.fleet.k8s.selectors import AffinityTerm, Spread, Toleration
from cloudprovider.kube.api import Json
from cloudprovider.kube.parse_requests import is_sidecar
from cloudprovider.kube.parse_selectors import affinity_term, exact, node_selector, spread
from cloudprovider.kube.sharing import shared

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_EXCLUSIVE_DISKS = {"awsElasticBlockStore", "gcePersistentDisk", "iscsi", "rbd"}


def needs(item: Json) -> Needs:
    metadata, spec = item["metadata"], item["spec"]
    found = Needs(
        node_selector=shared(exact(spec.get("nodeSelector", {}))),
        node_affinity=shared(node_selector(_affinity(spec, "nodeAffinity").get(_REQUIRED))),
        tolerations=shared(
            tuple(
                Toleration(**{key: each[key] for key in Toleration._fields if each.get(key)})
                for each in spec.get("tolerations", ())
            )
        ),
        affinity=_terms(spec, "podAffinity", metadata["namespace"]),
        ephemeral_claims=_ephemeral_claims(item),
        unmodelled=_unmodelled(spec, item.get("status", {})),
    )
    return shared(found)


def claims(item: Json) -> tuple[str, ...]:
    sources = (each.get("persistentVolumeClaim") for each in item["spec"].get("volumes", ()))
    return (*(source["claimName"] for source in sources if source), *_ephemeral_claims(item))


def ports(spec: Json) -> tuple[HostPort, ...]:
    lasting = (*spec["containers"], *filter(is_sidecar, spec.get("initContainers", ())))
    found = (
        HostPort(port["hostPort"], port.get("protocol", "TCP"), port.get("hostIP") or ANY_ADDRESS)
        for container in lasting
        for port in container.get("ports", ())
        if port.get("hostPort")
    )
    return shared(tuple(found))


def repels(spec: Json, namespace: str) -> tuple[AffinityTerm, ...]:
    return _terms(spec, "podAntiAffinity", namespace)


def spreads(spec: Json, metadata: Json) -> tuple[Spread, ...]:
    every = spec.get("topologySpreadConstraints", ())
    hard = (each for each in every if each["whenUnsatisfiable"] != "ScheduleAnyway")
    return shared(tuple(spread(each, metadata) for each in hard))


def _terms(spec: Json, kind: str, namespace: str) -> tuple[AffinityTerm, ...]:
    terms = _affinity(spec, kind).get(_REQUIRED, ())
    return shared(tuple(affinity_term(term, namespace) for term in terms))


def _ephemeral_claims(item: Json) -> tuple[str, ...]:
    pod, volumes = item["metadata"]["name"], item["spec"].get("volumes", ())
    return tuple(f"{pod}-{each['name']}" for each in volumes if "ephemeral" in each)


def _unmodelled(spec: Json, status: Json) -> tuple[str, ...]:
    rules = {
        "resource claims": spec.get("resourceClaims"),
        "scheduling gates": spec.get("schedulingGates"),
        "a scheduling group": spec.get("schedulingGroup") or spec.get("workloadRef"),
        "another scheduler": spec.get("schedulerName", "default-scheduler") != "default-scheduler",
        "a nominated node": status.get("nominatedNodeName"),
        "an inline disk": any(_EXCLUSIVE_DISKS & each.keys() for each in spec.get("volumes", ())),
    }
    return tuple(rule for rule, present in rules.items() if present)


def _affinity(spec: Json, kind: str) -> Json:
    found: Json = spec.get("affinity", {}).get(kind, {})
    return found
