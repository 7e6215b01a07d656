"""Taking a running domain, and its saved definition with it, to an absolute size."""

from copy import deepcopy
from xml.etree.ElementTree import Element

import libvirt

from cloudprovider.sdk import KiB, Size
from providers.libvirt.domains import LIVE, SAVED, Guest
from providers.libvirt.elements import render
from providers.libvirt.errors import partly_done
from providers.libvirt.hardware import Cell, Hardware
from providers.libvirt.making.definition import dimm


def plug(guest: Guest, size: Size) -> None:
    """Each definition is compared by itself, so a repeat completes a resize that was cut short."""
    handle = guest.domain.handle
    definitions = {LIVE: Hardware.read(guest.domain.xml)}
    if handle.isPersistent():
        definitions[SAVED] = Hardware.read(guest.domain.saved_xml)
    live = definitions[LIVE]
    share = (size.memory - live.boot_memory) // len(live.cells)
    with partly_done():
        # Memory first: it is likelier to fail, and a vCPU usually cannot be taken back.
        for number in range(len(live.cells)):
            cells = {flag: have.cells[number] for flag, have in definitions.items()}
            _fill(handle, number, cells, share)
        if flags := sum(flag for flag, have in definitions.items() if have.size.cpu != size.cpu):
            handle.setVcpusFlags(size.cpu, flags | libvirt.VIR_DOMAIN_VCPU_HOTPLUGGABLE)


def _fill(handle: libvirt.virDomain, number: int, cells: dict[int, Cell], share: int) -> None:
    """Give one cell, in each of its definitions, `share` more than it booted with."""
    changes: dict[int, int] = {}
    for flag, cell in cells.items():
        if change := share - cell.added:
            changes[change] = changes.get(change, 0) | flag
    device = cells[LIVE].virtio_mem
    if device is None:
        for change, flags in changes.items():
            if change > 0:
                handle.attachDeviceFlags(render(dimm(change, number)), flags)
    elif changes:
        request = _requesting(device, share - cells[LIVE].in_dimms)
        handle.updateDeviceFlags(request, sum(changes.values()))


def _requesting(device: Element, memory: int) -> str:
    """libvirt finds the device only if given all of it, down to its address."""
    changed = deepcopy(device)
    for requested in changed.iterfind("target/requested"):
        requested.text = str(memory // KiB)
    return render(changed)
