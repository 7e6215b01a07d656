"""The backend's own section, and its hosts."""

import hashlib
import re
from collections import Counter
from ipaddress import IPv6Address
from typing import Annotated, Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from cloudprovider.sdk import Bytes, GiB, MiB, Seconds, Settings
from providers.libvirt.settings.text import Text


def _label_value(zone: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", zone, re.ASCII):
        raise ValueError(
            "a zone becomes a Node label: use up to 63 letters, digits, -, _ and ., "
            "with a letter or digit at each end"
        )
    return zone


def _host_address(address: str) -> str:
    if not re.fullmatch(r"\w([-\w.]*\w)?", address, re.ASCII):
        try:
            IPv6Address(address)
        except ValueError:
            raise ValueError("give a host name or an IP address, with no port") from None
    return address


Zone = Annotated[str, AfterValidator(_label_value)]
HostAddress = Annotated[str, AfterValidator(_host_address)]


class Reserved(Settings):
    """What a host keeps for itself."""

    cpu: int = Field(0, ge=0)
    memory: Bytes = Field(GiB, ge=0)
    memory_per_machine: Bytes = Field(128 * MiB, ge=0)
    """For QEMU itself, beside its guest's memory."""
    disk: Bytes = Field(GiB, ge=0)


class Overcommit(Settings):
    """How much guests may be given for each CPU thread and each byte that is not reserved."""

    cpu: float = Field(4, gt=0)
    memory: float = Field(1, gt=0)


class MigrationSettings(Settings):
    """How a running machine travels from one host to another."""

    tls: bool = False
    timeout: Seconds = Field(30 * 60, ge=1)
    bandwidth: Bytes | None = Field(None, ge=MiB)
    """For each second."""


class HostSettings(Settings):
    uri: Text = Field(repr=False)
    name: Text | None = None
    zone: Zone | None = None
    pool: Text | None = None
    bridge: Text | None = None
    network: Text | None = None
    reserved: Reserved | None = None
    overcommit: Overcommit | None = None
    migration_address: HostAddress | None = None

    @field_validator("uri")
    @classmethod
    def _is_a_uri(cls, uri: str) -> str:
        try:
            parts = urlsplit(uri)
            valid = bool(parts.scheme and parts.path.startswith("/")) and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise ValueError("must be a libvirt URI such as qemu+tls://kvm1/system")
        return uri

    @model_validator(mode="after")
    def _has_one_way_out(self) -> Self:
        if self.bridge and self.network:
            raise ValueError("set either bridge or network, not both")
        return self

    @property
    def stable_name(self) -> str:
        """The name in status, logs and the journal. It has none of the URI's credentials."""
        if self.name:
            return self.name
        parts = urlsplit(self.uri)
        name = parts.hostname or "localhost"
        if parts.port:
            name += f"-{parts.port}"
        for socket in parse_qs(parts.query).get("socket", ()):
            name += "-" + hashlib.sha256(socket.encode()).hexdigest()[:6]
        return name


class LibvirtSettings(Settings):
    hosts: tuple[HostSettings, ...]
    zone: Zone | None = None
    pool: Text = "default"
    bridge: Text | None = None
    network: Text | None = None
    virtualization: Literal["kvm", "tcg"] = "kvm"
    reserved: Reserved = Reserved()
    overcommit: Overcommit = Overcommit()
    console_log: bool | None = None
    """None means yes, except on hosts with SELinux, which can keep virtlogd out of pools."""
    timeout: Seconds = Field(30, ge=1)
    migration: MigrationSettings = MigrationSettings()

    @property
    def domain_type(self) -> str:
        """libvirt's name for `virtualization`."""
        return "kvm" if self.virtualization == "kvm" else "qemu"

    def for_host(self, own: HostSettings) -> Self:
        """With the host's own keys in place of the defaults."""
        keys = ("zone", "pool", "reserved", "overcommit")
        changes = {key: value for key in keys if (value := getattr(own, key))}
        if own.bridge or own.network:
            changes |= {"bridge": own.bridge, "network": own.network}
        return self.model_copy(update=changes)

    @field_validator("hosts")
    @classmethod
    def _have_distinct_names(cls, hosts: tuple[HostSettings, ...]) -> tuple[HostSettings, ...]:
        if not hosts:
            raise ValueError("list at least one host")
        if len({host.uri for host in hosts}) < len(hosts):
            raise ValueError("two hosts have the same uri: remove one")
        for name, count in Counter(host.stable_name for host in hosts).items():
            if count > 1:
                raise ValueError(f"{count} hosts are called {name!r}: give each its own name")
        return hosts

    @model_validator(mode="after")
    def _has_one_way_out(self) -> Self:
        fix = "set either bridge (such as br0) or network (such as default)"
        if self.bridge and self.network:
            raise ValueError(fix)
        for host in self.hosts:
            if not (host.bridge or host.network or self.bridge or self.network):
                raise ValueError(f"{fix}, here or for host {host.stable_name}")
        return self
