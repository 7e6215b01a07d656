"""From the API's JSON to the few fields that the rules need."""

import sys
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache

from cloudprovider.fleet.k8s.names import (
    DO_NOT_DISRUPT_ANNOTATIONS,
    KUBELET_INITIAL_CAPACITY_ANNOTATION,
    NO_SCALE_DOWN_ANNOTATION,
)
from cloudprovider.fleet.k8s.nodes import Node, NodeTaint
from cloudprovider.fleet.k8s.pods import Needs, Pod
from cloudprovider.fleet.k8s.resources import NodeResources, parse_amounts
from cloudprovider.kube.api import Json
from cloudprovider.kube.parse_needs import claims, needs, ports, repels, spreads
from cloudprovider.kube.parse_requests import pending_resize, requests
from cloudprovider.kube.sharing import shared_mapping

_Quantities = tuple[tuple[str, str], ...]

_NO_NEEDS = Needs()
# The scheduler's words, which we have even where StorageClasses cannot be read.
_UNBOUND_CLAIM = "unbound immediate PersistentVolumeClaims"
_KEPT_ANNOTATIONS = ("hotnode/", NO_SCALE_DOWN_ANNOTATION, KUBELET_INITIAL_CAPACITY_ANNOTATION)


def node(item: Json) -> Node:
    metadata, spec, status = item["metadata"], item.get("spec", {}), item.get("status", {})
    annotations = metadata.get("annotations", {})
    return Node(
        name=metadata["name"],
        uid=metadata["uid"],
        version=metadata["resourceVersion"],
        provider_id=spec.get("providerID", ""),
        resources=_resources(
            tuple(status.get("capacity", {}).items()), tuple(status.get("allocatable", {}).items())
        ),
        labels={sys.intern(k): sys.intern(v) for k, v in metadata.get("labels", {}).items()},
        annotations={
            sys.intern(k): sys.intern(v)
            for k, v in annotations.items()
            if k.startswith(_KEPT_ANNOTATIONS)
        },
        taints=tuple(
            NodeTaint(taint["key"], taint.get("value", ""), taint["effect"], taint.get("timeAdded"))
            for taint in spec.get("taints", ())
        ),
        kubelet_version=sys.intern(status.get("nodeInfo", {}).get("kubeletVersion", "")),
        boot_id=status.get("nodeInfo", {}).get("bootID", ""),
        system_uuid=status.get("nodeInfo", {}).get("systemUUID", ""),
        ready=_condition(status, "Ready").get("status") == "True",
        conditions=tuple(
            sys.intern(each["type"])
            for each in status.get("conditions", ())
            if each.get("status") == "True" and each["type"] != "Ready"
        ),
        volumes_attached=len(status.get("volumesAttached") or ()),
        volumes_in_use=len(status.get("volumesInUse") or ()),
        do_not_disrupt=_is_shielded(metadata),
        unschedulable=spec.get("unschedulable", False),
        terminating="deletionTimestamp" in metadata,
    )


@lru_cache(maxsize=1024)
def _resources(capacity: _Quantities, allocatable: _Quantities) -> NodeResources:
    """Shared, because a group's nodes are mostly alike."""
    return NodeResources(parse_amounts(dict(capacity)), parse_amounts(dict(allocatable)))


def pod(item: Json) -> Pod:
    metadata, spec, status = item["metadata"], item["spec"], item.get("status", {})
    owners = {owner["kind"] for owner in metadata.get("ownerReferences", ())}
    mirrored = "kubernetes.io/config.mirror" in metadata.get("annotations", {})
    deleted_by = metadata.get("deletionTimestamp")
    bound_to = sys.intern(spec.get("nodeName", ""))
    scheduled, resizing = _condition(status, "PodScheduled"), _condition(status, "PodResizePending")
    refused = (scheduled.get("status"), scheduled.get("reason")) == ("False", "Unschedulable")
    return Pod(
        namespace=sys.intern(metadata["namespace"]),
        name=metadata["name"],
        uid=metadata["uid"],
        labels=labels(item),
        node=bound_to,
        requests=requests(spec, status, resizing),
        stays_with_node=mirrored or "DaemonSet" in owners,
        controller=sys.intern(controller(metadata).get("uid", "")),
        claims=claims(item),
        do_not_disrupt=_is_shielded(metadata),
        deleted_by=datetime.fromisoformat(deleted_by).timestamp() if deleted_by else None,
        priority=spec.get("priority", 0),
        ports=ports(spec),
        repels=repels(spec, metadata["namespace"]),
        spreads=spreads(spec, metadata),
        unschedulable=refused and not bound_to,
        waits_for_volume=refused and _UNBOUND_CLAIM in scheduled.get("message", ""),
        needs=_NO_NEEDS if bound_to else needs(item),
        resize=pending_resize(item, resizing) if bound_to else None,
    )


def labels(item: Json) -> Mapping[str, str]:
    return shared_mapping(item["metadata"].get("labels", {}))


def controller(metadata: Json) -> Json:
    return next((o for o in metadata.get("ownerReferences", ()) if o.get("controller")), {})


def _is_shielded(metadata: Json) -> bool:
    """By any value but false, so that a guess at the spelling errs on the safe side."""
    annotations = metadata.get("annotations", {})
    values = (annotations[key] for key in DO_NOT_DISRUPT_ANNOTATIONS if key in annotations)
    return any(value.lower() != "false" for value in values)


def _condition(status: Json, kind: str) -> Json:
    return next((c for c in status.get("conditions", ()) if c["type"] == kind), {})
