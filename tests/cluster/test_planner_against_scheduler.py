"""Random nodes, pods and volumes, judged by the planner and then by the real kube-scheduler.

Each scenario keeps to its own nodes. A burst has one node or identical pods, since otherwise the
scheduler is free to pack it worse than the plan does. PLANNER_SEED tries other scenarios.
"""

import os
import random
from collections import Counter

import pytest

from cloudprovider.fleet.k8s.resources import amounts_of, format_amounts, total
from cloudprovider.growth.planner import Candidate, Volumes, explain, plan
from cloudprovider.kube import parse
from cloudprovider.sdk import GiB, MiB, Size
from tests.support.cluster import NODES, PODS
from tests.support.waiting import until

SEED = int(os.environ.get("PLANNER_SEED", "1"))
SCENARIOS = 120
SIZE, STEP = Size(2, 4 * GiB), 256 * MiB
CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"
VOLUMES = "/api/v1/persistentvolumes"
RUNTIMES = "/apis/node.k8s.io/v1/runtimeclasses"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
ZONE, OLD_ZONE = "topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"
WIDGET = "example.com/widget"


def make_claim(api, name, labels=None, bound=True, **volume):
    """A volume and its claim. Returns the entry for a pod's `volumes`."""
    modes, storage = {"accessModes": ["ReadWriteMany"]}, {"storage": "1Gi"}
    volume |= {"capacity": storage, "hostPath": {"path": "/data"}, **modes}
    api.create(VOLUMES, {"metadata": {"name": name, "labels": labels}, "spec": volume})
    annotations = {"pv.kubernetes.io/bind-completed": "yes"} if bound else {}
    claim = {"resources": {"requests": storage}, "volumeName": name, **modes}
    api.create(CLAIMS, {"metadata": {"name": name, "annotations": annotations}, "spec": claim})
    return {"name": "data", "persistentVolumeClaim": {"claimName": name}}


class Scenario:
    """Makes its nodes, bound pods and volumes at once, and its pending pods on `submit`."""

    def __init__(self, api, number):
        self.api, self.name = api, f"s{number}"
        self.rng = rng = random.Random(f"{SEED}/{number}")
        self.kind = rng.choice(["single"] * 4 + ["mixed burst", "identical burst"])
        count = 1 if self.kind == "mixed burst" else rng.choice([1, 1, 2, 3])
        self.nodes = [f"{self.name}-n{each}" for each in range(count)]
        self.largest = Size(rng.choice([4, 8, 12]), rng.choice([7, 12, 20]) * GiB)
        self.room = Size(rng.choice([2, 6, 99, 99]), rng.choice([3, 99, 99]) * GiB)
        for node in self.nodes:
            self._make_node(node)
            for each in range(rng.choice([1, 1, 2])):
                self._make_bound_pod(f"{node}-p{each}", node)
        pods = 1 if self.kind == "single" else rng.randint(2, 4)
        alike = self._pending("") if self.kind == "identical burst" else None
        self.specs = {f"{self.name}-p{n}": alike or self._pending(n) for n in range(pods)}

    def submit(self, name, spec):
        metadata = {"name": name, "labels": {"app": self.name}}
        self.api.create(PODS, {"metadata": metadata, "spec": spec})

    def _some(self, chance, **values):
        return {key: value for key, value in values.items() if self.rng.random() < chance}

    def _make_node(self, name):
        pick = self.rng.choice
        labels = {"scenario": self.name, "hostname": name} | self._some(
            0.75, disk=pick(["ssd", "hdd"]), cores=pick(["4", "16", "many"]), **{ZONE: pick("ab")}
        )
        effect = pick(["NoSchedule", "NoExecute", "PreferNoSchedule"])
        taints = [{"key": "team", "value": pick("ab"), "effect": effect}]
        offered = {"cpu": "1900m", "memory": "3700Mi", "pods": pick(["2", "4", "110", "110"])}
        offered |= {"ephemeral-storage": "10Gi", WIDGET: pick("012")}
        status = {"capacity": offered, "conditions": [{"type": "Ready", "status": "True"}]}
        spec = self._some(0.35, taints=taints) | self._some(0.04, unschedulable=True)
        metadata = {"name": name, "labels": labels}
        self.api.create(NODES, {"metadata": metadata, "spec": spec, "status": status})

    def _container(self, name, cpu, memory):
        pick = self.rng.choice
        port = {"containerPort": 80, "hostPort": 80, "protocol": pick(["TCP", "TCP", "UDP"])}
        port |= self._some(0.5, hostIP=pick(["127.0.0.1", "127.0.0.2"]))
        limits = self._some(0.08, **{WIDGET: "1", "ephemeral-storage": "6Gi"})
        requests = {"cpu": f"{self.rng.randint(*cpu)}m", "memory": f"{self.rng.randint(*memory)}Mi"}
        resources = {"requests": requests, "limits": limits}
        ports = self._some(0.35 if name == "main" else 0, ports=[port])
        return {"name": name, "image": "pause", "resources": resources, **ports}

    def _sized(self, cpu, memory):
        spec = {"containers": [self._container("main", cpu, memory)], "initContainers": []}
        for each in range(self.rng.choice([0, 0, 1, 2])):
            if self.rng.random() < 0.5:
                sidecar = self._container(f"side{each}", (50, 300), (50, 500))
                spec["initContainers"].append(sidecar | {"restartPolicy": "Always"})
            else:
                spec["initContainers"].append(self._container(f"init{each}", cpu, memory))
        whole = {"requests": {"cpu": f"{cpu[1] + 600}m"}}
        return spec | self._some(0.15, resources=whole, runtimeClassName="heavy")

    def _make_bound_pod(self, name, node):
        resize = self.rng.choice(
            [None] * 6 + ["InProgress", "Deferred", "Infeasible", "Infeasible"]
        )
        spec = self._sized((200, 900), (200, 1800)) | {"nodeName": node}
        if resize == "Infeasible":
            spec["containers"] = [self._container("main", (3000, 4000), (4000, 6000))]
            spec.pop("resources", None)
        term = {"labelSelector": {"matchLabels": {"app": self.name}}, "topologyKey": "hostname"}
        spec |= self._some(0.03, affinity={"podAntiAffinity": {REQUIRED: [term]}})
        self.api.create(PODS, {"metadata": {"name": name}, "spec": spec})
        if resize:
            held, allocated = (self._container("", (100, 1200), (100, 2000)) for _ in range(2))
            state = {"name": "main", "resources": {"requests": held["resources"]["requests"]}}
            state["allocatedResources"] = allocated["resources"]["requests"]
            pending = [{"type": "PodResizePending", "status": "True", "reason": resize}]
            status = {
                "containerStatuses": [state],
                "conditions": [] if resize == "InProgress" else pending,
            }
            self.api.patch(f"{PODS}/{name}/status", {"status": status})

    def _selector(self):
        pick = self.rng.choice

        def term():
            key, operator, *values = pick(
                [
                    ("disk", pick(["In", "NotIn"]), pick(["ssd", "hdd"])),
                    (ZONE, pick(["In", "NotIn"]), pick("ab"), "c"),
                    (pick(["disk", ZONE]), pick(["Exists", "DoesNotExist"])),
                    ("cores", pick(["Gt", "Lt"]), pick(["4", "8", "16"])),
                ]
            )
            name = {"key": "metadata.name", "operator": pick(["In", "NotIn"])}
            labels = {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}
            fields = {"matchFields": [name | {"values": [pick(self.nodes)]}]}
            return pick([labels, labels, labels, fields, labels | fields, {}])

        return {"nodeSelectorTerms": [term() for _ in range(pick([1, 2, 2]))]}

    def _make_claim(self, name):
        pick = self.rng.choice
        labels = self._some(0.5, **{pick([ZONE, OLD_ZONE]): pick(["a", "b", "a__b"])})
        affinity = self._some(0.6, nodeAffinity={"required": self._selector()})
        return make_claim(self.api, name, labels, bound=self.rng.random() < 0.9, **affinity)

    def _pending(self, suffix):
        pick = self.rng.choice
        cpu, memory = pick([((1500, 3000), (100, 4000)), ((100, 2000), (3000, 6000))])
        toleration = pick(
            [
                {"operator": "Exists"},
                {"key": "team", "operator": "Exists"},
                {"key": "team", "value": pick("ab")},
            ]
        ) | self._some(0.3, effect=pick(["NoSchedule", "NoExecute"]))
        spec = self._sized(cpu, memory)
        spec["nodeSelector"] = {"scenario": self.name} | self._some(0.15, disk="ssd")
        spec |= self._some(0.6, tolerations=[toleration])
        spec |= self._some(0.4, affinity={"nodeAffinity": {REQUIRED: self._selector()}})
        if self.rng.random() < 0.3:
            spec["volumes"] = [self._make_claim(f"{self.name}-v{suffix}")]
        return spec


@pytest.fixture
def api(cluster):
    api = cluster.api
    overhead = {"podFixed": {"cpu": "250m", "memory": "200Mi"}}
    api.create(RUNTIMES, {"metadata": {"name": "heavy"}, "handler": "vm", "overhead": overhead})
    yield api
    for path in (PODS, NODES, RUNTIMES, CLAIMS, VOLUMES):
        api.delete(path)
    for path in (CLAIMS, VOLUMES):
        for item in api.items(path):
            api.patch(f"{path}/{item['metadata']['name']}", {"metadata": {"finalizers": None}})


def pods_by_name(api):
    return {pod.name: pod for pod in map(parse.pod, api.items(PODS))}


def judged(api, names):
    """Every pod, once the scheduler has bound or refused each of these."""

    def verdicts():
        pods = pods_by_name(api)
        return all(pods[name].node or pods[name].stuck for name in names) and pods

    return until(verdicts, "the scheduler's verdicts", interval=0.5)


def catch_up(cluster, name):
    """Watches keep their order, so once the newest node and claim are used, all have been seen."""
    cluster.create_node(name, labels={"marker": name})
    cluster.create_pod(name, nodeSelector={"marker": name}, volumes=[make_claim(cluster.api, name)])
    until(lambda: cluster.pod(name)["spec"].get("nodeName"), "the scheduler to catch up")


def read_cluster(api, scenarios, pods):
    """The arguments of `plan` after the first."""
    nodes = {node.name: node for node in map(parse.node, api.items(NODES))}
    claims = {
        f"default/{item['metadata']['name']}": parse.claim(item) for item in api.items(CLAIMS)
    }
    volumes = {item["metadata"]["name"]: parse.volume(item) for item in api.items(VOLUMES)}
    candidates = [
        Candidate(
            machine=name,
            host=("kvm", scenario.name),
            node=nodes[name],
            pods=[pod for pod in pods.values() if pod.node == name],
            size=SIZE,
            largest=scenario.largest,
            memory_step=STEP,
            allocatable=nodes[name].resources.allocatable,
        )
        for scenario in scenarios
        for name in scenario.nodes
    ]
    room = {("kvm", scenario.name): scenario.room for scenario in scenarios}
    repellers = [pod for pod in pods.values() if pod.repels]
    return candidates, room, Volumes(claims.get, volumes.get), repellers


def show(api, candidate, size):
    offered = format_amounts(total([candidate.allocatable, amounts_of(size - SIZE)]))
    status = {"capacity": offered, "allocatable": offered}
    api.patch(f"{NODES}/{candidate.machine}/status", {"status": status})


def nearly_enough(scenario, growth, reasons, candidates):
    """Sizes at which, if the planner is right, a scenario's only pod still cannot be bound."""
    if growth:
        less = Size(1, 0) if growth.size.cpu > SIZE.cpu else Size(0, STEP)
        return {growth.machine: growth.size - less}
    if any("anti-affinity" in reason for reason in reasons):
        return {}
    most = SIZE + scenario.room
    most = Size(min(most.cpu, scenario.largest.cpu), min(most.memory, scenario.largest.memory))
    return {name: most for name in scenario.nodes if not candidates[name].node.unschedulable}


def test_the_scheduler_binds_what_is_planned_and_nothing_with_less(cluster, api):
    scenarios = [Scenario(api, number) for number in range(SCENARIOS)]
    catch_up(cluster, "made")
    owners = {name: scenario for scenario in scenarios for name in scenario.specs}
    for name, scenario in owners.items():
        scenario.submit(name, scenario.specs[name])
    pods = judged(api, owners)
    stuck = [pods[name] for name in owners if pods[name].stuck]
    given = read_cluster(api, scenarios, pods)
    candidates = {each.machine: each for each in given[0]}

    result = plan(stuck, *given)

    assert not result.fitting, "the scheduler has refused these pods the room that there is"
    planned = {pod.name: growth for growth in result.growths for pod in growth.pods}
    reasons = {pod.name: explain(pod, *given) for pod in stuck}
    singles = [pod.name for pod in stuck if owners[pod.name].kind == "single"]
    assert [name for name in singles if (name in planned) == bool(reasons[name])] == []

    # A refusal leaves no new trace on a pod that was refused before, so fresh copies are judged.
    for pod in stuck:
        if pod.name not in planned:
            cluster.delete_pod(pod.name)
    for name in singles:
        sizes = nearly_enough(owners[name], planned.get(name), reasons[name], candidates)
        for machine, size in sizes.items():
            show(api, candidates[machine], size)
    catch_up(cluster, "nearly")
    copies = {f"{name}-copy": name for name in singles}
    for copy, name in copies.items():
        owners[name].submit(copy, owners[name].specs[name])
    pods = judged(api, copies)
    bound = [name for name in (*singles, *copies) if name in pods and pods[name].node]
    assert {name: reasons[copies.get(name, name)] for name in bound} == {}
    for copy, name in copies.items():
        if name in planned:
            cluster.delete_pod(copy)

    for growth in result.growths:
        show(api, candidates[growth.machine], growth.size)

    def unbound():
        pods = pods_by_name(api)
        return [name for name in planned if not pods[name].node]

    try:
        until(lambda: not unbound(), interval=0.5)
    finally:
        assert unbound() == []
    pods = pods_by_name(api)
    assert [n for n in singles if n in planned and pods[n].node != planned[n].machine] == []
    check_coverage(result, owners, reasons)


def check_coverage(result, owners, reasons):
    """Each rule has both let a pod through and stopped one."""
    specs = [owners[pod.name].specs[pod.name] for growth in result.growths for pod in growth.pods]
    used = Counter(key for spec in specs for key, value in spec.items() if value)
    assert len(specs) >= SCENARIOS // 4
    assert sum(len(growth.pods) > 1 for growth in result.growths) >= 3
    rules = "affinity tolerations volumes initContainers resources runtimeClassName"
    assert [rule for rule in rules.split() if not used[rule]] == []
    said = " ".join(reason for each in reasons.values() for reason in each)
    stops = ["affinity does", "taint", "elsewhere", "host port", "many pods", "ceiling", "no room"]
    assert [stop for stop in stops if stop not in said] == []
