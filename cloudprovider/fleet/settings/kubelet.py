"""The kubelet settings that a group's nodes and its template must agree on."""

import math
import struct
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from cloudprovider.fleet.settings.rules import Mistakes, rule
from cloudprovider.sdk import Settings
from cloudprovider.sdk.units import parse_bytes, parse_quantity

DEFAULT_MAX_PODS = 110
DEFAULT_NUMA_LIMIT = 8
_DEFAULT_EVICTION = {
    "memory.available": "100Mi",
    "nodefs.available": "10%",
    "nodefs.inodesFree": "5%",
    "imagefs.available": "15%",
    "imagefs.inodesFree": "5%",
}
_SIGNAL_OF = {"memory": "memory.available", "ephemeral-storage": "nodefs.available"}

Reservable = Literal["cpu", "memory", "ephemeral-storage", "pid"]
Signal = Literal[
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "pid.available",
]


def _check_amount(key: str, text: str) -> None:
    is_bytes = key in _SIGNAL_OF or (key.endswith(".available") and key != "pid.available")
    if (parse_bytes(text) if is_bytes else parse_quantity(text)) < 0:
        raise ValueError(f"{key}: {text!r} is negative")


def _reservations(amounts: dict[Reservable, str]) -> dict[Reservable, str]:
    for key, text in amounts.items():
        _check_amount(key, text)
    return amounts


Reservations = Annotated[dict[Reservable, str], AfterValidator(_reservations)]


class Kubelet(Settings):
    max_pods: int | None = Field(default=None, ge=1)
    system_reserved: Reservations = Field(default_factory=dict)
    kube_reserved: Reservations = Field(default_factory=dict)
    eviction_hard: dict[Signal, str] = Field(default_factory=dict)
    cpu_manager_policy: Literal["none", "static"] = "none"
    memory_manager_policy: Literal["None", "Static"] = "None"
    topology_manager_policy: Literal["none", "best-effort", "restricted", "single-numa-node"] = (
        "none"
    )
    topology_manager_scope: Literal["container", "pod"] = "container"
    max_allowable_numa_nodes: int = DEFAULT_NUMA_LIMIT

    @field_validator("max_allowable_numa_nodes")
    @classmethod
    def _at_least_the_default(cls, limit: int) -> int:
        if limit < DEFAULT_NUMA_LIMIT:
            raise ValueError(f"kubelet does not start with a limit below {DEFAULT_NUMA_LIMIT}")
        return limit

    @field_validator("eviction_hard")
    @classmethod
    def _check_thresholds(cls, thresholds: dict[Signal, str]) -> dict[Signal, str]:
        for signal, text in thresholds.items():
            if not text.endswith("%"):
                _check_amount(signal, text)
            elif not 0 <= parse_quantity(text[:-1]) < 100:
                raise ValueError(f"{signal}: {text!r} is not between 0% and 100%")
        return thresholds

    @rule
    def _the_cpu_manager_would_start(self) -> Mistakes:
        if self.cpu_manager_policy == "static" and not self.reserved("cpu"):
            problem = "cpuManagerPolicy: static needs cpu in systemReserved or kubeReserved"
            yield ("cpuManagerPolicy",), problem

    @rule
    def _the_memory_manager_would_start(self) -> Mistakes:
        if self.memory_manager_policy == "Static" and "%" in self.thresholds["memory.available"]:
            problem = "memoryManagerPolicy: Static needs an amount for memory.available"
            yield ("memoryManagerPolicy",), problem

    @property
    def thresholds(self) -> dict[str, str]:
        """Every hard eviction threshold: kubelet drops its defaults once it is given any."""
        return _DEFAULT_EVICTION | {str(key): text for key, text in self.eviction_hard.items()}

    @property
    def has_static_manager(self) -> bool:
        return self.cpu_manager_policy == "static" or self.memory_manager_policy == "Static"

    def reserved(self, resource: Reservable) -> int:
        """In millicores for `cpu`, and otherwise in bytes."""
        scale = 1000 if resource == "cpu" else 1
        return sum(
            math.ceil(parse_quantity(amounts.get(resource, "0")) * scale)
            for amounts in (self.system_reserved, self.kube_reserved)
        )

    def withheld(self, resource: Reservable, capacity: int) -> int:
        """Capacity less allocatable."""
        reserved = self.reserved(resource)
        threshold = self.thresholds.get(_SIGNAL_OF.get(resource, ""), "0")
        if threshold.endswith("%"):
            return reserved + math.ceil(capacity * _float32(float(threshold[:-1]) / 100))
        return reserved + math.ceil(parse_quantity(threshold))


def _float32(value: float) -> float:
    """Kubelet keeps percentages in single precision, which makes 10% slightly more than 0.1."""
    return float(struct.unpack("f", struct.pack("f", value))[0])
