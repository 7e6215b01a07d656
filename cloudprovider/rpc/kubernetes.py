"""Kubernetes objects in the protobuf form that the autoscaler uses."""

from collections.abc import Mapping

from cloudprovider.fleet.errors import InvalidRequestError
from cloudprovider.fleet.k8s.resources import Amounts, format_amounts, parse_amounts, pod_requests
from cloudprovider.fleet.templates import Template
from cloudprovider.rpc.generated import kubernetes_pb2 as k8s


def node_bytes(template: Template) -> bytes:
    node = k8s.Node(
        metadata=k8s.ObjectMeta(name=template.name, labels=template.labels),
        spec=k8s.NodeSpec(taints=[k8s.Taint(**taint.model_dump()) for taint in template.taints]),
        status=k8s.NodeStatus(
            capacity=_quantities(template.resources.capacity),
            allocatable=_quantities(template.resources.allocatable),
            conditions=[k8s.NodeCondition(type="Ready", status="True")],
        ),
    )
    return node.SerializeToString(deterministic=True)


def node_manifest(template: Template) -> dict[str, object]:
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": template.name, "labels": dict(sorted(template.labels.items()))},
        "spec": {"taints": [taint.model_dump() for taint in template.taints]},
        "status": {
            "capacity": format_amounts(template.resources.capacity),
            "allocatable": format_amounts(template.resources.allocatable),
        },
    }


def requests_of(pod_bytes: bytes) -> Amounts:
    spec = k8s.Pod.FromString(pod_bytes).spec
    return pod_requests(
        (_amounts(container.resources.requests) for container in spec.containers),
        (
            (_amounts(c.resources.requests), c.restartPolicy == "Always")
            for c in spec.initContainers
        ),
        _amounts(spec.resources.requests),
        _amounts(spec.overhead),
    )


def _quantities(amounts: Amounts) -> dict[str, k8s.Quantity]:
    return {name: k8s.Quantity(string=text) for name, text in format_amounts(amounts).items()}


def _amounts(quantities: Mapping[str, k8s.Quantity]) -> Amounts:
    try:
        return parse_amounts({name: quantity.string for name, quantity in quantities.items()})
    except ValueError as error:
        raise InvalidRequestError(str(error)) from error
