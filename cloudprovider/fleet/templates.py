"""What a group's next node will look like. Never taken from a node's present size."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cloudprovider.fleet import modes
from cloudprovider.fleet.k8s.names import (
    HOSTNAME_LABEL,
    INITIAL_RESOURCES_ANNOTATION,
    KUBELET_INITIAL_CAPACITY_ANNOTATION,
)
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.resources import (
    MEASURED,
    Amounts,
    NodeResources,
    format_amounts,
    huge_pages_in,
    parse_amounts,
)
from cloudprovider.fleet.records import MachineRecord
from cloudprovider.fleet.settings.groups import Group, Taint
from cloudprovider.fleet.state import Fleet
from cloudprovider.sdk import Finding, GiB, MiB, Shape

_ANNOTATION_FORMAT = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class Template:
    name: str
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    resources: NodeResources
    recorded: bool


def recording_key(group: str, hardware_digest: str) -> str:
    return f"{group}/{hardware_digest}"


def template(fleet: Fleet, group: Group) -> Template | None:
    """Return None until the group's backend has described it."""
    shape = fleet.shape(group.name)
    if shape is None:
        return None
    recorded = fleet.recorded.get(recording_key(group.name, group.hardware_digest))
    name = f"{group.name}-template"
    labels = {
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": shape.architecture,
        HOSTNAME_LABEL: name,
        **group.node_labels(shape),
    }
    resources = (recorded or estimate(group, shape)).plus(group.extended_resources(shape))
    return Template(
        name=name,
        labels=labels,
        taints=group.settings.taints,
        resources=resources,
        recorded=recorded is not None,
    )


def estimate(group: Group, shape: Shape) -> NodeResources:
    """Err on the small side: a template that promises too much launches nodes that do not help."""
    # Linux 6.1 keeps about 100Mi and 1.7%; firmware and other kernels take some more.
    size = shape.boot_size or shape.size
    overhead = shape.memory_overhead or 160 * MiB + size.memory * 3 // 100
    # Boot partitions come off the disk first, then the file system's own structures.
    storage = (shape.disk - GiB) * 9 // 10
    capacity = {
        "cpu": size.cpu * 1000,
        "memory": max(size.memory - overhead, 0) // MiB * MiB,
        "ephemeral-storage": max(storage, 0) // MiB * MiB,
        "pods": group.max_pods(shape),
        **group.huge_pages,
    }
    allocatable = dict(capacity)
    for name in ("cpu", "memory", "ephemeral-storage"):
        withheld = group.settings.kubelet.withheld(name, capacity[name])
        withheld += sum(group.huge_pages.values()) if name == "memory" else 0
        allocatable[name] = max(capacity[name] - withheld, 0)
    return NodeResources(capacity, allocatable)


def lack_of_room(group: Group, shape: Shape) -> Finding | None:
    """An error, for which launches fail, if the group's own settings leave nothing for pods."""
    allocatable, kubelet = estimate(group, shape).allocatable, group.settings.kubelet
    if allocatable["cpu"] and allocatable["memory"]:
        return None
    problem = f"a node of group {group.name} would have no CPU or memory left for pods"
    withholds = kubelet.reserved("memory") or "memory.available" in kubelet.eviction_hard
    if withholds or group.huge_pages or not allocatable["cpu"]:
        return Finding("error", problem, "enlarge it, or lower its reservations or huge pages")
    # The estimate is cautious, so a real node may yet have some.
    return Finding("warning", problem.replace("would", "may"), "enlarge it")


def initial_resources(record: MachineRecord, node: Node) -> NodeResources | None:
    """What a node had at first, or None if it is too early to tell."""
    # An adopted machine starts from what it had when it was adopted.
    if not record.adopted and (annotated := _from_our_annotation(node)):
        return annotated
    now = _measured_of(node.resources, huge_pages=not record.adopted)
    # Kubelet may register before it has looked at its disk.
    complete = node.ready or all(now.capacity.get(name) for name in MEASURED)
    if not (complete and now.capacity.get("memory") and now.allocatable):
        return None
    if not record.adopted and (first := _from_kubelet_annotation(node)):
        both = first.keys() & now.capacity.keys() & set(MEASURED)
        return now.plus({name: first[name] - now.capacity[name] for name in sorted(both)})
    return modes.of(record).first_resources(record, now)


def annotation(resources: NodeResources) -> str:
    return json.dumps(
        {
            "format": _ANNOTATION_FORMAT,
            "capacity": format_amounts(resources.capacity),
            "allocatable": format_amounts(resources.allocatable),
        }
    )


def _measured_of(resources: NodeResources, *, huge_pages: bool) -> NodeResources:
    """Huge pages count as far as pods can have them. Only templates need them."""
    pages = huge_pages_in(resources.allocatable) if huge_pages else {}
    capacity, allocatable = (
        {name: amounts[name] for name in MEASURED if name in amounts} | pages
        for amounts in (resources.capacity, resources.allocatable)
    )
    return NodeResources(capacity, allocatable)


def _from_our_annotation(node: Node) -> NodeResources | None:
    stored = _json_object(node.annotations.get(INITIAL_RESOURCES_ANNOTATION))
    capacity, allocatable = _amounts(stored.get("capacity")), _amounts(stored.get("allocatable"))
    readable = stored.get("format") == _ANNOTATION_FORMAT and capacity and allocatable
    return _measured_of(NodeResources(capacity, allocatable), huge_pages=True) if readable else None


def _from_kubelet_annotation(node: Node) -> Amounts:
    return _amounts(_json_object(node.annotations.get(KUBELET_INITIAL_CAPACITY_ANNOTATION)))


def _json_object(text: str | None) -> dict[str, Any]:
    try:
        value = json.loads(text or "")
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def _amounts(quantities: Any) -> Amounts:
    try:
        return parse_amounts({name: str(text) for name, text in quantities.items()})
    except (AttributeError, ValueError):
        return {}
