"""Random nodes, and pods that ask things of a node. PLANNER_SEED makes others."""

import os
import random

from cloudprovider.sdk import GiB, MiB, Size
from tests.support.cluster import CLAIMS, NODES, PODS, VOLUMES

SEED = int(os.environ.get("PLANNER_SEED", "1"))
SIZE, STEP = Size(2, 4 * GiB), 256 * MiB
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
