"""One real control plane for the whole session. Import both fixtures into a conftest.py."""

import contextlib
import functools
import tempfile
from pathlib import Path

import pytest

from testbed import tools
from testbed.api import ApiError
from testbed.controlplane import TOKEN_SECRETS, ControlPlane
from testbed.errors import SetupError
from tests.support import machine
from tests.support.waiting import until

NODES = "/api/v1/nodes"
PODS = "/api/v1/namespaces/default/pods"
VOLUMES = "/api/v1/persistentvolumes"
CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
APPS = "/apis/apps/v1/namespaces/default"
# Not the node lifecycle controller: it would take simulated kubelets, with no heartbeat, for dead.
CONTROLLERS = (
    "bootstrapsigner",
    "tokencleaner",
    "disruption",
    "daemonset",
    "deployment",
    "replicaset",
)


def find_tools():
    machine.require("setpriv")
    try:
        return tools.find(online=machine.online)
    except SetupError as error:
        return machine.missing(f"a control plane. {error}")


@functools.cache
def _shared_control_plane(config):
    # Cached, because pytest runs a session fixture once for each conftest.py that imports it.
    programs = find_tools()
    stack = contextlib.ExitStack()
    config.add_cleanup(stack.close)
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hotnode-")))
    return stack.enter_context(ControlPlane(directory / "plane", programs, controllers=CONTROLLERS))


@pytest.fixture(scope="session")
def control_plane(pytestconfig):
    return _shared_control_plane(pytestconfig)


@pytest.fixture
def cluster(control_plane):
    cluster = Cluster(control_plane)
    yield cluster
    control_plane.start_api_server()
    cluster.clear()


def pod_spec(cpu="100m", memory="16Mi", **spec):
    """Keywords are keys of the spec, such as nodeSelector."""
    resources = {"requests": {"cpu": str(cpu), "memory": memory}}
    return {"containers": [{"name": "main", "image": "pause", "resources": resources}], **spec}


def claiming(name):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]


def is_ready(node):
    conditions = node["status"].get("conditions", [])
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


class Cluster:
    """Objects as plain dicts. Pods and their like are in the namespace `default`."""

    def __init__(self, plane):
        self.plane = plane
        self.api = plane.api
        self.kubeconfig = plane.kubeconfig
        self.endpoint = plane.endpoint

    def nodes(self):
        return self._by_name(NODES)

    def node(self, name):
        return self.api.find(f"{NODES}/{name}")

    def ready_nodes(self):
        return {name: node for name, node in self.nodes().items() if is_ready(node)}

    def create_node(self, name, provider_id="", cpu=2, memory="4Gi", labels=None, **spec):
        """A Ready Node with no kubelet behind it."""
        room = {"cpu": str(cpu), "memory": memory, "pods": "110"}
        conditions = [{"type": "Ready", "status": "True"}]
        node = {
            "metadata": {"name": name, "labels": labels},
            "spec": {"providerID": provider_id, **spec},
            "status": {"capacity": room, "allocatable": room, "conditions": conditions},
        }
        return self.api.create(NODES, node)

    def label(self, node, key, value):
        self.api.patch(f"{NODES}/{node}", {"metadata": {"labels": {key: value}}})

    def pods(self):
        return self._by_name(PODS)

    def pod(self, name):
        return self.api.find(f"{PODS}/{name}")

    def running_pods(self):
        pods = self.pods().items()
        return {name: pod for name, pod in pods if pod["status"]["phase"] == "Running"}

    def create_pod(self, name, cpu="100m", memory="16Mi", labels=None, annotations=None, **spec):
        metadata = {"name": name, "labels": labels, "annotations": annotations}
        return self.api.create(PODS, {"metadata": metadata, "spec": pod_spec(cpu, memory, **spec)})

    def delete_pod(self, name):
        self.api.delete(f"{PODS}/{name}")

    def create_workload(self, kind, name, cpu="100m", memory="16Mi", replicas=None, **spec):
        """A Deployment, ReplicaSet or DaemonSet, whose pods have the label app=NAME."""
        labels = {"app": name}
        template = {"metadata": {"labels": labels}, "spec": pod_spec(cpu, memory, **spec)}
        workload = {"selector": {"matchLabels": labels}, "template": template}
        if replicas is not None:
            workload["replicas"] = replicas
        body = {"metadata": {"name": name}, "spec": workload}
        return self.api.create(f"{APPS}/{kind.lower()}s", body)

    def create_budget(self, name, labels, **spec):
        """A PodDisruptionBudget, such as minAvailable=1. Returns once its status is known."""
        spec = {"selector": {"matchLabels": labels}, **spec}
        self.api.create(BUDGETS, {"metadata": {"name": name}, "spec": spec})
        until(lambda: self.api.get(f"{BUDGETS}/{name}")["status"].get("observedGeneration"))

    @contextlib.contextmanager
    def claim(self, name, place=None, late_binding=False):
        """Yields a pod's `volumes`. With a label and its value, it is bound to a volume there."""
        storage = {"storage": "1Gi"}
        specs, metadata = {CLAIMS: {"resources": {"requests": storage}}}, {"name": name}
        if place:
            here = {"key": place[0], "operator": "In", "values": [place[1]]}
            affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}}
            specs[VOLUMES] = {"capacity": storage, "local": {"path": "/"}, "nodeAffinity": affinity}
            specs[VOLUMES]["claimRef"] = {"namespace": "default", "name": name}
            specs[CLAIMS]["volumeName"] = name
            metadata["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        if late_binding:
            if not self.api.find(f"{CLASSES}/late"):
                late = {"metadata": {"name": "late"}, "volumeBindingMode": "WaitForFirstConsumer"}
                self.api.create(CLASSES, late | {"provisioner": "example.com/disk"})
            specs[CLAIMS]["storageClassName"] = "late"
        for path, spec in specs.items():
            spec["accessModes"] = ["ReadWriteOnce"]
            self.api.create(path, {"metadata": metadata, "spec": spec})
        try:
            yield claiming(name)
        finally:
            for path in specs:
                self.api.patch(f"{path}/{name}", {"metadata": {"finalizers": None}})
                self.api.delete(f"{path}/{name}")

    @contextlib.contextmanager
    def refusing_cordons(self, message, node):
        """As a webhook would. It is in force once a dry run on `node` is refused."""
        policies = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
        bindings, name = policies.replace("policies", "policybindings"), "no-cordons"
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"]}
        policy = {
            "matchConstraints": {"resourceRules": [rule | {"resources": ["nodes"]}]},
            "validations": [{"expression": "!has(object.spec.unschedulable)", "message": message}],
        }
        binding = {"policyName": name, "validationActions": ["Deny"]}

        def is_in_force():
            try:
                self.api.patch(f"{NODES}/{node}?dryRun=All", {"spec": {"unschedulable": True}})
            except ApiError as error:
                return message in str(error)

        try:
            for path, spec in ((policies, policy), (bindings, binding)):
                self.api.create(path, {"metadata": {"name": name}, "spec": spec})
            until(is_in_force)
            yield
        finally:
            for path in (bindings, policies):
                self.api.delete(f"{path}/{name}")

    def events(self, reason=None):
        events = self.api.items("/api/v1/events")
        return [event for event in events if reason in (None, event.get("reason"))]

    def tokens(self):
        """The bootstrap token Secrets."""
        return self._by_name(TOKEN_SECRETS)

    def config_maps(self, namespace="hotnode"):
        return self._by_name(f"/api/v1/namespaces/{namespace}/configmaps")

    def clear(self):
        """Remove what a test, the provider or the autoscaler has made. RBAC and accounts stay."""
        for kind in ("deployments", "replicasets"):
            self.api.delete(f"{APPS}/{kind}")
        self._clear("/apis/apps/v1/daemonsets")
        for path in (BUDGETS, TOKEN_SECRETS):
            self.api.delete(path)
        self._clear(NODES)
        # A controller may make one more pod before it hears that its workload is gone.
        until(lambda: not self._clear("/api/v1/pods"), "the last pod to go")
        self._clear("/api/v1/configmaps", keep=("kube", "cluster-info", "extension-apiserver-"))
        self._clear("/apis/coordination.k8s.io/v1/leases", keep=("apiserver-",))
        for namespace in {event["metadata"]["namespace"] for event in self.events()}:
            self.api.delete(f"/api/v1/namespaces/{namespace}/events")

    def _clear(self, collection, keep=()):
        root, kind = collection.rsplit("/", 1)
        found = [item["metadata"] for item in self.api.items(collection)]
        for metadata in found:
            if not metadata["name"].startswith(keep):
                scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
                path = f"{root}{scope}/{kind}/{metadata['name']}"
                if metadata.get("finalizers"):
                    self.api.patch(path, {"metadata": {"finalizers": None}})
                self.api.delete(path)
        return found

    def _by_name(self, path):
        return {item["metadata"]["name"]: item for item in self.api.items(path)}
