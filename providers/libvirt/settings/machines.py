"""A group's `machine` section."""

import re
from itertools import combinations
from pathlib import Path
from string import ascii_lowercase
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from cloudprovider.sdk import Bytes, MiB, Settings
from providers.libvirt.elements import attribute
from providers.libvirt.settings.addresses import Addresses, DualStack
from providers.libvirt.settings.domain_xml import DomainXml, adjusts
from providers.libvirt.settings.text import Text, VolumeName

EXTRA_TARGETS = tuple(f"vd{letter}" for letter in ascii_lowercase[2:])
"""After the root disk and the seed."""
_GPU_RESOURCES = {"10de": "nvidia.com/gpu", "1002": "amd.com/gpu"}
_RESOURCE = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"


class Disk(Settings):
    size: Bytes = Field(ge=MiB)
    pool: Text | None = None


class Interface(Settings):
    bridge: Text | None = None
    network: Text | None = None
    mtu: int | None = Field(None, ge=576, le=65535)
    addresses: DualStack = ()
    dhcp: bool = False

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.bridge is None) == (self.network is None):
            raise ValueError("set either bridge or network")
        if self.dhcp and self.addresses:
            raise ValueError("set either dhcp or addresses")
        if any(each.gateway for each in self.addresses):
            raise ValueError("the default route is the first interface's: remove this gateway")
        return self


class Device(Settings):
    pci: str
    count: int = Field(1, ge=1, le=64)
    resource: str | None = None

    @property
    def resource_name(self) -> str | None:
        """What its device plugin calls it. An empty `resource` means that there is none."""
        if self.resource is None:
            return _GPU_RESOURCES.get(self.pci[:4])
        return self.resource or None

    @field_validator("pci")
    @classmethod
    def _is_a_model(cls, pci: str) -> str:
        if not re.fullmatch(r"[0-9a-f]{4}:[0-9a-f]{4}", pci.lower()):
            raise ValueError("give VENDOR:PRODUCT as `lspci -nn` shows them, such as 10de:2236")
        return pci.lower()

    @field_validator("resource")
    @classmethod
    def _is_an_extended_resource(cls, name: str | None) -> str | None:
        if name and (not re.fullmatch(_RESOURCE, name, re.ASCII) or "kubernetes.io/" in name):
            raise ValueError("give the name that its device plugin uses, such as nvidia.com/gpu")
        return name


class MachineSettings(Settings):
    image: VolumeName
    machine_type: Text = "q35"
    firmware: Literal["bios", "uefi"] = "bios"
    kernel: VolumeName | None = None
    initrd: VolumeName | None = None
    cmdline: Text | None = None
    cpu_mode: Literal["host-model", "host-passthrough"] = "host-model"
    memory_hotplug: Literal["virtio-mem", "dimm"] = "virtio-mem"
    remove_cpus: bool = False
    addresses: DualStack = ()
    disks: tuple[Disk, ...] = Field((), max_length=len(EXTRA_TARGETS))
    interfaces: tuple[Interface, ...] = Field((), max_length=15)
    devices: tuple[Device, ...] = ()
    domain_xml: DomainXml | None = None

    @property
    def files(self) -> tuple[Path, ...]:
        """For the config watcher."""
        return (self.domain_xml.path,) if self.domain_xml else ()

    @property
    def ranges(self) -> tuple[Addresses, ...]:
        """Of every interface, in the order of `Launch.addresses`."""
        return (*self.addresses, *(span for each in self.interfaces for span in each.addresses))

    @property
    def resources(self) -> dict[str, int]:
        counts: dict[str, int] = {}
        for device in self.devices:
            if name := device.resource_name:
                counts[name] = counts.get(name, 0) + device.count
        return counts

    @model_validator(mode="after")
    def _has_a_kernel_if_needed(self) -> Self:
        if not self.kernel and (self.initrd or self.cmdline):
            raise ValueError("initrd and cmdline are for direct boot: set kernel too")
        return self

    @model_validator(mode="after")
    def _names_nothing_twice(self) -> Self:
        for one, other in combinations(self.ranges, 2):
            if one.overlaps(other.span.first, other.span.last):
                raise ValueError(f"{one.range} overlaps {other.range}: give each interface its own")
        if len({device.pci for device in self.devices}) < len(self.devices):
            raise ValueError("devices lists one model twice: list it once, with a count")
        return self

    @model_validator(mode="after")
    def _has_what_domain_xml_adjusts(self) -> Self:
        if not self.domain_xml:
            return self
        root, ours = self.domain_xml.root, ("vda", "vdb", *EXTRA_TARGETS[: len(self.disks)])
        if len(root.findall("devices/interface")) > 1 + len(self.interfaces):
            raise ValueError("domainXml has more interfaces than the machine: add to interfaces")
        for disk in root.iterfind("devices/disk"):
            target = attribute(disk, "target", "dev")
            if adjusts(disk) and target not in ours:
                raise ValueError(
                    f"domainXml adjusts disk {target}, which there is not: add to disks"
                )
            if target in ours and not adjusts(disk):
                raise ValueError(
                    f"domainXml replaces {target}, which hotnode owns: use another dev"
                )
        return self
