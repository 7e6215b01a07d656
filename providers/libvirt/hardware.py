"""The sizes that a domain's XML describes."""

from dataclasses import dataclass
from typing import Self
from xml.etree.ElementTree import Element

from cloudprovider.sdk import KiB, MiB, ResizeLimits, Size
from providers.libvirt.mark import Balloon, balloon_of
from providers.libvirt.sizes import memory_step


def bytes_at(root: Element, path: str) -> int:
    """libvirt writes amounts in KiB, whatever it was given."""
    return int(root.findtext(path) or 0) * KiB


def _total(devices: list[Element], part: str) -> int:
    return sum(bytes_at(device, f"target/{part}") for device in devices)


def _elastic(devices: list[Element]) -> list[Element]:
    return [device for device in devices if device.get("model") == "virtio-mem"]


def _plugged(devices: list[Element], part: str) -> int:
    """All of a DIMM, and of a virtio-mem device what is `requested` or `current`."""
    elastic = _elastic(devices)
    return _total(devices, "size") - _total(elastic, "size") + _total(elastic, part)


def _ids(ranges: str) -> set[int]:
    spans = [span.split("-") for span in ranges.split(",") if span]
    return {number for span in spans for number in range(int(span[0]), int(span[-1]) + 1)}


@dataclass(frozen=True, slots=True, kw_only=True)
class Cell:
    cpus: int
    boot_memory: int
    added: int
    """By hot-plug, whether or not the guest has taken it."""
    taken: int
    in_dimms: int
    """The part of `added` that cannot be taken back."""
    virtio_mem: Element | None

    @classmethod
    def read(cls, cell: Element, cpus: set[int], devices: list[Element]) -> Self:
        own = [device for device in devices if device.findtext("target/node") == cell.get("id")]
        return cls(
            cpus=len(cpus & _ids(cell.get("cpus", ""))),
            boot_memory=int(cell.get("memory", 0)) * KiB,
            added=_plugged(own, "requested"),
            taken=_plugged(own, "current"),
            in_dimms=_total(own, "size") - _total(_elastic(own), "size"),
            virtio_mem=next(iter(_elastic(own)), None),
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Hardware:
    """One definition of a domain, ours or not: the running one, or the one for its next start."""

    size: Size
    accepted: Size | None
    """Only virtio-mem and the balloon tell the host what the guest has taken."""
    boot_memory: int
    largest: Size
    fixed_cpus: int
    kvm: bool
    cells: tuple[Cell, ...]
    balloon: Balloon | None

    @classmethod
    def read(cls, domain: Element) -> Self:
        vcpu = domain.find("vcpu")
        most_cpus = int(domain.findtext("vcpu") or 1)
        cpus = most_cpus if vcpu is None else int(vcpu.get("current", most_cpus))
        enabled = domain.findall("vcpus/vcpu[@enabled='yes']")
        ids = {int(each.attrib["id"]) for each in enabled} or set(range(cpus))
        devices = domain.findall("devices/memory")
        # <memory> counts the whole of every device, however little of it is plugged.
        boot = bytes_at(domain, "memory") - _total(devices, "size")
        boot += -boot % MiB  # As libvirt rounds it when the domain starts.
        whole = boot + _total(devices, "size")
        cells = [Cell.read(cell, ids, devices) for cell in domain.iterfind("cpu/numa/cell")]
        cells = cells or [
            Cell(cpus=cpus, boot_memory=boot, added=0, taken=0, in_dimms=0, virtio_mem=None)
        ]
        size = Size(cpus, boot + _plugged(devices, "requested"))
        accepted = Size(cpus, boot + _plugged(devices, "current")) if _elastic(devices) else None
        if balloon := balloon_of(domain):
            size, accepted = balloon.size, Size(balloon.size.cpu, bytes_at(domain, "currentMemory"))
        slots = domain.find("maxMemory")
        takes_dimms = slots is not None and int(slots.get("slots", 0)) > len(devices)
        most_memory = bytes_at(domain, "maxMemory") if takes_dimms and not accepted else whole
        return cls(
            size=size,
            accepted=accepted,
            boot_memory=boot,
            largest=Size(most_cpus, most_memory),
            fixed_cpus=cpus - sum(each.get("hotpluggable") == "yes" for each in enabled),
            kvm=domain.get("type") == "kvm",
            cells=tuple(cells),
            balloon=balloon,
        )

    @property
    def held(self) -> Size:
        """What it costs the host: a guest may keep memory that it was asked to unplug.

        A balloon shows nothing until the guest has booted, so only its target counts.
        """
        return self.size if self.balloon else self.size.at_least(self.accepted or self.size)

    @property
    def initial_memory(self) -> int:
        """Where steps of memory are counted from."""
        return self.balloon.initial.memory if self.balloon else self.boot_memory

    def limits(self, remove_cpus: bool) -> ResizeLimits:
        # Removing a vCPU under TCG corrupts QEMU, and removing a DIMM can panic the guest.
        cpus = self.fixed_cpus if remove_cpus and self.kvm else self.size.cpu
        spare = sum(cell.added - cell.in_dimms for cell in self.cells)
        return ResizeLimits(
            smallest=self.balloon.initial if self.balloon else Size(cpus, self.size.memory - spare),
            largest=self.largest,
            memory_step=memory_step(self.initial_memory, len(self.cells)),
        )
