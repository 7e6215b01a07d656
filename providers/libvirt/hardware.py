"""Sizes: those a machine boots with, and those that a domain's XML describes."""

from dataclasses import dataclass
from typing import Any, Self
from xml.etree.ElementTree import Element

from cloudprovider.sdk import GiB, GroupSpec, KiB, MiB, ResizeLimits, Size

MOST_VCPUS = 255
"""More would need an IOMMU."""


def memory_step(boot_memory: int) -> int:
    """The guest's memory block. Linux drops a DIMM that is not aligned to it, and the next one.

    Blocks grow, up to 2Gi, once boot memory ends at 64Gi, which includes a 2Gi hole below 4Gi.
    """
    return 128 * MiB if boot_memory < 62 * GiB else 2 * GiB


def boot_size(group: GroupSpec[Any]) -> Size:
    assert group.size, "validate_group requires it"
    return Size(group.size.cpu, -(-group.size.memory // MiB) * MiB)


def ceiling(group: GroupSpec[Any]) -> Size:
    """The largest size that whole steps can reach."""
    boot = boot_size(group)
    if not group.resize:
        return boot
    most = boot.at_least(Size(group.resize.max_cpu or 0, group.resize.max_memory or 0))
    return Size(most.cpu, most.memory - (most.memory - boot.memory) % memory_step(boot.memory))


def _bytes(root: Element, path: str) -> int:
    """libvirt writes amounts in KiB, whatever it was given."""
    return int(root.findtext(path) or 0) * KiB


@dataclass(frozen=True, slots=True, kw_only=True)
class Hardware:
    """One definition of a domain, ours or not: the running one, or the one for its next start."""

    size: Size
    accepted: Size | None
    """Only virtio-mem tells the host what the guest has taken."""
    boot_memory: int
    largest: Size
    fixed_cpus: int
    kvm: bool
    virtio_mem: Element | None

    @classmethod
    def read(cls, domain: Element) -> Self:
        vcpu = domain.find("vcpu")
        most_cpus = int(domain.findtext("vcpu") or 1)
        cpus = most_cpus if vcpu is None else int(vcpu.get("current", most_cpus))
        devices = domain.findall("devices/memory")
        elastic = [device for device in devices if device.get("model") == "virtio-mem"]

        def total(parts: list[Element], path: str) -> int:
            return sum(_bytes(part, f"target/{path}") for part in parts)

        # <memory> counts the whole of every device, however little of it is plugged.
        whole = _bytes(domain, "memory")
        rigid = whole - total(elastic, "size")
        slots = domain.find("maxMemory")
        has_free_slot = slots is not None and int(slots.get("slots", 0)) > len(devices)
        most_memory = _bytes(domain, "maxMemory") if has_free_slot and not elastic else whole
        removable = domain.findall("vcpus/vcpu[@enabled='yes'][@hotpluggable='yes']")
        return cls(
            size=Size(cpus, rigid + total(elastic, "requested")),
            accepted=Size(cpus, rigid + total(elastic, "current")) if elastic else None,
            boot_memory=whole - total(devices, "size"),
            largest=Size(most_cpus, most_memory),
            fixed_cpus=cpus - len(removable),
            kvm=domain.get("type") == "kvm",
            virtio_mem=elastic[0] if elastic else None,
        )

    @property
    def held(self) -> Size:
        """What it costs the host: a guest may keep memory that it was asked to give back."""
        return self.size.at_least(self.accepted or self.size)

    def limits(self, remove_cpus: bool) -> ResizeLimits:
        # Removing a vCPU under TCG corrupts QEMU, and removing a DIMM can panic the guest.
        cpus = self.fixed_cpus if remove_cpus and self.kvm else self.size.cpu
        spare = 0 if self.virtio_mem is None else _bytes(self.virtio_mem, "target/requested")
        return ResizeLimits(
            smallest=Size(cpus, self.size.memory - spare),
            largest=self.largest,
            memory_step=memory_step(self.boot_memory),
        )
