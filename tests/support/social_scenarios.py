"""Random pods whose place depends on other pods, and on storage that is yet to be bound.

A scenario has labels, topology keys, a class and a driver of its own, so that it meets no other.
"""

import random

from cloudprovider.sdk import GiB, Size
from tests.support.cluster import CLAIMS, CLASSES, NODES, PODS, VOLUMES, pod_spec
from tests.support.scenarios import REQUIRED, SEED

_STORAGE = "/apis/storage.k8s.io/v1"
DRIVERS, CSI_NODES = f"{_STORAGE}/csidrivers", f"{_STORAGE}/csinodes"
ATTACHMENTS = f"{_STORAGE}/volumeattachments"
CAPACITIES = f"{_STORAGE}/namespaces/default/csistoragecapacities"
COLLECTIONS = CLASSES, DRIVERS, CSI_NODES, ATTACHMENTS, CAPACITIES
NEIGHBOURS = "neighbours"


def make_namespaces(api):
    if not api.find(f"/api/v1/namespaces/{NEIGHBOURS}"):
        api.create("/api/v1/namespaces", {"metadata": {"name": NEIGHBOURS, "labels": {"a": "b"}}})


class SocialScenario:
    """Makes all but its pending pods at once. A burst is of identical pods, with one rule."""

    RULES = ("affinity", "anti_affinity", "spread", "late_binding", "single_pod", "attach_limit")
    largest, room = Size(8, 16 * GiB), Size(99, 99 * GiB)

    def __init__(self, api, number):
        self.api, self.name = api, f"r{number}"
        self.rng = rng = random.Random(f"{SEED}/social/{number}")
        self._zone, self._host, self._app = (f"{self.name}/{k}" for k in ("zone", "host", "app"))
        self._driver = f"{self.name}.example.com"
        self._every_node = [f"{self.name}-n{each}" for each in range(rng.randint(2, 4))]
        self.nodes = self._every_node[: rng.randint(1, len(self._every_node))]
        """The others cannot grow, but their pods count."""
        self._residents, self._round = 0, number // len(self.RULES)
        pods = rng.choice([1, 1, 3, 4])
        self.rules = {self.RULES[number % len(self.RULES)]}
        self.rules |= {rng.choice(self.RULES[:3]) for _ in range(rng.choice([0, 1]) * (pods == 1))}
        self._labels = {self._app: "web", "version": "2"}
        for node in self._every_node:
            self._make_node(node, is_full=node not in self.nodes or rng.random() < 0.8 or pods == 1)
        self.specs = {
            f"{self.name}-p{n}": pod_spec(cpu="1500m", nodeSelector={"scenario": self.name})
            for n in range(pods)
        }
        self._each_gets(**self._some(0.3, nodeSelector={"scenario": self.name, "disk": "ssd"}))
        for rule in sorted(self.rules):
            getattr(self, f"_with_{rule}")()

    def submit(self, name, spec):
        self.api.create(PODS, {"metadata": {"name": name, "labels": self._labels}, "spec": spec})

    def _some(self, chance, **values):
        return {key: value for key, value in values.items() if self.rng.random() < chance}

    def _each_gets(self, **keys):
        for spec in self.specs.values():
            spec |= keys | {"affinity": spec.get("affinity", {}) | keys.get("affinity", {})}

    def _make_node(self, name, is_full):
        pick = self.rng.choice
        labels = {"scenario": self.name, self._host: name}
        labels |= self._some(0.85, disk="ssd", **{self._zone: pick("ab")})
        offered = {"cpu": "1900m", "memory": "3700Mi", "pods": "110"}
        status = {"capacity": offered, "conditions": [{"type": "Ready", "status": "True"}]}
        spec = self._some(0.1, taints=[{"key": "team", "effect": "NoSchedule"}])
        metadata = {"name": name, "labels": labels}
        self.api.create(NODES, {"metadata": metadata, "spec": spec, "status": status})
        if is_full or "spread" not in self.rules:
            self._make_resident(name, cpu="1")

    def _make_resident(self, node, cpu="1m", labels=None, namespace="default", **spec):
        self._residents += 1
        metadata = {"name": f"{self.name}-b{self._residents}", "labels": labels}
        pods = f"/api/v1/namespaces/{namespace}/pods"
        self.api.create(pods, {"metadata": metadata, "spec": pod_spec(cpu, nodeName=node, **spec)})
        return f"{pods}/{metadata['name']}"

    def _scatter(self, most, **spec):
        pick = self.rng.choice
        for _ in range(self.rng.randint(0, most)):
            labels = {self._app: pick(["web", "web", "db"]), "version": pick("122")}
            namespace = pick(["default"] * 3 + [NEIGHBOURS])
            path = self._make_resident(pick(self._every_node), "1m", labels, namespace, **spec)
            if self.rng.random() < 0.15:
                # With no kubelet, it stays terminating.
                self.api.patch(path, {"metadata": {"finalizers": ["example.com/stay"]}})
                self.api.delete(path)

    def _selector(self):
        pick = self.rng.choice
        exists = {"key": self._app, "operator": "Exists"}
        not_db = {"key": self._app, "operator": "NotIn", "values": ["db"]}
        exact = ({"matchLabels": {self._app: app}} for app in ("web", "web", "db"))
        return pick(
            [*exact, {"matchExpressions": [exists]}, {"matchExpressions": [exists, not_db]}]
        )

    def _term(self):
        pick = self.rng.choice
        term = {"labelSelector": self._selector(), "topologyKey": pick([self._zone, self._host])}
        term |= self._some(0.2, matchLabelKeys=["version"], namespaces=[NEIGHBOURS])
        selectors = {}, {"matchLabels": {"a": "b"}}, {"matchLabels": {"a": "c"}}
        return term | self._some(0.25, namespaceSelector=pick(selectors))

    def _several(self, make):
        return [make() for _ in range(self.rng.choice([1, 2]) if len(self.specs) == 1 else 1)]

    def _with_affinity(self):
        self._scatter(3)
        self._each_gets(affinity={"podAffinity": {REQUIRED: self._several(self._term)}})

    def _with_anti_affinity(self):
        self._scatter(2)
        self._scatter(1, affinity={"podAntiAffinity": {REQUIRED: [self._term()]}})
        if self.rng.random() < 0.8:
            self._each_gets(affinity={"podAntiAffinity": {REQUIRED: self._several(self._term)}})

    def _with_spread(self):
        pick, keys = self.rng.choice, self.rng.sample([self._zone, self._host], 2)

        def constraint():
            hard = {"whenUnsatisfiable": "DoNotSchedule", "topologyKey": keys.pop()}
            hard |= {"maxSkew": pick([1, 1, 2]), "labelSelector": self._selector()}
            hard |= self._some(0.25, minDomains=pick([2, 3]), matchLabelKeys=["version"])
            return hard | self._some(0.3, nodeAffinityPolicy="Ignore", nodeTaintsPolicy="Honor")

        self._scatter(4)
        for _ in range(pick([0, 1, 2])):
            self._make_resident(self.nodes[0], labels=self._labels)
        self._each_gets(topologySpreadConstraints=self._several(constraint))

    def _make_volume(self, name, size=1, modes=("ReadWriteOnce",), labels=None, **spec):
        spec |= {"capacity": {"storage": f"{size}Gi"}, "accessModes": modes}
        spec |= {
            "storageClassName": self.name,
            "csi": {"driver": self._driver, "volumeHandle": name},
        }
        self.api.create(VOLUMES, {"metadata": {"name": name, "labels": labels}, "spec": spec})

    def _make_claim(self, name, size=1, modes=("ReadWriteOnce",), bound=False, **spec):
        """Returns the entry for a pod's `volumes`."""
        metadata = {"name": name}
        spec |= {"resources": {"requests": {"storage": f"{size}Gi"}}, "accessModes": modes}
        if bound:
            self._make_volume(name, size, modes)
            metadata["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
            spec["volumeName"] = name
        spec["storageClassName"] = self.name
        self.api.create(CLAIMS, {"metadata": metadata, "spec": spec})
        return {"name": name, "persistentVolumeClaim": {"claimName": name}}

    def _make_class(self, provisioner, **keys):
        late = {"metadata": {"name": self.name}, "volumeBindingMode": "WaitForFirstConsumer"}
        self.api.create(CLASSES, late | {"provisioner": provisioner, **keys})

    def _with_late_binding(self):
        pick, is_static = self.rng.choice, self.rng.random() < 0.5
        zones = [{"matchLabelExpressions": [{"key": self._zone, "values": [pick("ab")]}]}]
        provisioner = "kubernetes.io/no-provisioner" if is_static else self._driver
        self._make_class(provisioner, **self._some(0.5, allowedTopologies=zones))
        if not is_static and self.rng.random() < 0.5:
            self._report_capacity()
        for number in range(self.rng.randint(1, 5) if is_static else pick([0, 0, 1])):
            here = {"key": self._host, "operator": "In", "values": [pick(self._every_node)]}
            affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}}
            name, labels = f"{self.name}-free{number}", self._some(0.7, fast="yes")
            modes = [pick(["ReadWriteOnce"] * 5 + ["ReadOnlyMany"])]
            self._make_volume(name, pick([1, 5, 9]), modes, labels, nodeAffinity=affinity)
            self.api.patch(f"{VOLUMES}/{name}/status", {"status": {"phase": "Available"}})
        sizes = self._several(lambda: pick([1, 1, 5]))
        choosy = self._some(0.25, selector={"matchLabels": {"fast": "yes"}})
        for pod, spec in self.specs.items():
            claims = (
                self._make_claim(f"{pod}-{n}", size, **choosy) for n, size in enumerate(sizes)
            )
            spec["volumes"] = list(claims)

    def _report_capacity(self):
        self.api.create(
            DRIVERS, {"metadata": {"name": self._driver}, "spec": {"storageCapacity": True}}
        )
        for node in self._every_node:
            left = {"capacity": self.rng.choice(["0", "2Gi", "9Gi"]), "storageClassName": self.name}
            left |= {
                "metadata": {"name": node},
                "nodeTopology": {"matchLabels": {self._host: node}},
            }
            self.api.create(CAPACITIES, left | self._some(0.2, maximumVolumeSize="1Gi"))

    def _with_single_pod(self):
        claim = self._make_claim(self.name, modes=["ReadWriteOncePod"], bound=True)
        if self._round % 2 == 0:
            self._make_resident(self.rng.choice(self._every_node), volumes=[claim])
        self._each_gets(volumes=[claim])

    def _with_attach_limit(self):
        pick = self.rng.choice
        self._make_class(self._driver)
        common = self._make_claim(f"{self.name}-common", modes=["ReadWriteMany"], bound=True)
        for node in self.nodes:
            driver = {"name": self._driver, "nodeID": node}
            driver |= self._some(0.9, allocatable={"count": pick([1, 2, 3])})
            self.api.create(CSI_NODES, {"metadata": {"name": node}, "spec": {"drivers": [driver]}})
            own = self._make_claim(f"{node}-own", bound=True)
            self._make_resident(node, volumes=pick([[], [own], [common], [own, common]]))
            if self.rng.random() < 0.4:
                source = {"persistentVolumeName": own["name"]}
                spec = {"attacher": self._driver, "nodeName": node, "source": source}
                self.api.create(ATTACHMENTS, {"metadata": {"name": node}, "spec": spec})
        is_bound, also = pick([True, False]), pick([[], [common]])
        for pod, spec in self.specs.items():
            spec["volumes"] = [self._make_claim(pod, bound=is_bound), *also]
