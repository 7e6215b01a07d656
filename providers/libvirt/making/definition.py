"""The XML of a new domain."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element, SubElement

from cloudprovider.sdk import GiB, GroupSpec, KiB, MiB
from providers.libvirt import pci
from providers.libvirt.elements import element, render
from providers.libvirt.making.links import Link
from providers.libvirt.making.merging import merge
from providers.libvirt.mark import Mark, Phase
from providers.libvirt.settings import LibvirtSettings, MachineSettings
from providers.libvirt.settings.machines import EXTRA_TARGETS
from providers.libvirt.sizes import (
    DEFAULT_ADDRESS_BITS,
    DIMM_SLOTS,
    address_bits,
    boot_size,
    ceiling,
    initial_size,
    memory_step,
)

STATISTICS_PERIOD = 2
"""Seconds between a guest's reports of its free memory."""

# A draft that somebody starts by hand fails on this, so a draft has certainly never run.
_NO_KERNEL = "/hotnode/has/not/finished/making/this/machine"


def amount(tag: str, size: int, **attributes: str | int) -> Element:
    return element(tag, size // KiB, unit="KiB", **attributes)


def dimm(size: int, cell: int) -> Element:
    target = element("target", amount("size", size), element("node", cell))
    return element("memory", target, model="dimm")


@dataclass(frozen=True, slots=True, kw_only=True)
class Definition:
    settings: LibvirtSettings
    group: GroupSpec[MachineSettings]
    directory: PurePosixPath
    """The pool's, on the host. AppArmor's helper understands paths but not volume names."""
    links: tuple[Link, ...]
    disk_directories: tuple[PurePosixPath, ...] = ()
    """Likewise, for each extra disk."""
    devices: tuple[pci.Address, ...] = ()
    console_log: bool
    plain_uefi: bool = True
    """Whether the host has a build of the firmware without Secure Boot."""

    def to_xml(self, mark: Mark) -> str:
        boot, most = boot_size(self.group), ceiling(self.group)
        cells, growth = self.group.numa_cells, most.memory - boot.memory
        if self.group.machine.memory_hotplug == "dimm":
            slots = cells * min(DIMM_SLOTS // cells, growth // memory_step(boot.memory, cells))
            elastic = []
        else:
            slots = cells
            elastic = [virtio_mem(growth // cells, cell) for cell in range(cells) if growth]
        domain = element(
            "domain",
            element("name", mark.name),
            element("uuid", mark.uuid),
            mark.to_metadata(),
            amount("maxMemory", most.memory, slots=slots) if growth else None,
            amount("memory", most.memory if elastic else boot.memory),
            amount("currentMemory", initial_size(self.group).memory) if mark.balloon else None,
            element("vcpu", most.cpu, current=boot.cpu),
            self._os(mark),
            self._features(),
            self._cpu(),
            element("clock", offset="utc"),
            element("devices", *self._devices(mark), *elastic),
            type=self.settings.domain_type,
        )
        if self.group.machine.domain_xml:
            merge(domain, self.group.machine.domain_xml)
        return render(domain)

    def _path(self, volume: str) -> str:
        return str(self.directory / volume)

    def _os(self, mark: Mark) -> Element:
        machine = self.group.machine
        os = element("os", element("type", "hvm", arch="x86_64", machine=machine.machine_type))
        if mark.phase is Phase.DRAFT:
            os.append(element("kernel", _NO_KERNEL))
            return os
        if machine.firmware == "uefi":
            os.set("firmware", "efi")
            # Some hosts have only Secure Boot builds. Without keys, those boot anything. They are
            # the second choice, because on them a new vCPU needs the firmware's help.
            without = "secure-boot" if self.plain_uefi else "enrolled-keys"
            os.append(element("firmware", element("feature", name=without, enabled="no")))
        else:
            os.append(element("bios", useserial="yes"))
        for tag, volume in (("kernel", machine.kernel), ("initrd", machine.initrd)):
            if volume:
                os.append(element(tag, self._path(volume)))
        if machine.cmdline:
            os.append(element("cmdline", machine.cmdline))
        return os

    def _features(self) -> Element:
        features = element("features", element("acpi"), element("apic"))
        if self.settings.virtualization == "tcg":
            # QEMU aborts on a new vCPU if this cache is nearly full, and a node fills the default.
            features.append(element("tcg", amount("tb-cache", 2 * GiB)))
        return features

    def _cpu(self) -> Element:
        boot, most = boot_size(self.group), ceiling(self.group)
        # The emulator's default CPU lacks x86-64-v2, which RHEL 9 and its kin require.
        kvm = self.settings.virtualization == "kvm"
        cpu = element("cpu", mode=self.group.machine.cpu_mode if kvm else "maximum")
        if (bits := address_bits(self.group)) > DEFAULT_ADDRESS_BITS:
            cpu.append(element("maxphysaddr", mode="emulate", bits=bits))
        cells = self.group.numa_cells
        # Memory can only be plugged into a NUMA cell.
        if cells > 1 or most.memory > boot.memory:
            numa = SubElement(cpu, "numa")
            for number in range(cells):
                cell = element("cell", id=number, memory=boot.memory // cells // KiB)
                # vCPUs are plugged in order, so dealing them out in turn keeps the cells even.
                if ids := range(number, most.cpu, cells):
                    cell.set("cpus", ",".join(map(str, ids)))
                numa.append(cell)
        return cpu

    def _devices(self, mark: Mark) -> list[Element]:
        # A log in the pool can be downloaded through any URI.
        log = element("log", file=self._path(mark.console), append="on")
        agent = element("target", type="virtio", name="org.qemu.guest_agent.0")
        return [
            _disk("vda", self._path(mark.disk), element("driver", type="qcow2", discard="unmap")),
            # Not a CD-ROM: q35 has no IDE, and cloud kernels have no AHCI.
            _disk("vdb", self._path(mark.seed), element("driver", type="raw"), element("readonly")),
            *self._extra_disks(mark),
            *map(_interface, self.links),
            *(address.to_hostdev() for address in self.devices),
            element("serial", log if self.console_log else None, type="pty"),
            element("channel", agent, type="unix"),
            element("rng", element("backend", "/dev/urandom", model="random"), model="virtio"),
            # GRUB in some stock images does not boot without a display adapter.
            element("video", element("model", type="vga")),
            element("controller", type="usb", model="none"),
            _balloon_device(inflates=mark.balloon is not None),
        ]

    def _extra_disks(self, mark: Mark) -> Iterator[Element]:
        for index, directory in enumerate(self.disk_directories):
            driver = element("driver", type="qcow2", discard="unmap")
            # The guest finds it as /dev/disk/by-id/virtio-disk1, and so on.
            serial = element("serial", f"disk{index + 1}")
            path = str(directory / mark.extra_disk(index))
            yield _disk(EXTRA_TARGETS[index], path, driver, serial)


def _interface(link: Link) -> Element:
    wanted = link.interface
    kind = "bridge" if wanted.bridge else "network"
    return element(
        "interface",
        element("mac", address=link.mac),
        element("source", **{kind: wanted.bridge or wanted.network or ""}),
        element("model", type="virtio"),
        element("mtu", size=wanted.mtu) if wanted.mtu else None,
        type=kind,
    )


def _disk(device: str, path: str, *details: Element) -> Element:
    source, target = element("source", file=path), element("target", dev=device, bus="virtio")
    return element("disk", source, target, *details, type="file", device="disk")


def _balloon_device(*, inflates: bool) -> Element:
    """Every machine has one, for its statistics."""
    device = element("memballoon", element("stats", period=STATISTICS_PERIOD), model="virtio")
    if inflates:
        # With autodeflate Linux counts the balloon as used memory, and keeps MemTotal whole.
        device.attrib |= {"autodeflate": "on", "freePageReporting": "on"}
    return device


def virtio_mem(size: int, cell: int) -> Element:
    target = element(
        "target",
        amount("size", size),
        element("node", cell),
        amount("block", 2 * MiB),
        amount("requested", 0),
    )
    alias = element("alias", name=f"ua-hotnode-memory{cell}")
    return element("memory", target, alias, model="virtio-mem")
