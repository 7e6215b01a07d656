"""Quantities and durations. They live outside the SDK so that a command can do without pydantic."""

from cloudprovider.units import (
    GiB,
    KiB,
    MiB,
    format_bytes,
    parse_bytes,
    parse_duration,
    parse_quantity,
)

__all__ = ["GiB", "KiB", "MiB", "format_bytes", "parse_bytes", "parse_duration", "parse_quantity"]
