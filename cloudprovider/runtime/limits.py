"""The limits from the config. A reload changes them in place."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cloudprovider.fleet.safety import DeletionLimit


@dataclass
class Limits:
    parallelism: Mapping[str, int] = field(default_factory=dict)
    """For each backend, the jobs that may run on one host."""
    inventory_interval: Mapping[str, float] = field(default_factory=dict)
    """For each backend, the seconds between listings when nothing is going on."""
    deletions: DeletionLimit | None = None
