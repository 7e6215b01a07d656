"""The autoscaler's side of the wire."""

from cloudprovider.fleet.k8s.resources import NodeResources, parse_amounts
from cloudprovider.rpc.generated import externalgrpc_pb2 as pb
from cloudprovider.rpc.generated import kubernetes_pb2 as k8s
from cloudprovider.rpc.generated.externalgrpc_pb2_grpc import CloudProviderStub

RUNNING, CREATING, DELETING = 1, 2, 3
OUT_OF_RESOURCES, OTHER_ERROR = 1, 99
# Far above the autoscaler's 5 s, so that a slow machine fails no test.
TIMEOUT = 30


class AutoscalerClient:
    """After a `refresh`, reads come from the view that it took. With none, they follow events."""

    def __init__(self, channel):
        self.stub = CloudProviderStub(channel)

    def call(self, method, **fields):
        described = pb.DESCRIPTOR.services_by_name["CloudProvider"].methods_by_name[method]
        request = getattr(pb, described.input_type.name)(**fields)
        return getattr(self.stub, method)(request, timeout=TIMEOUT)

    def refresh(self):
        """Returns the client, as in `client.refresh().target("workers")`."""
        self.call("Refresh")
        return self

    def groups(self):
        """{id: (minSize, maxSize)}"""
        return {g.id: (g.minSize, g.maxSize) for g in self.call("NodeGroups").nodeGroups}

    def group_of(self, provider_id="", name=""):
        node = {"providerID": provider_id, "name": name}
        return self.call("NodeGroupForNode", node=node).nodeGroup.id

    def target(self, group):
        return self.call("NodeGroupTargetSize", id=group).targetSize

    def instances(self, group):
        """{id: InstanceStatus}"""
        return {each.id: each.status for each in self.call("NodeGroupNodes", id=group).instances}

    def running(self, group):
        return sorted(k for k, v in self.instances(group).items() if v.instanceState == RUNNING)

    def failed(self, group):
        """{id: InstanceErrorInfo}"""
        return {k: v.errorInfo for k, v in self.instances(group).items() if v.errorInfo.errorCode}

    def increase(self, group, delta):
        self.call("NodeGroupIncreaseSize", id=group, delta=delta)

    def decrease(self, group, delta):
        self.call("NodeGroupDecreaseTargetSize", id=group, delta=delta)

    def delete(self, group, *provider_ids):
        nodes = [{"providerID": provider_id} for provider_id in provider_ids]
        self.call("NodeGroupDeleteNodes", id=group, nodes=nodes)

    def template_bytes(self, group):
        return self.call("NodeGroupTemplateNodeInfo", id=group).nodeBytes

    def template(self, group):
        return k8s.Node.FromString(self.template_bytes(group))

    def template_resources(self, group):
        """Capacity and allocatable as numbers: millicores, bytes and counts."""
        status = self.template(group).status
        lists = (status.capacity, status.allocatable)
        return NodeResources(*(parse_amounts({k: q.string for k, q in x.items()}) for x in lists))
