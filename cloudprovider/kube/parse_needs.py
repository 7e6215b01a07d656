"""The parts of a pod's spec that say where it may run."""

import sys
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import TypeVar

from cloudprovider.fleet.k8s.pods import ANY_ADDRESS, HostPort, Needs
from cloudprovider.fleet.k8s.selectors import PodSelector, Toleration
from cloudprovider.kube.api import Json
from cloudprovider.kube.parse_requests import is_sidecar
from cloudprovider.kube.parse_selectors import exact, node_selector, pod_selectors

T = TypeVar("T", bound=Hashable)

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_EXCLUSIVE_DISKS = {"awsElasticBlockStore", "gcePersistentDisk", "iscsi", "rbd"}


def needs(item: Json) -> Needs:
    metadata, spec = item["metadata"], item["spec"]
    volumes = spec.get("volumes", ())
    labels = metadata.get("labels", {})
    return Needs(
        labels=_shared_labels(tuple((sys.intern(k), sys.intern(v)) for k, v in labels.items())),
        node_selector=_shared(exact(spec.get("nodeSelector", {}))),
        node_affinity=_shared(node_selector(_affinity(spec, "nodeAffinity").get(_REQUIRED))),
        tolerations=_shared(
            tuple(
                Toleration(**{key: each[key] for key in Toleration._fields if each.get(key)})
                for each in spec.get("tolerations", ())
            )
        ),
        claims=tuple(
            claim["claimName"] for each in volumes if (claim := each.get("persistentVolumeClaim"))
        ),
        ephemeral_claims=tuple(
            f"{metadata['name']}-{each['name']}" for each in volumes if "ephemeral" in each
        ),
        unmodelled=_unmodelled(spec, item.get("status", {})),
    )


def ports(spec: Json) -> tuple[HostPort, ...]:
    lasting = (*spec["containers"], *filter(is_sidecar, spec.get("initContainers", ())))
    found = (
        HostPort(port["hostPort"], port.get("protocol", "TCP"), port.get("hostIP") or ANY_ADDRESS)
        for container in lasting
        for port in container.get("ports", ())
        if port.get("hostPort")
    )
    return _shared(tuple(found))


def repels(spec: Json, namespace: str) -> tuple[PodSelector, ...]:
    terms = _affinity(spec, "podAntiAffinity").get(_REQUIRED, ())
    return _shared(tuple(pod_selectors(terms, namespace)))


def _unmodelled(spec: Json, status: Json) -> tuple[str, ...]:
    spread = spec.get("topologySpreadConstraints", ())
    rules = {
        "required pod affinity": _affinity(spec, "podAffinity").get(_REQUIRED),
        "required pod anti-affinity": _affinity(spec, "podAntiAffinity").get(_REQUIRED),
        "a hard topology spread": any(s["whenUnsatisfiable"] != "ScheduleAnyway" for s in spread),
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


def _shared(value: T) -> T:
    return _first_seen(value)  # type: ignore[return-value]


@lru_cache(maxsize=8192)
def _first_seen(value: Hashable) -> Hashable:
    return value


@lru_cache(maxsize=8192)
def _shared_labels(labels: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    return dict(labels)
