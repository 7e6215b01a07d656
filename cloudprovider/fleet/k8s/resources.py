"""Kubernetes resource lists, as whole numbers: millicores for `cpu`, else bytes or a count."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from cloudprovider.sdk import Size, format_bytes
from cloudprovider.sdk.units import parse_quantity

Amounts = Mapping[str, int]

MEASURED = ("cpu", "memory", "ephemeral-storage", "pods")
"""What kubelet reports by itself. Extended resources come later, from device plugins."""
HUGE_PAGES = "hugepages-"
"""With a page size after it, the name of a resource. Kubelet reports these too."""


@dataclass(frozen=True, slots=True)
class NodeResources:
    capacity: Amounts
    allocatable: Amounts

    def smallest(self, other: "NodeResources") -> "NodeResources":
        return NodeResources(
            _smallest(self.capacity, other.capacity), _smallest(self.allocatable, other.allocatable)
        )

    def plus(self, change: Amounts) -> "NodeResources":
        return NodeResources(total([self.capacity, change]), total([self.allocatable, change]))


def huge_pages_in(amounts: Amounts) -> dict[str, int]:
    return {name: size for name, size in amounts.items() if name.startswith(HUGE_PAGES) and size}


def page_size(name: str) -> int:
    return int(parse_quantity(name.removeprefix(HUGE_PAGES)))


def amounts_of(size: Size) -> Amounts:
    return {"cpu": size.cpu * 1000, "memory": size.memory}


def parse_amounts(quantities: Mapping[str, str]) -> Amounts:
    return {name: _parse(text, name == "cpu") for name, text in quantities.items()}


@lru_cache(maxsize=4096)
def _parse(text: str, in_thousandths: bool) -> int:
    return math.ceil(parse_quantity(text) * (1000 if in_thousandths else 1))


def format_amounts(amounts: Amounts) -> dict[str, str]:
    return {name: _format(name, amounts[name]) for name in sorted(amounts)}


def _format(name: str, amount: int) -> str:
    if name == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    is_bytes = name in ("memory", "ephemeral-storage") or name.startswith(HUGE_PAGES)
    return format_bytes(amount) if is_bytes else str(amount)


def total(parts: Iterable[Amounts]) -> Amounts:
    result: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            result[name] = result.get(name, 0) + amount
    return result


def largest(*parts: Amounts) -> Amounts:
    return {name: max(part.get(name, 0) for part in parts) for name in total(parts)}


def _smallest(first: Amounts, second: Amounts) -> Amounts:
    return {name: min(amount, second[name]) for name, amount in first.items() if name in second}


def pod_requests(
    containers: Iterable[Amounts],
    init_containers: Iterable[tuple[Amounts, bool]],
    pod_level: Amounts,
    overhead: Amounts,
) -> Amounts:
    """Count a pod as the scheduler does. Each init container comes with whether it is a sidecar."""
    sidecars: Amounts = {}
    init_peak: Amounts = {}
    for requests, is_sidecar in init_containers:
        running = total([sidecars, requests])
        init_peak = largest(init_peak, running)
        if is_sidecar:
            sidecars = running
    needed = largest(total([*containers, sidecars]), init_peak)
    return total([{**needed, **pod_level}, overhead])
