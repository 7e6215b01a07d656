"""The answers to the autoscaler's reads, each serialised once for a view."""

from functools import cached_property

from cloudprovider.fleet import templates
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.slots import FailureCode, Slot
from cloudprovider.fleet.status import is_up
from cloudprovider.requests.views import NodeGroup, View
from cloudprovider.rpc.errors import UnsupportedError
from cloudprovider.rpc.generated import externalgrpc_pb2 as pb
from cloudprovider.rpc.kubernetes import node_bytes

_OUT_OF_RESOURCES, _OTHER = 1, 99
# Keeps thousands of failed instances within the client's limit of 4 MiB.
_MESSAGE_LIMIT = 300


class Replies:
    def __init__(self, view: View) -> None:
        self.view = view
        self._instances: dict[str, bytes] = {}
        self._memberships: dict[str, bytes] = {}

    @cached_property
    def node_groups(self) -> bytes:
        return pb.NodeGroupsResponse(nodeGroups=map(_group, self.view.listed)).SerializeToString()

    def group_for(self, provider_id: str, name: str) -> bytes:
        slot = self.view.slot_of(provider_id, name)
        # In its group, a waking Node would count as arrived, and could be copied with our taint.
        if slot is None or slot.waking:
            return b""
        if (group_id := slot.group_id) not in self._memberships:
            reply = pb.NodeGroupForNodeResponse(nodeGroup=_group(self.view.node_group(group_id)))
            self._memberships[group_id] = reply.SerializeToString()
        return self._memberships[group_id]

    def instances(self, group_id: str) -> bytes:
        if group_id not in self._instances:
            listed = map(self._instance, self.view.node_group(group_id).slots)
            reply = pb.NodeGroupNodesResponse(instances=listed)
            self._instances[group_id] = reply.SerializeToString()
        return self._instances[group_id]

    def template(self, group_id: str) -> bytes:
        group = self.view.node_group(group_id).group
        if (template := templates.template(self.view.fleet, group)) is None:
            raise UnsupportedError(f"the backend has not described group {group.name} yet")
        node = node_bytes(template)
        return pb.NodeGroupTemplateNodeInfoResponse(
            nodeInfo=node, nodeBytes=node
        ).SerializeToString()

    def _instance(self, slot: Slot) -> pb.Instance:
        instance = pb.Instance(id=slot.provider_id)
        status = instance.status
        if slot.phase is Phase.DELETING:
            status.instanceState = pb.InstanceStatus.instanceDeleting
        elif is_up(self.view.fleet, slot):
            status.instanceState = pb.InstanceStatus.instanceRunning
        else:
            status.instanceState = pb.InstanceStatus.instanceCreating
            if failure := slot.failure:
                full = failure.code is FailureCode.NO_CAPACITY
                status.errorInfo.errorCode = failure.code
                status.errorInfo.errorMessage = failure.message[:_MESSAGE_LIMIT]
                status.errorInfo.instanceErrorClass = _OUT_OF_RESOURCES if full else _OTHER
        return instance


def _group(group: NodeGroup) -> pb.NodeGroup:
    return pb.NodeGroup(id=group.id, minSize=group.min_size, maxSize=group.max_size, debug=group.id)
