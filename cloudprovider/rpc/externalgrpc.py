"""The autoscaler's fifteen calls. They take and return bytes: most answers are ready-made."""

import re

from google.protobuf.any_pb2 import Any

from cloudprovider.fleet.errors import InvalidRequestError, UnknownError
from cloudprovider.fleet.k8s.names import GPU_LABEL, GROUP_LABEL
from cloudprovider.fleet.settings.groups import SIBLING_SUFFIX
from cloudprovider.requests import pricing
from cloudprovider.requests.autoscaler import AutoscalerRequests
from cloudprovider.requests.scaling import NodeRef
from cloudprovider.rpc.errors import UnsupportedError
from cloudprovider.rpc.generated import externalgrpc_pb2 as pb
from cloudprovider.rpc.kubernetes import requests_of
from cloudprovider.rpc.replies import Replies

_EMPTY = b""
_FAKE_NODE_ANNOTATION = "k8s.io/cluster-autoscaler/fake-node-reason"
_SIMULATED_NODE = re.compile(r"template-node-for-(.+?)-\d{6,}")


class CloudProviderService:
    DESCRIPTOR = pb.DESCRIPTOR.services_by_name["CloudProvider"]

    def __init__(self, autoscaler: AutoscalerRequests) -> None:
        self._autoscaler = autoscaler
        self._cached = Replies(autoscaler.view())

    def _replies(self) -> Replies:
        view, replies = self._autoscaler.view(), self._cached
        if replies.view is not view:
            replies = self._cached = Replies(view)
        return replies

    def Refresh(self, _: bytes) -> bytes:
        self._autoscaler.refresh()
        return _EMPTY

    def Cleanup(self, _: bytes) -> bytes:
        """The autoscaler is exiting. Its machines, and we, carry on."""
        return _EMPTY

    def NodeGroups(self, _: bytes) -> bytes:
        return self._replies().node_groups

    def NodeGroupForNode(self, request: bytes) -> bytes:
        node = pb.NodeGroupForNodeRequest.FromString(request).node
        return self._replies().group_for(node.providerID, node.name)

    def NodeGroupGetOptions(self, _: object) -> bytes:
        """Any other reply zeroes the options that the protocol lacks, even an echo of defaults."""
        return _EMPTY

    def NodeGroupTargetSize(self, request: bytes) -> bytes:
        group = self._autoscaler.view().node_group(
            pb.NodeGroupTargetSizeRequest.FromString(request).id
        )
        return pb.NodeGroupTargetSizeResponse(targetSize=group.target_size).SerializeToString()

    def NodeGroupNodes(self, request: bytes) -> bytes:
        return self._replies().instances(pb.NodeGroupNodesRequest.FromString(request).id)

    def NodeGroupTemplateNodeInfo(self, request: bytes) -> bytes:
        return self._replies().template(pb.NodeGroupTemplateNodeInfoRequest.FromString(request).id)

    def NodeGroupIncreaseSize(self, request: bytes) -> bytes:
        asked = pb.NodeGroupIncreaseSizeRequest.FromString(request)
        self._autoscaler.increase(asked.id, asked.delta)
        return _EMPTY

    def NodeGroupDecreaseTargetSize(self, request: bytes) -> bytes:
        asked = pb.NodeGroupDecreaseTargetSizeRequest.FromString(request)
        self._autoscaler.decrease(asked.id, asked.delta)
        return _EMPTY

    def NodeGroupDeleteNodes(self, request: bytes) -> bytes:
        asked = pb.NodeGroupDeleteNodesRequest.FromString(request)
        nodes = [
            NodeRef(node.providerID, node.name, _FAKE_NODE_ANNOTATION in node.annotations)
            for node in asked.nodes
        ]
        self._autoscaler.delete_nodes(asked.id, nodes)
        return _EMPTY

    def GPULabel(self, _: bytes) -> bytes:
        """The first answer is kept for good, so a group that is not described yet counts as GPU."""
        fleet = self._autoscaler.view().fleet
        possible = fleet.gpu_types or any(
            group.launches and not fleet.shape(name) for name, group in fleet.groups.items()
        )
        return pb.GPULabelResponse(label=GPU_LABEL if possible else "").SerializeToString()

    def GetAvailableGPUTypes(self, _: bytes) -> bytes:
        types = {name: Any() for name in self._autoscaler.view().fleet.gpu_types}
        return pb.GetAvailableGPUTypesResponse(gpuTypes=types).SerializeToString()

    def PricingNodePrice(self, request: bytes) -> bytes:
        asked, view = pb.PricingNodePriceRequest.FromString(request), self._autoscaler.view()
        node = asked.node
        # A simulated node may carry the provider ID of the real one that it was copied from.
        simulated = _SIMULATED_NODE.match(node.name)
        slot = None if simulated else view.slot_of(node.providerID, node.name)
        named = simulated[1].removesuffix(SIBLING_SUFFIX) if simulated else node.name
        group = slot.record.group if slot else node.labels.get(GROUP_LABEL, named)
        if group not in view.fleet.groups:
            raise UnknownError(f"node {node.name!r} is not of one of our groups")
        price = _for_period(pricing.node_price(view.fleet, group, slot), asked)
        return pb.PricingNodePriceResponse(price=price).SerializeToString()

    def PricingPodPrice(self, request: bytes) -> bytes:
        asked = pb.PricingPodPriceRequest.FromString(request)
        requests = requests_of(asked.pod_bytes or asked.pod)
        price = _for_period(pricing.pod_price(self._autoscaler.view().fleet, requests), asked)
        return pb.PricingPodPriceResponse(price=price).SerializeToString()


def _for_period(
    hourly: float | None, request: pb.PricingNodePriceRequest | pb.PricingPodPriceRequest
) -> float:
    if hourly is None:
        raise UnsupportedError("no price: set prices, or the group's hourlyPrice, in the config")
    if request.HasField("endTimestamp"):
        seconds = request.endTimestamp.seconds - request.startTimestamp.seconds
    else:
        seconds = request.endTime.seconds - request.startTime.seconds
    if seconds < 0:
        raise InvalidRequestError("the period ends before it starts")
    return hourly * seconds / 3600
