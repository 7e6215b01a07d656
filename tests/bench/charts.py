"""The site's nodes and pods, with the rules that real charts have, as the provider parses them."""

from cloudprovider.fleet.k8s.names import HOSTNAME_LABEL, ZONE_LABEL
from cloudprovider.fleet.k8s.volumes import Claim, Storage, StorageClass, Volumes
from cloudprovider.kube import parse
from cloudprovider.sdk import GiB, Size
from tests.bench.shape import CPU, MEMORY_GIB, node_labels, resident_pod
from tests.support.cluster import claiming
from tests.support.planner import machine, one_of
from tests.support.scenarios import REQUIRED

MIXES = {
    "no such rules": [()],
    "rules as in charts": [
        ("apart", "claim"),
        ("spread", "claim"),
        ("claim",),
        ("claim",),
        *[()] * 4,
    ],
    "every pod has rules": [("apart", "claim"), ("spread", "claim"), ("near", "spread", "apart")],
}
"""Each workload's rules, in turn. In charts, a quarter keep apart and half have a claim."""

_SIZE, _DRIVER = Size(CPU, MEMORY_GIB * GiB), "disk.example.com"
_REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def site(shape, mix):
    """The stuck pods, the candidates and the volumes."""
    pending = (shape.pending_pod(number) for number in range(shape.pending))
    pods = [_parsed(_with_rules(item, MIXES[mix]) | {"status": _REFUSED}) for item in pending]
    candidates = [_candidate(shape, number) for number in range(shape.machines)]
    claim = Claim(request=Storage("late", GiB))
    zones = ((one_of(ZONE_LABEL, "z0", "z1"),),)
    late = StorageClass(driver=_DRIVER, binds_late=True, allowed_topologies=zones)
    claims = {key: claim for pod in pods for key in pod.claim_keys}
    limits = {each.machine: {_DRIVER: 25} for each in candidates}
    volumes = Volumes(claims.get, storage_class={"late": late}.get, attach_limits=limits.get)
    return pods, candidates, volumes


def _candidate(shape, number):
    name = f"team{number // shape.in_a_group}-{number}"
    return machine(
        name,
        pods=[_parsed(resident_pod(name))],
        size=_SIZE,
        largest=_SIZE + _SIZE,
        host=("sim", f"host-{number % len(shape.hosts)}"),
        labels=node_labels(name) | {ZONE_LABEL: f"z{number % 3}"},
    )


def _with_rules(item, turns):
    metadata, spec = item["metadata"], item["spec"]
    rules = turns[int(metadata["labels"]["app"].removeprefix("app-")) % len(turns)]
    own, affinity = {"labelSelector": {"matchLabels": metadata["labels"]}}, {}
    if "apart" in rules:
        affinity["podAntiAffinity"] = {REQUIRED: [own | {"topologyKey": HOSTNAME_LABEL}]}
    if "near" in rules:
        residents = {"labelSelector": {"matchLabels": {"app": "resident"}}}
        affinity["podAffinity"] = {REQUIRED: [residents | {"topologyKey": ZONE_LABEL}]}
    if "spread" in rules:
        hard = {"topologyKey": ZONE_LABEL, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        spec["topologySpreadConstraints"] = [own | hard]
    if "claim" in rules:
        spec["volumes"] = claiming(metadata["name"])
    return item | {"spec": spec | {"affinity": affinity}}


def _parsed(item):
    metadata = item["metadata"] | {"namespace": "default", "uid": item["metadata"]["name"]}
    return parse.pod(item | {"metadata": metadata})
