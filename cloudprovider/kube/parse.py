"""From the API's JSON to the few fields that the rules need."""

import sys
from datetime import datetime

from cloudprovider.fleet.marks import NO_SCALE_DOWN_ANNOTATION
from cloudprovider.fleet.names import KUBELET_INITIAL_CAPACITY_ANNOTATION
from cloudprovider.fleet.nodes import Node, NodeTaint
from cloudprovider.fleet.pods import Pod
from cloudprovider.fleet.resources import (
    Amounts,
    NodeResources,
    largest,
    parse_amounts,
    pod_requests,
)
from cloudprovider.kube.api import Json

_KEPT_ANNOTATIONS = ("hotnode/", NO_SCALE_DOWN_ANNOTATION, KUBELET_INITIAL_CAPACITY_ANNOTATION)


def node(item: Json) -> Node:
    metadata, spec, status = item["metadata"], item.get("spec", {}), item.get("status", {})
    annotations = metadata.get("annotations", {})
    return Node(
        name=metadata["name"],
        uid=metadata["uid"],
        version=metadata["resourceVersion"],
        provider_id=spec.get("providerID", ""),
        resources=NodeResources(
            parse_amounts(status.get("capacity", {})), parse_amounts(status.get("allocatable", {}))
        ),
        labels={sys.intern(k): sys.intern(v) for k, v in metadata.get("labels", {}).items()},
        annotations={k: v for k, v in annotations.items() if k.startswith(_KEPT_ANNOTATIONS)},
        taints=tuple(
            NodeTaint(taint["key"], taint.get("value", ""), taint["effect"], taint.get("timeAdded"))
            for taint in spec.get("taints", ())
        ),
        ready=_condition(status, "Ready").get("status") == "True",
        unschedulable=spec.get("unschedulable", False),
        terminating="deletionTimestamp" in metadata,
    )


def pod(item: Json) -> Pod:
    metadata, spec = item["metadata"], item["spec"]
    owners = {owner["kind"] for owner in metadata.get("ownerReferences", ())}
    mirrored = "kubernetes.io/config.mirror" in metadata.get("annotations", {})
    deleted_by = metadata.get("deletionTimestamp")
    return Pod(
        namespace=metadata["namespace"],
        name=metadata["name"],
        uid=metadata["uid"],
        node=spec.get("nodeName", ""),
        requests=_requests(spec, item.get("status", {})),
        stays_with_node=mirrored or "DaemonSet" in owners,
        deleted_by=datetime.fromisoformat(deleted_by).timestamp() if deleted_by else None,
    )


def _requests(spec: Json, status: Json) -> Amounts:
    """During an in-place resize, a container counts as the larger of what it asks and has."""
    states = (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
    held = {
        state["name"]: largest(_asked(state), parse_amounts(state.get("allocatedResources", {})))
        for state in states
    }

    def counted(container: Json) -> Amounts:
        return largest(_asked(container), held.get(container["name"], {}))

    return pod_requests(
        map(counted, spec["containers"]),
        ((counted(c), c.get("restartPolicy") == "Always") for c in spec.get("initContainers", ())),
        _asked(spec),
        parse_amounts(spec.get("overhead", {})),
    )


def _asked(holder: Json) -> Amounts:
    return parse_amounts(holder.get("resources", {}).get("requests", {}))


def _condition(status: Json, kind: str) -> Json:
    return next((c for c in status.get("conditions", ()) if c["type"] == kind), {})
