"""Whether a host's QEMU can start a group's machines."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import libvirt

from cloudprovider.sdk import Finding, GroupSpec, MiB, format_bytes
from providers.libvirt import capabilities
from providers.libvirt.elements import attribute
from providers.libvirt.host import Host
from providers.libvirt.settings import MachineSettings
from providers.libvirt.sizes import (
    DEFAULT_ADDRESS_BITS,
    address_bits,
    boot_size,
    ceiling,
    initial_size,
)

Group = GroupSpec[MachineSettings]

_VIRTIO_MEM_SINCE = 7_009_000
_ADDRESS_BITS_SINCE = 8_007_000


def unusable(host: Host, connection: libvirt.virConnect) -> Finding | None:
    x86 = _x86(host, connection)
    if x86 is None:
        return Finding("error", "cannot run x86-64 guests", "install qemu-system-x86")
    if x86.find(f"domain[@type='{host.settings.domain_type}']") is None:
        fix = "enable virtualization and load the kvm module, or set `virtualization: tcg` (slow)"
        return Finding("error", "KVM is not available", fix)
    return None


def findings(host: Host, connection: libvirt.virConnect, group: Group) -> Iterator[Finding]:
    machine, size, most = group.machine, initial_size(group), ceiling(group)
    x86 = _x86(host, connection)
    assert x86 is not None, "`unusable` comes first"
    if machine.machine_type not in [each.text for each in x86.iter("machine")]:
        problem = f"QEMU has no machine type {machine.machine_type}, for group {group.name}"
        yield Finding("error", problem, "pick one that `virsh capabilities` lists, such as q35")
        return
    if not size.fits_in(capacity := host.room.capacity(connection)):
        problem = f"a machine of group {group.name} ({size}) exceeds the host's {capacity}"
        yield Finding("warning", problem, "lower its size, or change reserved or overcommit")
    offered = capabilities.offered(connection, machine.machine_type, host.settings.domain_type)
    has_uefi = offered.find("os/enum[@name='firmware'][value='efi']") is not None
    if machine.firmware == "uefi" and not has_uefi:
        yield Finding("error", f"no UEFI firmware for group {group.name}", "install ovmf")
    if most.cpu > (limit := int(attribute(offered, "vcpu", "max"))):
        problem = f"a machine of group {group.name} can have only {limit} vCPUs"
        yield Finding("error", problem, "lower resize.maxCpu")
    elastic = machine.memory_hotplug == "virtio-mem" and most.memory > boot_size(group).memory
    if elastic and connection.getLibVersion() < _VIRTIO_MEM_SINCE:
        problem = f"libvirt is too old for the virtio-mem of group {group.name}"
        yield Finding("error", problem, "upgrade to 7.9, or set `memoryHotplug: dimm`")


def why_ceiling_is_too_high(host: Host, connection: libvirt.virConnect, group: Group) -> str | None:
    """A ceiling claims no room, yet it can keep every machine from starting."""
    boot, memory = boot_size(group).memory, host.room.hardware(connection).memory
    if initial_size(group).memory <= memory < boot:
        return (
            f"in balloon mode it boots with {format_bytes(boot)}, "
            f"and the host has {format_bytes(memory // MiB * MiB)}"
        )
    if initial_size(group).memory > memory or (bits := address_bits(group)) == DEFAULT_ADDRESS_BITS:
        return None
    needs = f"a ceiling of {format_bytes(ceiling(group).memory)} needs {bits} address bits"
    kvm = host.settings.virtualization == "kvm"
    if kvm and bits > (own := host.capabilities.get(connection).address_bits or bits):
        return f"{needs}, and the host's CPU has {own}"
    passes_through = kvm and group.machine.cpu_mode == "host-passthrough"
    if connection.getLibVersion() < _ADDRESS_BITS_SINCE and not passes_through:
        return f"{needs}, which takes libvirt 8.7 or `cpuMode: host-passthrough`"
    return None


def _x86(host: Host, connection: libvirt.virConnect) -> Element | None:
    return host.capabilities.get(connection).xml.find("guest/arch[@name='x86_64']")
