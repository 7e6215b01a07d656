"""A group's `resources`: counts of extended resources, and bytes of huge pages."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from cloudprovider.fleet.k8s.names import LabelKey
from cloudprovider.fleet.k8s.resources import HUGE_PAGES, page_size
from cloudprovider.sdk import format_bytes
from cloudprovider.sdk.units import parse_bytes

_PAGES = re.compile(rf"{HUGE_PAGES}\d+(k|[MG]|[KMG]i)")
_AS_TYPED = {
    "type": "object",
    "patternProperties": {f"^{HUGE_PAGES}": {"type": ["integer", "string"]}},
    "additionalProperties": {"type": ["integer", "string"], "minimum": 0, "pattern": "^[0-9]+$"},
}


def _in_bytes(resources: Any) -> Any:
    if not isinstance(resources, dict):
        return resources
    typed = {name: text for name, text in resources.items() if isinstance(text, str)}
    return resources | {name: parse_bytes(typed[name]) for name in typed if _PAGES.fullmatch(name)}


def _known_to_kubelet(resources: dict[str, int]) -> dict[str, int]:
    for name, amount in resources.items():
        if "/" in name:
            continue
        if not _PAGES.fullmatch(name) or (size := page_size(name)).bit_count() != 1:
            raise ValueError(
                f"{name!r} is not an extended resource such as nvidia.com/gpu, or huge pages such "
                "as hugepages-2Mi"
            )
        if name != (usual := HUGE_PAGES + format_bytes(size)):
            raise ValueError(f"kubelet calls {name} {usual}: write that")
        if amount % size:
            raise ValueError(f"{name}: {format_bytes(amount)} is not a whole number of pages")
    return resources


Resources = Annotated[
    dict[LabelKey, Annotated[int, Field(ge=0)]],
    BeforeValidator(_in_bytes),
    AfterValidator(_known_to_kubelet),
    WithJsonSchema(_AS_TYPED),
]
