"""Simulated kubelets, which give machines Nodes and run their pods. They never delete a Node.

with Kubelets(cluster, sim_machines(state_dir)) as kubelets:
    kubelets.set("workers", ready=False)
"""

import threading
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from cloudprovider.sdk import Size
from testbed.api import ApiError
from tests.support.cluster import NODES
from tests.support.guests import Guest, NodeModel, sim_machines
from tests.support.pod_resizes import answer_resize, container_statuses

__all__ = ["Guest", "Kubelets", "sim_machines"]

_TAINT_OF = {"False": "node.kubernetes.io/not-ready", "Unknown": "node.kubernetes.io/unreachable"}
# The autoscaler copies a node as its group's template only once it has been Ready for a minute.
_BACKDATE = timedelta(minutes=5)


@dataclass(frozen=True)
class Behaviour:
    join: bool = True
    join_delay: float = 0
    check_token: bool = True
    """Join only once the API server accepts the token in the user-data, if there is one."""
    provider_id: str | None = None
    """Register with this one instead of the machine's."""
    ready: bool = True
    follow_resizes: bool = True
    """False also keeps a new boot from showing."""
    resize_delay: float = 0
    finish_pods: bool = True
    """False leaves deleted pods terminating."""


@dataclass
class _Kubelet:
    guest: Guest
    model: NodeModel
    booted: float
    resized: float
    boots: int
    """As its Node shows."""
    shown: Size | None = None
    """None until it has registered. Like a real kubelet, it does that only once."""
    status: str | None = None


class Kubelets:
    """A context manager. `machines` returns the running Guests.

    `groups` is the config's section of that name, for machines whose user-data has no kubelet
    flags. Keywords are those of Behaviour, for every machine.
    """

    def __init__(self, cluster, machines, groups=None, **behaviour):
        self.refused = set()
        """Machines whose token the API server has turned down at some time."""
        self.rounds = 0
        self.outlive_their_machines = set()
        self._cluster, self._api = cluster, cluster.api
        self._machines = machines
        self._groups = {} if groups is None else groups
        self._default = Behaviour(**behaviour)
        self._overrides = {}
        self._kubelets = {}
        self._error = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="kubelets", daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()
        if self._error:
            raise self._error

    def set(self, name=None, **behaviour):
        """Change, at any time, how a machine, a group or (with no name) the rest behave."""
        changed = replace(self._default, **behaviour)
        if name is None:
            self._default = changed
        else:
            self._overrides[name] = self._overrides.get(name, {}) | behaviour

    def _behaviour(self, guest):
        own, shared = (self._overrides.get(name, {}) for name in (guest.name, guest.group))
        return replace(self._default, **shared | own)

    def _run(self):
        try:
            while not self._stopping.wait(0.15):
                running = self._look_at_machines()
                for kubelet in self._kubelets.values():
                    _attempt(self._sync_node, kubelet, kubelet.guest.name in running)
                _attempt(self._sync_pods, running)
                self.rounds += 1
        except Exception as error:
            self._error = error

    def _look_at_machines(self):
        now, guests = time.monotonic(), {guest.name: guest for guest in self._machines()}
        for name, guest in guests.items():
            if name not in self._kubelets:
                model = NodeModel(guest, self._groups.get(guest.group, {}))
                self._kubelets[name] = _Kubelet(guest, model, now, now, guest.boots)
            elif _changed(guest, (kubelet := self._kubelets[name]).guest):
                kubelet.guest, kubelet.resized = guest, now
        return guests.keys() | self.outlive_their_machines

    def _sync_node(self, kubelet, running):
        behaviour, now = self._behaviour(kubelet.guest), time.monotonic()
        status = str(behaviour.ready) if running else "Unknown"
        if kubelet.shown is None:
            if running and behaviour.join and now >= kubelet.booted + behaviour.join_delay:
                self._register(kubelet, behaviour, status)
            return
        if status != kubelet.status:
            self._report(kubelet, status)
        size, due = kubelet.guest.size, now >= kubelet.resized + behaviour.resize_delay
        if running and size != kubelet.shown and behaviour.follow_resizes and due:
            resources = kubelet.model.resources(size)
            self._api.patch(f"{NODES}/{kubelet.guest.name}/status", {"status": resources})
            kubelet.shown = size
        if running and kubelet.boots != kubelet.guest.boots and behaviour.follow_resizes:
            info = {"nodeInfo": kubelet.guest.node_info}
            self._api.patch(f"{NODES}/{kubelet.guest.name}/status", {"status": info})
            kubelet.boots = kubelet.guest.boots

    def _register(self, kubelet, behaviour, status):
        guest, model = kubelet.guest, kubelet.model
        if behaviour.check_token and guest.token and not self._may_join(guest.token):
            self.refused.add(guest.name)
            return
        provider_id = guest.provider_id if behaviour.provider_id is None else behaviour.provider_id
        node = {
            "metadata": {"name": guest.name, "labels": model.labels},
            "spec": {"providerID": provider_id, "taints": _tainted(model.taints, status)},
            "status": {
                **model.resources(guest.size),
                "conditions": [_condition(status)],
                "nodeInfo": guest.node_info,
            },
        }
        if not self._cluster.node(guest.name):
            self._api.create(NODES, node)
            kubelet.status = status
        kubelet.shown = guest.size

    def _may_join(self, token):
        """Ask for what a kubelet needs its token for: a client certificate, approved unattended."""
        action = {
            "verb": "create",
            "group": "certificates.k8s.io",
            "resource": "certificatesigningrequests",
            "subresource": "nodeclient",
        }
        try:
            review = self._cluster.plane.api_as(token).create(
                "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
                {"spec": {"resourceAttributes": action}},
            )
        except ApiError as error:
            if error.status not in (401, 403):
                raise
            return False
        return review["status"]["allowed"]

    def _report(self, kubelet, status):
        """Also does the node lifecycle controller's part: the taints, and Unknown."""
        # Unknown until both writes have gone through.
        path, kubelet.status = f"{NODES}/{kubelet.guest.name}", None
        if node := self._api.find(path):
            others = [each for each in node["status"]["conditions"] if each["type"] != "Ready"]
            conditions = {"status": {"conditions": [_condition(status), *others]}}
            conditions["metadata"] = {"resourceVersion": node["metadata"]["resourceVersion"]}
            node = self._api.patch(f"{path}/status", conditions)
            version = {"resourceVersion": node["metadata"]["resourceVersion"]}
            taints = _tainted(node["spec"].get("taints", []), status)
            self._api.patch(path, {"metadata": version, "spec": {"taints": taints}})
        kubelet.status = status

    def _sync_pods(self, running):
        pods = self._api.items("/api/v1/pods?fieldSelector=spec.nodeName%21%3D")
        for pod in pods:
            name = pod["spec"]["nodeName"]
            if name in running and self._kubelets[name].shown:
                beside = [p for p in pods if p is not pod and p["spec"]["nodeName"] == name]
                _attempt(self._sync_pod, pod, beside, self._kubelets[name])

    def _sync_pod(self, pod, neighbours, kubelet):
        behaviour = self._behaviour(kubelet.guest)
        metadata = pod["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        same_pod = {"uid": metadata["uid"]}
        if "deletionTimestamp" in metadata:
            if behaviour.finish_pods:
                options = {"gracePeriodSeconds": 0, "preconditions": same_pod}
                self._api.request("DELETE", path, options)
        elif pod["status"]["phase"] == "Pending" and behaviour.ready:
            conditions = [*pod["status"].get("conditions", []), {"type": "Ready", "status": "True"}]
            status = {"phase": "Running", "conditions": conditions}
            status["containerStatuses"] = container_statuses(pod)
            self._api.patch(f"{path}/status", {"status": status})
        elif pod["status"]["phase"] == "Running" and behaviour.follow_resizes:
            allocatable = kubelet.model.resources(kubelet.shown)["allocatable"]
            if status := answer_resize(pod, neighbours, allocatable):
                version = {"resourceVersion": metadata["resourceVersion"]}
                self._api.patch(f"{path}/status", {"metadata": version, "status": status})


def _changed(guest, before):
    return (guest.size, guest.boots) != (before.size, before.boots)


def _attempt(step, *arguments):
    """An outage or a lost race is left to the next round."""
    try:
        step(*arguments)
    except OSError:
        pass
    except ApiError as error:
        if error.status not in (404, 409, 429) and error.status < 500:
            raise


def _condition(status):
    now = datetime.now(UTC)
    since = now - _BACKDATE if status == "True" else now
    times = {"lastHeartbeatTime": now, "lastTransitionTime": since}
    stamps = {key: moment.strftime("%Y-%m-%dT%H:%M:%SZ") for key, moment in times.items()}
    return {"type": "Ready", "status": status, **stamps}


def _tainted(taints, status):
    others = [taint for taint in taints if taint["key"] not in _TAINT_OF.values()]
    own = [{"key": _TAINT_OF[status], "effect": "NoSchedule"}] if status in _TAINT_OF else []
    return others + own
