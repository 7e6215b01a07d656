"""Taking a running domain, and its saved definition with it, to an absolute size."""

from copy import deepcopy
from xml.etree.ElementTree import Element

import libvirt

from cloudprovider.sdk import KiB, RefusedError, Size, format_bytes
from providers.libvirt.definition import dimm
from providers.libvirt.domains import LIVE, SAVED, Guest
from providers.libvirt.elements import render
from providers.libvirt.errors import partly_done
from providers.libvirt.hardware import Hardware


def refuse_outside_limits(guest: Guest, size: Size) -> None:
    name = guest.mark.name
    if guest.domain.handle.state()[0] != libvirt.VIR_DOMAIN_RUNNING or not guest.domain.active:
        raise RefusedError(f"{name} is not running")
    hardware = Hardware.read(guest.domain.xml)
    limits = hardware.limits(guest.mark.remove_cpus)
    if size.cpu < limits.smallest.cpu:
        if not hardware.kvm:
            raise RefusedError(f"{name} runs under TCG, where removing a vCPU corrupts QEMU")
        if not guest.mark.remove_cpus:
            raise RefusedError(f"{name} was not made with machine.removeCpus")
    if not limits.smallest.fits_in(size):
        raise RefusedError(f"{name} cannot shrink below {limits.smallest}")
    if not size.fits_in(limits.largest):
        raise RefusedError(f"{name} cannot grow beyond {limits.largest}")
    if (size.memory - limits.smallest.memory) % limits.memory_step:
        step = format_bytes(limits.memory_step)
        raise RefusedError(f"the memory of {name} changes in steps of {step}")


def plug(guest: Guest, size: Size) -> None:
    """Each definition is compared by itself, so a repeat completes a resize that was cut short."""
    handle = guest.domain.handle
    definitions = {LIVE: Hardware.read(guest.domain.xml)}
    if handle.isPersistent():
        definitions[SAVED] = Hardware.read(guest.domain.saved_xml)
    device = definitions[LIVE].virtio_mem
    cpu_flags = sum(flag for flag, have in definitions.items() if have.size.cpu != size.cpu)
    changes: dict[int, int] = {}
    for flag, have in definitions.items():
        if change := size.memory - have.size.memory:
            changes[change] = changes.get(change, 0) | flag
    with partly_done():
        # Memory first: it is likelier to fail, and a vCPU usually cannot be taken back.
        if device is None:
            for change, flags in changes.items():
                if change > 0:
                    handle.attachDeviceFlags(render(dimm(change)), flags)
        elif changes:
            requested = size.memory - definitions[LIVE].limits(False).smallest.memory
            handle.updateDeviceFlags(_requesting(device, requested), sum(changes.values()))
        if cpu_flags:
            handle.setVcpusFlags(size.cpu, cpu_flags | libvirt.VIR_DOMAIN_VCPU_HOTPLUGGABLE)


def _requesting(device: Element, memory: int) -> str:
    """libvirt finds the device only if given all of it, down to its address."""
    changed = deepcopy(device)
    for requested in changed.iterfind("target/requested"):
        requested.text = str(memory // KiB)
    return render(changed)
