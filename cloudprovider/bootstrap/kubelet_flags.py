"""The kubelet flags that make a node agree with its group's template.

Flags, because they win over the cluster's kubelet-config and outlive `kubeadm upgrade node`.
"""

from collections.abc import Iterable

from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.settings.kubelet import DEFAULT_NUMA_LIMIT
from cloudprovider.sdk import Shape

TYPE_LABELS = "node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"
_RESERVED_DOMAINS = (".kubernetes.io", ".k8s.io")
_KUBELET_DOMAINS = (".kubelet.kubernetes.io", ".node.kubernetes.io")
_KUBELET_LABELS = {
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/os",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
}


def kubelet_flags(group: Group, shape: Shape, provider_id: str) -> dict[str, str]:
    kubelet = group.settings.kubelet
    flags = {
        "provider-id": provider_id,
        "node-labels": labels(group, shape),
        "max-pods": str(group.max_pods(shape)),
        "eviction-hard": _pairs(kubelet.thresholds.items(), "<"),
        "cpu-manager-policy": kubelet.cpu_manager_policy,
        "memory-manager-policy": kubelet.memory_manager_policy,
        "topology-manager-policy": kubelet.topology_manager_policy,
        "topology-manager-scope": kubelet.topology_manager_scope,
        # Given even when empty: that clears what the cluster's kubelet-config says.
        "system-reserved": _pairs(kubelet.system_reserved.items()),
        "kube-reserved": _pairs(kubelet.kube_reserved.items()),
        "reserved-cpus": "",
        "pods-per-core": "0",
    }
    if group.joining_taints:
        flags["register-with-taints"] = taints(group)
    if group.for_standby:
        # A woken Node is Ready at kubelet's next look at itself. It still reports only changes.
        flags["node-status-update-frequency"] = "2s"
    if kubelet.memory_manager_policy == "Static":
        flags["reserved-memory"] = f"0:memory={kubelet.withheld('memory', shape.size.memory)}"
    if (limit := kubelet.max_allowable_numa_nodes) != DEFAULT_NUMA_LIMIT:
        # From 1.31. Its feature gates are on by default, and naming one fails once it is removed.
        flags["topology-manager-policy-options"] = f"max-allowable-numa-nodes={limit}"
    return flags


def labels(group: Group, shape: Shape) -> str:
    """Only those that a kubelet may give itself: with any other it refuses to start."""
    given = {key: value for key, value in group.node_labels(shape).items() if _kubelet_may_set(key)}
    if group.settings.mode.changes_type and group.joins_by_token:
        # Each start of kubelet would bring the first type back. The provider sets these instead.
        for key in set(TYPE_LABELS) - group.settings.labels.keys():
            given.pop(key, None)
    return _pairs(given.items())


def taints(group: Group) -> str:
    return ",".join(
        f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"
        for taint in group.joining_taints
    )


def _kubelet_may_set(key: str) -> bool:
    domain = "." + key.rpartition("/")[0]
    return (
        key in _KUBELET_LABELS
        or domain.endswith(_KUBELET_DOMAINS)
        or not domain.endswith(_RESERVED_DOMAINS)
    )


def _pairs(items: Iterable[tuple[str, str]], sign: str = "=") -> str:
    return ",".join(f"{key}{sign}{value}" for key, value in sorted(items))
