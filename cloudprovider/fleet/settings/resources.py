"""A group's `resources`: counts of extended resources, and bytes of huge pages."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

from cloudprovider.fleet.k8s.names import LabelKey
from cloudprovider.fleet.k8s.resources import HUGE_PAGES, page_size
from cloudprovider.sdk import MiB, format_bytes
from cloudprovider.sdk.units import parse_bytes

_PAGES = re.compile(rf"{HUGE_PAGES}(\d+[KMG])i", re.IGNORECASE)
_AS_TYPED = {
    "type": "object",
    "patternProperties": {f"^{HUGE_PAGES}": {"type": ["integer", "string"]}},
    "additionalProperties": {"type": ["integer", "string"], "minimum": 0, "pattern": "^[0-9]+$"},
}


def _in_bytes(resources: Any) -> Any:
    if not isinstance(resources, dict):
        return resources
    pages = {name: amount for name, amount in resources.items() if "/" not in name}
    return resources | {name: _bytes_of_pages(name, amount) for name, amount in pages.items()}


def _bytes_of_pages(name: str, amount: object) -> object:
    size = _size_known_to_kubelet(name)
    if isinstance(amount, str):
        if amount.isdecimal() and 0 < int(amount) < MiB:
            raise ValueError(
                f"{name}: {amount!r} has no unit, so it means bytes: for {amount} pages, write "
                f"{format_bytes(int(amount) * size)}"
            )
        amount = parse_bytes(amount)
    if isinstance(amount, int) and amount % size:
        raise ValueError(f"{name}: {format_bytes(amount)} is not a whole number of pages")
    return amount


def _size_known_to_kubelet(name: str) -> int:
    pages = _PAGES.fullmatch(name)
    size = page_size(f"{HUGE_PAGES}{pages[1].upper()}i") if pages else 0
    if size.bit_count() != 1:
        raise ValueError(
            f"{name!r} is not an extended resource such as nvidia.com/gpu, or huge pages such "
            "as hugepages-2Mi"
        )
    if name != (usual := HUGE_PAGES + format_bytes(size)):
        raise ValueError(f"kubelet calls {name} {usual}: write that")
    return size


Resources = Annotated[
    dict[LabelKey, Annotated[int, Field(ge=0)]],
    BeforeValidator(_in_bytes),
    WithJsonSchema(_AS_TYPED),
]
