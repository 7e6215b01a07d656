"""A group's `resize` section."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from cloudprovider.fleet import modes
from cloudprovider.fleet.settings.rules import Mistakes, rule
from cloudprovider.sdk import (
    Bytes,
    ResizeMode,
    ResizeSpec,
    Seconds,
    Settings,
)
from cloudprovider.sdk.units import parse_quantity


def _whole_cpus(value: object) -> object:
    if not isinstance(value, str):
        return value
    if (count := parse_quantity(value)) % 1:
        raise ValueError(f"{value!r} is not a whole number of vCPUs")
    return int(count)


Cpus = Annotated[int, Field(ge=1, le=4096), BeforeValidator(_whole_cpus)]


class GrowthLimit(Settings):
    """For each node."""

    max: int = Field(default=5, ge=1, le=1000)
    interval: Seconds = Field(default=10 * 60, gt=0)


class ResizePolicy(Settings):
    mode: ResizeMode = modes.DEFAULT
    max_cpu: Cpus | None = None
    max_memory: Bytes | None = None
    types: tuple[str, ...] = ()
    timeout: Seconds | None = Field(default=None, gt=0)
    restart_kubelet: bool = True
    reset_manager_state: bool = False
    auto: bool = False
    growth_limit: GrowthLimit = GrowthLimit()
    shrink_after: Seconds | None = Field(default=10 * 60, gt=0)
    balloon_image: str = "registry.k8s.io/pause:3.10"

    @rule
    def _suits_the_mode(self) -> Mistakes:
        if mistake := modes.named(self.mode).mistake_in(self.spec, auto=self.auto):
            yield (), mistake

    @property
    def spec(self) -> ResizeSpec:
        return ResizeSpec(
            mode=self.mode, max_cpu=self.max_cpu, max_memory=self.max_memory, types=self.types
        )

    @property
    def time_limit(self) -> float:
        return self.timeout or modes.named(self.mode).time_limit
