"""The sim backend's part of the config, and the faults that it can be told to have."""

from contextlib import suppress
from ipaddress import ip_address
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from cloudprovider.sdk import AddressRange, Bytes, ConfigPath, Seconds, Settings

Operation = Literal[
    "list",
    "create",
    "delete",
    "saveRecord",
    "resize",
    "adopt",
    "release",
    "shutDown",
    "boot",
    "reboot",
    "sleep",
    "wake",
    "migrate",
    "clearAfterMigration",
]


class SimHost(Settings):
    name: str = Field(pattern=r"^[\w.-]+$")
    cpu: int = Field(default=100_000, ge=0)
    memory: Bytes = 2**50
    zone: str = Field(default="", pattern=r"^([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$")
    foreign_cpu: int = Field(default=0, ge=0)
    foreign_memory: Bytes = 0


class SimSettings(Settings):
    hosts: tuple[SimHost, ...] = Field(default=(SimHost(name="sim"),), min_length=1)
    state_dir: ConfigPath | None = None
    create_time: Seconds = 0
    resize_time: Seconds = 0
    migrate_time: Seconds = 0
    shared_storage: bool = False

    @field_validator("hosts")
    @classmethod
    def _have_distinct_names(cls, hosts: tuple[SimHost, ...]) -> tuple[SimHost, ...]:
        if len({host.name for host in hosts}) < len(hosts):
            raise ValueError("two hosts have the same name: give each its own")
        return hosts


class SimAddresses(Settings):
    range: str = Field(exclude=True)
    """Excluded from the group's digest, so that widening it outdates no machine."""
    prefix: int | None = None
    gateway: str | None = None
    dns: tuple[str, ...] = ()
    """These three do nothing. They let a libvirt group's section be tried as it is."""

    @property
    def span(self) -> AddressRange:
        first, _, last = self.range.partition("-")
        return AddressRange(first.strip(), last.strip())

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        with suppress(ValueError):
            first, last = ip_address(self.span.first), ip_address(self.span.last)
            if first.version == last.version and int(first) <= int(last):
                return self
        raise ValueError(f"{self.range} is not FIRST-LAST, such as 10.0.5.20-10.0.5.99")


class SimMachine(Settings):
    addresses: SimAddresses | None = None
    image: str = ""
    hourly_price: float | None = Field(default=None, ge=0)


class Fault(Settings):
    """Applies to every matching call for as long as it is set. An absent key matches anything."""

    effect: Literal["tryAgain", "noCapacity", "misconfigured", "refused", "hang", "crash"]
    operation: Operation | None = None
    host: str | None = None
    group: str | None = None
    when: Literal["before", "midway", "after"] = "before"
    """`after` loses the reply of a call that worked. `midway` leaves the work half done."""
