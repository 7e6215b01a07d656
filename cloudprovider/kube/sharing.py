"""One copy of each value that many objects have in common, as a workload's pods do."""

import sys
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def shared(value: T) -> T:
    return _first_seen(value)  # type: ignore[return-value]


def shared_mapping(mapping: Mapping[str, T]) -> Mapping[str, T]:
    return _first_mapping(*mapping, *mapping.values())  # type: ignore[return-value]


@lru_cache(maxsize=8192)
def _first_seen(value: Hashable) -> Hashable:
    return value


@lru_cache(maxsize=2048)
def _first_mapping(*keys_then_values: Hashable) -> Mapping[Hashable, Hashable]:
    parts = [sys.intern(each) if isinstance(each, str) else each for each in keys_then_values]
    half = len(parts) // 2
    return dict(zip(parts[:half], parts[half:], strict=True))
