"""Balloon pods: a DaemonSet for each group, whose pods are then resized one by one."""

from collections.abc import Collection

from cloudprovider.fleet.balloons import Balloon
from cloudprovider.fleet.k8s.names import BALLOON_NODE_LABEL, BALLOON_POD_LABEL
from cloudprovider.fleet.k8s.resources import Amounts, format_amounts, parse_amounts
from cloudprovider.kube.api import Api, Json, KubeError
from cloudprovider.kube.informer import Informer

PRIORITY_CLASS = "hotnode-balloon"
_PRIORITY_CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"
# The highest that is not reserved for the system: no workload may take the balloon's place.
_PRIORITY = 1_000_000_000
_CLUSTER_LABEL = "hotnode/cluster"
_CONTAINER = "balloon"
# A deleted balloon keeps its room until we have tainted the node, or pending pods would take it.
_SECONDS_TO_LINGER = 5


class Balloons:
    def __init__(self, api: Api, cluster: str) -> None:
        self._api, self._cluster = api, cluster
        self._pods = f"/api/v1/namespaces/{api.namespace}/pods"
        self._daemon_sets = f"/apis/apps/v1/namespaces/{api.namespace}/daemonsets"
        self._labels = {BALLOON_POD_LABEL: "true", _CLUSTER_LABEL: cluster}
        self._selector = ",".join(f"{key}={value}" for key, value in self._labels.items())
        self.informer = Informer(
            api, self._pods, _parse, lambda b: (b.node,), labelSelector=self._selector
        )

    def is_ours(self, pod: Json) -> bool:
        metadata = pod["metadata"]
        labelled = self._labels.items() <= metadata.get("labels", {}).items()
        return bool(labelled and metadata["namespace"] == self._api.namespace)

    def on(self, node: str) -> Balloon | None:
        return max(self.informer.grouped(node), key=lambda b: b.applied is not None, default=None)

    def resize(self, balloon: Balloon, requests: Amounts) -> None:
        container = {"name": _CONTAINER, "resources": {"requests": format_amounts(requests)}}
        try:
            patch = {"spec": {"containers": [container]}}
            self._api.patch(f"{self._pods}/{balloon.name}/resize", patch, "strategic-merge")
        except KubeError as error:
            if error.status != 404:
                raise

    def deploy(self, group: str, image: str, requests: Amounts) -> None:
        if self._api.get(f"{_PRIORITY_CLASSES}/{PRIORITY_CLASS}") is None:
            priority_class = {
                "metadata": {"name": PRIORITY_CLASS},
                "value": _PRIORITY,
                "preemptionPolicy": "Never",
                "description": "hotnode's balloons, which request room and do not use it.",
            }
            self._api.create(_PRIORITY_CLASSES, priority_class)
        self._api.save(self._daemon_sets, self._daemon_set(group, image, requests))

    def remove_all_but(self, groups: Collection[str]) -> None:
        for item in self._api.items(self._daemon_sets, labelSelector=self._selector):
            metadata = item["metadata"]
            if metadata["labels"].get(BALLOON_NODE_LABEL) not in groups:
                self._api.delete(f"{self._daemon_sets}/{metadata['name']}", metadata["uid"])

    def _daemon_set(self, group: str, image: str, requests: Amounts) -> Json:
        labels = self._labels | {BALLOON_NODE_LABEL: group}
        container = {
            "name": _CONTAINER,
            "image": image,
            "imagePullPolicy": "IfNotPresent",
            "resources": {"requests": format_amounts(requests)},
            "lifecycle": {"preStop": {"sleep": {"seconds": _SECONDS_TO_LINGER}}},
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": True,
                "runAsNonRoot": True,
                "runAsUser": 65535,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        }
        pod = {
            "containers": [container],
            "nodeSelector": {BALLOON_NODE_LABEL: group},
            "tolerations": [{"operator": "Exists"}],
            "priorityClassName": PRIORITY_CLASS,
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": _SECONDS_TO_LINGER,
        }
        # The autoscaler evicts DaemonSet pods as it drains, which would open the whole machine.
        annotations = {"cluster-autoscaler.kubernetes.io/enable-ds-eviction": "false"}
        return {
            "metadata": {"name": f"hotnode-balloon-{self._cluster}-{group}", "labels": labels},
            "spec": {
                "selector": {"matchLabels": labels},
                # A rolling update would replace resized balloons with ones of the first size.
                "updateStrategy": {"type": "OnDelete"},
                "template": {
                    "metadata": {"labels": labels, "annotations": annotations},
                    "spec": pod,
                },
            },
        }


def _parse(item: Json) -> Balloon:
    metadata, spec, status = item["metadata"], item["spec"], item.get("status", {})
    states = [state for state in status.get("containerStatuses", ()) if state["name"] == _CONTAINER]
    running = status.get("phase") == "Running" and "deletionTimestamp" not in metadata
    applied = states[0].get("resources") if states and running else None
    refusals = (
        condition.get("message") or condition.get("reason", "refused")
        for condition in status.get("conditions", ())
        if condition["type"] == "PodResizePending"
        and condition.get("observedGeneration") in (None, metadata.get("generation"))
    )
    (container,) = (each for each in spec["containers"] if each["name"] == _CONTAINER)
    return Balloon(
        name=metadata["name"],
        uid=metadata["uid"],
        node=spec.get("nodeName") or _bound_for(spec),
        asked=_requests(container.get("resources", {})),
        applied=None if applied is None else _requests(applied),
        refusal=next(refusals, ""),
    )


def _requests(resources: Json) -> Amounts:
    return {"cpu": 0, "memory": 0, **parse_amounts(resources.get("requests", {}))}


def _bound_for(spec: Json) -> str:
    """The DaemonSet controller names the node in the pod's affinity."""
    try:
        required = spec["affinity"]["nodeAffinity"][
            "requiredDuringSchedulingIgnoredDuringExecution"
        ]
        return str(required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0])
    except LookupError:
        return ""
