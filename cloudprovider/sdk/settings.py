"""Building blocks for a backend's part of the config file.

The loader hands every YAML scalar over as text, so `yes` or `1.10` in a `str` field stays what the
user typed, and pydantic converts it where the field is a number or a boolean.
"""

import os
import re
from pathlib import Path
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationInfo,
    WithJsonSchema,
)
from pydantic.alias_generators import to_camel

from cloudprovider.units import DURATION, QUANTITY, parse_bytes, parse_duration

_VARIABLE = re.compile(r"\$[{(]?\w+[})]?")


class Settings(BaseModel):
    """A frozen config section whose `snake_case` fields are `camelCase` keys."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
    )


def _bytes(value: object) -> object:
    return parse_bytes(value) if isinstance(value, str) else value


def _seconds(value: object) -> object:
    return parse_duration(value) if isinstance(value, str) else value


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    directory: Path = (info.context or {}).get("directory", Path())
    try:
        whole = directory / path.expanduser()
    except RuntimeError:
        raise ValueError(f"{path.parts[0]} is not the home of a user of this machine") from None
    # One that exists is meant, if only because an earlier release has made it.
    if (variable := _VARIABLE.search(str(path))) and not os.path.lexists(whole):
        raise ValueError(f"{variable[0]} is not expanded: write the path out, or use ~ for home")
    return whole


Bytes = Annotated[
    int,
    BeforeValidator(_bytes),
    WithJsonSchema({"type": ["string", "integer"], "pattern": QUANTITY}),
]
"""An amount such as `4Gi`, in bytes."""

Seconds = Annotated[
    float,
    BeforeValidator(_seconds),
    WithJsonSchema({"type": ["string", "integer"], "pattern": DURATION, "maximum": 0}),
]
"""A duration such as `5m`, in seconds."""

ConfigPath = Annotated[Path, AfterValidator(_beside_config)]
"""A local path. A relative one starts at the config file's directory."""
