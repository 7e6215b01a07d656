"""The backend's part of the config file."""

import hashlib
from collections import Counter
from typing import Annotated, Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from cloudprovider.sdk import Bytes, GiB, MiB, Seconds, Settings


def _text(value: str) -> str:
    if not value.strip() or not value.isprintable():
        raise ValueError("must be one line of text")
    return value


def volume_name(value: str) -> str:
    if "/" in _text(value) or value in (".", ".."):
        raise ValueError(
            f"{value!r} is a path: give the name of a volume in the pool "
            "(`hotnode image push` uploads one)"
        )
    return value


Text = Annotated[str, AfterValidator(_text)]
VolumeName = Annotated[str, AfterValidator(volume_name)]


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


class HostSettings(Settings):
    uri: Text = Field(repr=False)
    name: Text | None = None
    reserved: Reserved | None = None
    overcommit: Overcommit | None = None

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
    pool: Text = "default"
    bridge: Text | None = None
    network: Text | None = None
    virtualization: Literal["kvm", "tcg"] = "kvm"
    reserved: Reserved = Reserved()
    overcommit: Overcommit = Overcommit()
    console_log: bool | None = None
    """None means yes, except on hosts with SELinux, which can keep virtlogd out of pools."""
    timeout: Seconds = Field(30, ge=1)

    @property
    def domain_type(self) -> str:
        """libvirt's name for `virtualization`."""
        return "kvm" if self.virtualization == "kvm" else "qemu"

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
        if (self.bridge is None) == (self.network is None):
            raise ValueError("set either bridge (such as br0) or network (such as default)")
        return self


class MachineSettings(Settings):
    image: VolumeName | None = None
    """None only for a group of adopted machines."""
    machine_type: Text = "q35"
    firmware: Literal["bios", "uefi"] = "bios"
    kernel: VolumeName | None = None
    initrd: VolumeName | None = None
    cmdline: Text | None = None
    cpu_mode: Literal["host-model", "host-passthrough"] = "host-model"
    memory_hotplug: Literal["virtio-mem", "dimm"] = "virtio-mem"
    remove_cpus: bool = False

    @model_validator(mode="after")
    def _has_a_kernel_if_needed(self) -> Self:
        if not self.kernel and (self.initrd or self.cmdline):
            raise ValueError("initrd and cmdline are for direct boot: set kernel too")
        return self
