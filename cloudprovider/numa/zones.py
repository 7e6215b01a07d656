"""What a node's NodeResourceTopology says: its NUMA zones, and kubelet's topology settings."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from cloudprovider.fleet import balloons
from cloudprovider.fleet.balloons import Balloon
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.resources import Amounts
from cloudprovider.fleet.records import Step
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.slots import Slot
from cloudprovider.sdk import KiB, Size

POLICY = "topologyManagerPolicy"
SCOPE = "topologyManagerScope"
NUMA_LIMIT = "topologyManagerMaxNUMANodes"

_NODE_KEYS = {
    POLICY: "hotnode/topology-manager-policy",
    SCOPE: "hotnode/topology-manager-scope",
    NUMA_LIMIT: "hotnode/max-allowable-numa-nodes",
}
_VALUES = {
    POLICY: "none|best-effort|restricted|single-numa-node",
    SCOPE: "container|pod",
    NUMA_LIMIT: "[89]|[1-9][0-9]{1,8}",
}

Attributes = Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Zone:
    capacity: Amounts
    allocatable: Amounts
    available: Amounts
    """Less the balloon, and no other pod: only kubelet knows which cell a pod is in."""


@dataclass(frozen=True, slots=True)
class Topology:
    zones: tuple[Zone, ...]
    attributes: Attributes
    from_kubelet: bool = False
    """Whether the attributes are kubelet's own word."""


def zones_of(slot: Slot, node: Node, balloon: Balloon | None) -> tuple[Zone, ...] | None:
    """Divide the Node's own figures among the cells. None while they are in flux."""
    record, (cpu, memory) = slot.record, node.shown
    if record.resize and record.resize.step is not Step.RELEASE:
        return None
    if slot.mode.has_balloon and not balloons.is_settled(record, balloon):
        return None
    cells = (slot.machine and slot.machine.cells) or (Size(cpu // 1000, memory),)
    if not (memory and 0 < cpu <= 1000 * sum(cell.cpu for cell in cells)):
        return None
    capacity = {
        "cpu": _deal(cpu // 1000, cells),
        "memory": _spread(memory, [cell.memory for cell in cells], KiB),
    }
    hidden = balloons.wanted_requests(record) if slot.mode.has_balloon else {}
    allocatable, available = {}, {}
    for name, unit in (("cpu", 1), ("memory", KiB)):
        offered = node.resources.allocatable.get(name, 0)
        allocatable[name] = _withhold(sum(capacity[name]) - offered, capacity[name])
        shares = _spread(hidden.get(name, 0), allocatable[name], unit)
        available[name] = [max(a - b, 0) for a, b in zip(allocatable[name], shares, strict=True)]
    figures = capacity, allocatable, available
    return tuple(
        Zone(*({name: each[n] for name, each in figure.items()} for figure in figures))
        for n in range(len(cells))
    )


def _deal(cpus: int, cells: Sequence[Size]) -> list[int]:
    """In turn, as they are plugged: after a failed growth the Node has only the first few."""
    turns = sorted((turn, n) for n, cell in enumerate(cells) for turn in range(cell.cpu))
    dealt = Counter(n for _, n in turns[:cpus])
    return [dealt[n] * 1000 for n in range(len(cells))]


def _spread(amount: int, weights: Sequence[int], unit: int) -> list[int]:
    """In proportion, and in whole units."""
    units, whole = amount // unit, sum(weights) or 1
    bounds = [0, *(units * so_far // whole * unit for so_far in accumulate(weights))]
    return [end - start for start, end in pairwise(bounds)]


def _withhold(amount: int, parts: Sequence[int]) -> list[int]:
    """From the first cells, which is where the static managers keep their reservations."""
    ends = accumulate(parts)
    return [min(max(end - amount, 0), part) for end, part in zip(ends, parts, strict=True)]


def presumed_attributes(slot: Slot, group: Group, node: Node, published: Attributes) -> Attributes:
    """For a kubelet that has not told us. A changed group says nothing of its older machines."""
    kubelet, known = group.settings.kubelet, published
    if slot.record.digests.hardware == group.hardware_digest:
        known = {
            POLICY: kubelet.topology_manager_policy,
            SCOPE: kubelet.topology_manager_scope,
            NUMA_LIMIT: str(kubelet.max_allowable_numa_nodes),
        }
    return {**known, **valid(_declared(node))}


def valid(attributes: Attributes) -> Attributes:
    return {name: text for name, text in attributes.items() if re.fullmatch(_VALUES[name], text)}


def mistakes(node: Node) -> list[str]:
    declared = _declared(node)
    return [
        f"{_NODE_KEYS[name]} is ignored: kubelet would not accept {declared[name]!r}"
        for name in sorted(declared.keys() - valid(declared).keys())
    ]


def _declared(node: Node) -> Attributes:
    said = {**node.labels, **node.annotations}
    return {name: said[key] for name, key in _NODE_KEYS.items() if key in said}
