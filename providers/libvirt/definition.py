"""The XML of a new domain."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

from cloudprovider.sdk import GiB, GroupSpec, KiB, MiB
from providers.libvirt.elements import element, render
from providers.libvirt.hardware import boot_size, ceiling, memory_step
from providers.libvirt.mark import Mark, Phase
from providers.libvirt.settings import LibvirtSettings, MachineSettings

DIMM_SLOTS = 32
"""Half of the 64 memory regions that vhost-net allows by default."""

# A draft that somebody starts by hand fails on this, so a draft has certainly never run.
_NO_KERNEL = "/hotnode/has/not/finished/making/this/machine"


def amount(tag: str, size: int, **attributes: str | int) -> Element:
    return element(tag, size // KiB, unit="KiB", **attributes)


def dimm(size: int) -> Element:
    target = element("target", amount("size", size), element("node", 0))
    return element("memory", target, model="dimm")


@dataclass(frozen=True, slots=True, kw_only=True)
class Definition:
    settings: LibvirtSettings
    group: GroupSpec[MachineSettings]
    directory: PurePosixPath
    """The pool's, on the host. AppArmor's helper understands paths but not volume names."""
    mac: str
    console_log: bool

    def to_xml(self, mark: Mark) -> str:
        boot, most = boot_size(self.group), ceiling(self.group)
        dimms = self.group.machine.memory_hotplug == "dimm"
        growth = most.memory - boot.memory
        slots = min(DIMM_SLOTS, growth // memory_step(boot.memory)) if dimms else 1
        domain = element(
            "domain",
            element("name", mark.name),
            element("uuid", mark.uuid),
            mark.to_metadata(),
            amount("maxMemory", most.memory, slots=slots) if growth else None,
            amount("memory", boot.memory if dimms else most.memory),
            element("vcpu", most.cpu, current=boot.cpu),
            self._os(mark),
            self._features(),
            self._cpu(),
            element("clock", offset="utc"),
            element("devices", *self._devices(mark), None if dimms else _virtio_mem(growth)),
            type="kvm" if self.settings.virtualization == "kvm" else "qemu",
        )
        return render(domain)

    def _path(self, volume: str) -> str:
        return str(self.directory / volume)

    def _os(self, mark: Mark) -> Element:
        machine = self.group.machine
        os = element("os", element("type", "hvm", arch="x86_64", machine="q35"))
        if mark.phase is Phase.DRAFT:
            os.append(element("kernel", _NO_KERNEL))
            return os
        if machine.firmware == "uefi":
            os.set("firmware", "efi")
            os.append(element("firmware", element("feature", name="secure-boot", enabled="no")))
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
        cpu = element("cpu")
        if self.settings.virtualization == "kvm":
            cpu.set("mode", self.group.machine.cpu_mode)
        if most.memory > boot.memory:
            # Memory can only be plugged into a NUMA cell.
            cell = element("cell", id=0, cpus=f"0-{most.cpu - 1}", memory=boot.memory // KiB)
            cpu.append(element("numa", cell))
        return cpu

    def _devices(self, mark: Mark) -> list[Element]:
        kind = "bridge" if self.settings.bridge else "network"
        source = {kind: self.settings.bridge or self.settings.network or ""}
        # A log in the pool can be downloaded through any URI.
        log = element("log", file=self._path(mark.console), append="on")
        agent = element("target", type="virtio", name="org.qemu.guest_agent.0")
        return [
            _disk("vda", self._path(mark.disk), element("driver", type="qcow2", discard="unmap")),
            # Not a CD-ROM: q35 has no IDE, and cloud kernels have no AHCI.
            _disk("vdb", self._path(mark.seed), element("driver", type="raw"), element("readonly")),
            element(
                "interface",
                element("mac", address=self.mac),
                element("source", **source),
                element("model", type="virtio"),
                type=kind,
            ),
            element("serial", log if self.console_log else None, type="pty"),
            element("channel", agent, type="unix"),
            element("rng", element("backend", "/dev/urandom", model="random"), model="virtio"),
            # GRUB in some stock images does not boot without a display adapter.
            element("video", element("model", type="vga")),
            element("controller", type="usb", model="none"),
            # A balloon would change the guest's memory without changing its size.
            element("memballoon", model="none"),
        ]


def _disk(device: str, path: str, *details: Element) -> Element:
    source, target = element("source", file=path), element("target", dev=device, bus="virtio")
    return element("disk", source, target, *details, type="file", device="disk")


def _virtio_mem(size: int) -> Element | None:
    target = element(
        "target",
        amount("size", size),
        element("node", 0),
        amount("block", 2 * MiB),
        amount("requested", 0),
    )
    alias = element("alias", name="ua-hotnode-memory")
    return element("memory", target, alias, model="virtio-mem") if size else None
