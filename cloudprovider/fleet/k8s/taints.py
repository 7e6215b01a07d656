"""The taints that a node is expected to lose, as the autoscaler sees it."""

from collections.abc import Collection

from cloudprovider.fleet.k8s.names import STARTUP_TAINT_PREFIX
from cloudprovider.fleet.k8s.nodes import NOT_READY_TAINT, UNREACHABLE_TAINT

# A cloud controller sets it on the Node of a stopped instance.
SHUTDOWN_TAINT = "node.cloudprovider.kubernetes.io/shutdown"

_STARTUP_PREFIXES = STARTUP_TAINT_PREFIX, "ignore-taint.cluster-autoscaler.kubernetes.io/"
_STATUS_PREFIX = "status-taint.cluster-autoscaler.kubernetes.io/"
_STARTING = {
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.kubernetes.io/network-unavailable",
}
_CONDITIONS = {
    NOT_READY_TAINT,
    UNREACHABLE_TAINT,
    SHUTDOWN_TAINT,
    "node.kubernetes.io/unschedulable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
}


def is_for_startup(key: str, declared: Collection[str]) -> bool:
    """Whether some agent removes it once the node is ready for pods."""
    return key.startswith(_STARTUP_PREFIXES) or key in _STARTING or key in declared


def is_left_off_templates(key: str, declared: Collection[str]) -> bool:
    return is_for_startup(key, declared) or key.startswith(_STATUS_PREFIX) or key in _CONDITIONS
