"""From the API's JSON to claims, volumes, and what storage drivers say of themselves."""

import sys
from collections.abc import Mapping

from cloudprovider.fleet.k8s.resources import parse_amounts
from cloudprovider.fleet.k8s.selectors import ANY_NODE, Requirement
from cloudprovider.fleet.k8s.volumes import (
    Attachment,
    Claim,
    Storage,
    StorageCapacity,
    StorageClass,
    Volume,
    VolumeAttachment,
)
from cloudprovider.kube.api import Json
from cloudprovider.kube.parse import controller
from cloudprovider.kube.parse_selectors import label_selector, node_selector, zone_selectors
from cloudprovider.kube.sharing import shared, shared_mapping

_IN_TREE = (
    ("awsElasticBlockStore", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("azureDisk", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("gcePersistentDisk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
)
"""A kind of volume, its provisioner, and the CSI driver that has taken over from both."""
_DRIVERS = {"kubernetes.io/no-provisioner": ""} | {old: driver for _, old, driver in _IN_TREE}


def claim(item: Json) -> Claim:
    metadata, spec = item["metadata"], item["spec"]
    annotations, owner = metadata.get("annotations", {}), controller(metadata)
    complete = "pv.kubernetes.io/bind-completed" in annotations
    lost = item.get("status", {}).get("phase") == "Lost"
    return Claim(
        volume=spec.get("volumeName", "") if complete and not lost else "",
        names_volume=bool(spec.get("volumeName")),
        request=_storage(item, spec.get("resources", {}).get("requests", {})),
        selector=label_selector(spec.get("selector", {})),
        selected_node=sys.intern(annotations.get("volume.kubernetes.io/selected-node", "")),
        owner=owner.get("uid", ""),
        ephemeral=owner.get("kind") == "Pod",
        terminating="deletionTimestamp" in metadata,
    )


def volume(item: Json) -> Volume:
    metadata, spec = item["metadata"], item["spec"]
    bound, labels = spec.get("claimRef"), metadata.get("labels", {})
    phase = item.get("status", {}).get("phase")
    is_open = phase == "Available" or bool(bound and phase == "Pending")
    # For a volume, the scheduler looks at a Node's labels only.
    affinity = node_selector(spec.get("nodeAffinity", {}).get("required"), with_fields=False)
    return Volume(
        affinity=shared(affinity),
        zones=shared(tuple(zone_selectors(labels))),
        claim=f"{bound.get('namespace')}/{bound.get('name')}" if bound else "",
        name=metadata["name"],
        offer=_storage(item, spec.get("capacity", {})),
        labels=shared_mapping(labels if is_open else {}),
        unbound=is_open and "deletionTimestamp" not in metadata,
        attachment=_attachment(spec, metadata["name"]),
    )


def storage_class(item: Json) -> StorageClass:
    provisioner: str = item["provisioner"]
    topologies = item.get("allowedTopologies", ())
    terms = tuple(
        tuple(Requirement(each["key"], "In", frozenset(each["values"])) for each in expressions)
        for term in topologies
        if (expressions := term.get("matchLabelExpressions"))
    )
    return StorageClass(
        driver=_DRIVERS.get(provisioner, provisioner),
        binds_late=item.get("volumeBindingMode") == "WaitForFirstConsumer",
        allowed_topologies=terms if topologies else ANY_NODE,
    )


def reports_capacity(csi_driver: Json) -> bool:
    return bool(csi_driver["spec"].get("storageCapacity"))


def capacity(item: Json) -> StorageCapacity | None:
    size = item.get("maximumVolumeSize") or item.get("capacity")
    if size is None or "nodeTopology" not in item:
        return None
    nodes = (label_selector(item["nodeTopology"]),)
    return StorageCapacity(sys.intern(item["storageClassName"]), nodes, _bytes(size))


def attach_limits(csi_node: Json) -> Mapping[str, int] | None:
    limits = {
        driver["name"]: count
        for driver in csi_node["spec"].get("drivers") or ()
        if (count := driver.get("allocatable", {}).get("count")) is not None
    }
    return shared_mapping(limits) if limits else None


def volume_attachment(item: Json) -> VolumeAttachment | None:
    name = item["spec"]["source"].get("persistentVolumeName")
    return VolumeAttachment(sys.intern(item["spec"]["nodeName"]), name) if name else None


def _storage(item: Json, amounts: Json) -> Storage:
    spec, annotations = item["spec"], item["metadata"].get("annotations", {})
    named = annotations.get("volume.beta.kubernetes.io/storage-class", spec.get("storageClassName"))
    storage = Storage(
        storage_class=named or "",
        size=_bytes(amounts.get("storage", "0")),
        access_modes=frozenset(spec.get("accessModes", ())),
        volume_mode=spec.get("volumeMode", "Filesystem"),
        attributes_class=spec.get("volumeAttributesClassName", ""),
    )
    return shared(storage)


def _attachment(spec: Json, name: str) -> Attachment | None:
    if csi := spec.get("csi"):
        return Attachment(sys.intern(csi["driver"]), csi["volumeHandle"])
    return next((Attachment(driver, name) for kind, _, driver in _IN_TREE if kind in spec), None)


def _bytes(quantity: str) -> int:
    return parse_amounts({"storage": quantity})["storage"]
