"""Nodes and Pods: what we know of them, and the few things that we do to them."""

import time

from cloudprovider.fleet.k8s.nodes import Node, identities
from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.volumes import Volume, Volumes
from cloudprovider.kube import parse, parse_storage
from cloudprovider.kube.api import Api, Json, KubeError, timestamp
from cloudprovider.kube.balloons import Balloons
from cloudprovider.kube.events import Events
from cloudprovider.kube.extras import Extras
from cloudprovider.kube.informer import Informer

_NODES = "/api/v1/nodes"
_PODS = "/api/v1/pods"
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
# Groups of pods, beside those named for a node.
_STUCK = "/stuck"
# With a class after it, a group of volumes, beside those named for a place.
_UNBOUND = "/unbound/"


def _node_groups(node: Node) -> set[str]:
    return identities(node.provider_id, system_uuid=node.system_uuid)


def _pod_groups(pod: Pod) -> list[str]:
    return [pod.node] + [_STUCK] * pod.stuck


def _volume_groups(volume: Volume) -> list[str]:
    return [*volume.places] + [_UNBOUND + volume.offer.storage_class] * volume.unbound


class PodSnapshot:
    """Read one by one, a pod that is being bound could both fill a node and wait for one."""

    def __init__(self, pods: Informer[Pod]) -> None:
        self._groups = pods.groups()
        self.stuck = self._groups.get(_STUCK, [])

    def on(self, node: Node) -> list[Pod]:
        return self._groups.get(node.name, [])


class Cluster:
    def __init__(self, api: Api, name: str) -> None:
        self.api = api
        self.balloons = Balloons(api, name)
        self.events = Events(api)
        self.nodes = Informer(api, _NODES, parse.node, _node_groups)
        self.pods = Informer(api, _PODS, self._workload, _pod_groups, fieldSelector=_UNFINISHED)
        self._claims = Informer(api, "/api/v1/persistentvolumeclaims", parse_storage.claim)
        self._volumes = Informer(
            api, "/api/v1/persistentvolumes", parse_storage.volume, _volume_groups
        )
        self.extras = Extras(api)

    def start(self) -> None:
        self.nodes.start()
        self.pods.start()
        self.events.start()

    def stop(self) -> None:
        """End the watches. What they have read stays."""
        for each in (self.nodes, self.pods, self._claims, self._volumes, self.extras):
            each.stop()

    @property
    def is_current(self) -> bool:
        """While this is false, the absence of a Node or a Pod proves nothing."""
        return self.nodes.is_current and self.pods.is_current

    @property
    def why_not_current(self) -> str:
        failure = self.nodes.failure or self.pods.failure
        if isinstance(failure, KubeError) and failure.status in (401, 403):
            return str(failure)
        if failure:
            return "the Kubernetes API does not answer"
        return "the cluster's Nodes and pods are still being read"

    def node_with_id(self, provider_id: str) -> Node | None:
        """A renamed machine has left a dead Node with the same ID, so prefer a ready one."""
        return max(self.nodes.grouped(provider_id), key=lambda node: node.ready, default=None)

    def pods_on(self, node: Node) -> list[Pod]:
        return self.pods.grouped(node.name)

    def unbound_pods(self) -> list[Pod]:
        return self.pods.grouped("")

    def stuck_pods(self) -> list[Pod]:
        return self.pods.grouped(_STUCK)

    def volumes(self) -> Volumes | None:
        """Watched only once something asks, and None while the copy is not current."""
        for informer in (self._claims, self._volumes):
            informer.start()
        if not (self._claims.is_current and self._volumes.is_current):
            return None
        volumes = Volumes(self._claims.get, self._volumes.get, unbound=self._unbound_volumes)
        return self.extras.added_to(volumes)

    def _unbound_volumes(self, storage_class: str) -> list[Volume]:
        return self._volumes.grouped(_UNBOUND + storage_class)

    def local_claims(self, node_name: str) -> list[str]:
        """The lasting claims that are bound to a volume on this node. See `volumes` first."""
        return sorted(
            volume.claim
            for volume in self._volumes.grouped(node_name)
            if (claim := self._claims.get(volume.claim))
            if claim.volume == volume.name and not claim.ephemeral
        )

    @property
    def volume_failure(self) -> BaseException | None:
        return self._claims.failure or self._volumes.failure

    def fetch_nodes(self) -> list[Node]:
        return [parse.node(item) for item in self.api.items(_NODES)]

    def fetch_node(self, node: Node) -> Node | None:
        """As the API server has it now. A list needs no right beyond those of the watch."""
        found = self.api.items(_NODES, fieldSelector=f"metadata.name={node.name}")
        return next(map(parse.node, found), None)

    def fetch_pods_on(self, node: Node) -> list[Pod]:
        """Ask the API server, for decisions that must not rest on a copy that lags."""
        selector = f"spec.nodeName={node.name},{_UNFINISHED}"
        found = self.api.items(_PODS, fieldSelector=selector)
        return [pod for item in found if (pod := self._workload(item))]

    def is_in_use(self, node: Node, *, fetch: bool = False) -> bool:
        """Whether it has a pod that would have to move before the node could stop."""
        pods = self.fetch_pods_on(node) if fetch else self.pods_on(node)
        return any(pod.is_workload for pod in pods)

    def _workload(self, item: Json) -> Pod | None:
        """Our balloons are accounted for apart. Anyone can put their label on another pod."""
        return None if self.balloons.is_ours(item) else parse.pod(item)

    def tell(self, pod: Pod, reason: str, message: str, *, warning: bool = False) -> None:
        about = {"kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
        self.events.emit(about, reason, message, warning=warning)

    def patch_node(self, node: Node, patch: Json) -> None:
        """Does nothing if the Node has changed or gone: its watch event will bring us back."""
        metadata = {"uid": node.uid, **patch.get("metadata", {})}
        try:
            self.api.patch(f"{_NODES}/{node.name}", {**patch, "metadata": metadata})
        except KubeError as error:
            is_replaced = error.status == 422 and "metadata.uid" in str(error)
            if not (is_replaced or error.status in (404, 409)):
                raise

    def set_condition(self, node: Node, condition: Json) -> None:
        """Does nothing if the Node has gone."""
        now = timestamp(time.time())
        times = {"lastTransitionTime": now, "lastHeartbeatTime": now}
        patch = {"status": {"conditions": [condition | times]}}
        try:
            self.api.patch(f"{_NODES}/{node.name}/status", patch, "strategic-merge")
        except KubeError as error:
            if error.status != 404:
                raise

    def delete_node(self, node: Node) -> None:
        self.api.delete(f"{_NODES}/{node.name}", node.uid)

    def evict(self, pod: Pod) -> None:
        """Succeeds if the pod is gone."""
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        try:
            self.api.create(
                f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/eviction", eviction
            )
        except KubeError as error:
            if error.status not in (404, 409):
                raise
