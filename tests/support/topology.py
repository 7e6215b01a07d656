"""NodeResourceTopology objects, read as the scheduler's plugin reads them."""

from pathlib import Path

import yaml

from cloudprovider.fleet.k8s.resources import parse_amounts
from tests.support.waiting import until

TOPOLOGIES = "/apis/topology.node.k8s.io/v1alpha2/noderesourcetopologies"
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_CRD = yaml.safe_load((Path(__file__).parents[1] / "fixtures/topology-crd.yaml").read_text())
_INSTALLED = f"{_CRDS}/{_CRD['metadata']['name']}"
_ATTRIBUTES = ("topologyManagerPolicy", "topologyManagerScope", "topologyManagerMaxNUMANodes")


class Topologies:
    def __init__(self, cluster):
        self._api = cluster.api

    def install(self):
        if not self._api.find(_INSTALLED):
            self._api.create(_CRDS, _CRD)
        until(lambda: self._api.find(TOPOLOGIES), "the CRD to be served")

    def uninstall(self):
        self._api.delete(_INSTALLED)
        until(lambda: not self._api.find(_INSTALLED), "the CRD to go")

    def of(self, node):
        return self._api.find(f"{TOPOLOGIES}/{node}")

    def version(self, node):
        return self.of(node)["metadata"]["resourceVersion"]

    def attributes(self, node):
        """Policy, scope and NUMA limit."""
        found = {each["name"]: each["value"] for each in self.of(node)["attributes"]}
        return tuple(found.get(name) for name in _ATTRIBUTES)

    def zones(self, node, resource, figure="capacity"):
        """One amount for each zone, in millicores or bytes."""
        zones = self.of(node)["zones"]
        expected = [(f"node-{number}", "Node") for number in range(len(zones))]
        assert [(zone["name"], zone["type"]) for zone in zones] == expected
        quantities = ({each["name"]: each[figure] for each in zone["resources"]} for zone in zones)
        return [parse_amounts(each)[resource] for each in quantities]
