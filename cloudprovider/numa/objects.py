"""NodeResourceTopology objects, and the kubelet settings that they report."""

import hashlib
import json
from dataclasses import dataclass

from cloudprovider.fleet.k8s.names import TOPOLOGY_API_GROUP, TOPOLOGY_RESOURCE
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.resources import format_amounts, parse_amounts
from cloudprovider.fleet.settings.kubelet import DEFAULT_NUMA_LIMIT
from cloudprovider.kube.api import Api, Json, KubeError
from cloudprovider.numa import zones
from cloudprovider.numa.zones import Attributes, Topology, Zone

_API_VERSION = f"{TOPOLOGY_API_GROUP}/v1alpha2"
_PATH = f"/apis/{_API_VERSION}/{TOPOLOGY_RESOURCE}"
_CLUSTER_LABEL = "hotnode/cluster"
# Exporters update an object that they find and keep its labels, so a label cannot prove it ours.
_DIGEST = "hotnode/digest"
_SOURCE = "hotnode/attributes-from"
_FIGURES = ("capacity", "allocatable", "available")


@dataclass(frozen=True, slots=True)
class Published:
    name: str
    uid: str
    version: str
    node_uid: str = ""
    topology: Topology | None = None
    """None if it is not ours, or if someone else has written to it since."""


class Topologies:
    """Every write is conditional, so a stale `Published` gives a conflict and does no harm."""

    def __init__(self, api: Api, cluster: str) -> None:
        self._api, self._cluster = api, cluster

    def is_installed(self) -> bool:
        served = self._api.get(f"/apis/{_API_VERSION}") or {}
        return any(each["name"] == TOPOLOGY_RESOURCE for each in served.get("resources", ()))

    def all(self) -> dict[str, Published] | None:
        """None where the CRD is missing."""
        try:
            return {item["metadata"]["name"]: self._parse(item) for item in self._api.items(_PATH)}
        except KubeError as error:
            if error.status != 404:
                raise
            return None

    def save(self, node: Node, wanted: Topology, old: Published | None) -> Published:
        content = {
            "zones": [_zone_manifest(number, zone) for number, zone in enumerate(wanted.zones)],
            "attributes": [{"name": k, "value": v} for k, v in sorted(wanted.attributes.items())],
        }
        owner = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}
        source = "kubelet" if wanted.from_kubelet else "config"
        metadata = {
            "name": node.name,
            "labels": {_CLUSTER_LABEL: self._cluster},
            "annotations": {_DIGEST: _digest(content), _SOURCE: source},
            "ownerReferences": [owner],
            **({"resourceVersion": old.version} if old else {}),
        }
        body = {"apiVersion": _API_VERSION, "kind": "NodeResourceTopology", "metadata": metadata}
        if old:
            return self._parse(self._api.patch(f"{_PATH}/{node.name}", body | content))
        return self._parse(self._api.create(_PATH, body | content))

    def delete(self, old: Published) -> None:
        path = f"{_PATH}/{old.name}"
        if (item := self._api.get(path)) and (present := self._parse(item)).topology:
            self._api.delete(path, present.uid, present.version)

    def _parse(self, item: Json) -> Published:
        metadata = item["metadata"]
        identity = metadata["name"], metadata["uid"], metadata["resourceVersion"]
        annotations = metadata.get("annotations", {})
        labelled = metadata.get("labels", {}).get(_CLUSTER_LABEL) == self._cluster
        if not (labelled and annotations.get(_DIGEST) == _digest(item)):
            return Published(*identity)
        owners = metadata.get("ownerReferences", ())
        node_uid = next((owner["uid"] for owner in owners if owner["kind"] == "Node"), "")
        found = Topology(
            zones=tuple(_zone(zone["resources"]) for zone in item["zones"]),
            attributes={each["name"]: each["value"] for each in item.get("attributes", ())},
            from_kubelet=annotations.get(_SOURCE) == "kubelet",
        )
        return Published(*identity, node_uid, found)


def kubelet_attributes(api: Api, node: Node) -> Attributes:
    """Ask a running kubelet, through the API server."""
    reply = api.get(f"/api/v1/nodes/{node.name}/proxy/configz")
    try:
        config = (reply or {})["kubeletconfig"]
        options = config.get("topologyManagerPolicyOptions") or {}
        said = {
            zones.POLICY: config.get("topologyManagerPolicy") or "none",
            zones.SCOPE: config.get("topologyManagerScope") or "container",
            zones.NUMA_LIMIT: str(options.get("max-allowable-numa-nodes", DEFAULT_NUMA_LIMIT)),
        }
        return zones.valid(said)
    except (KeyError, TypeError, AttributeError) as error:
        raise KubeError("/configz does not give kubelet's configuration") from error


def _zone_manifest(number: int, zone: Zone) -> Json:
    figures = {figure: format_amounts(getattr(zone, figure)) for figure in _FIGURES}
    resources = [
        {"name": name, **{figure: amounts[name] for figure, amounts in figures.items()}}
        for name in zone.capacity
    ]
    # The scheduler reads only zones of this type and name.
    return {"name": f"node-{number}", "type": "Node", "resources": resources}


def _zone(resources: list[Json]) -> Zone:
    return Zone(*(parse_amounts({r["name"]: r[figure] for r in resources}) for figure in _FIGURES))


def _digest(item: Json) -> str:
    content = [item.get(key) or [] for key in ("zones", "attributes", "topologyPolicies")]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
