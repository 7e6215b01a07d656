"""The sim backend's part of the config, and the faults that it can be told to have."""

from typing import Literal

from pydantic import Field

from cloudprovider.sdk import Bytes, ConfigPath, Seconds, Settings

Operation = Literal["list", "create", "delete", "saveRecord", "resize"]


class SimHost(Settings):
    name: str = Field(pattern=r"^[\w.-]+$")
    cpu: int = Field(default=100_000, ge=0)
    memory: Bytes = 2**50
    foreign_cpu: int = Field(default=0, ge=0)
    foreign_memory: Bytes = 0


class SimSettings(Settings):
    hosts: tuple[SimHost, ...] = Field(default=(SimHost(name="sim"),), min_length=1)
    state_dir: ConfigPath | None = None
    create_time: Seconds = 0
    resize_time: Seconds = 0


class SimMachine(Settings):
    image: str = ""
    hourly_price: float | None = Field(default=None, ge=0)


class Fault(Settings):
    """Applies to every matching call for as long as it is set. An absent key matches anything."""

    effect: Literal["tryAgain", "noCapacity", "misconfigured", "hang", "crash"]
    operation: Operation | None = None
    host: str | None = None
    group: str | None = None
    when: Literal["before", "midway", "after"] = "before"
    """`after` loses the reply of a call that worked. `midway` leaves a half-made machine."""
