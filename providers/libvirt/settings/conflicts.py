"""Hardware that cannot work with the way in which its group is resized, or sleeps."""

import math
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from cloudprovider.sdk import GiB, GroupSpec, SleepMode
from providers.libvirt.settings.machines import MachineSettings
from providers.libvirt.sizes import boot_size, ceiling, is_ballooned

_MOST_MAPPED = 120 * GiB
"""VFIO maps each 2Mi block of virtio-mem by itself, and allows 65,535 mappings in all."""
_UNSAVEABLE = {
    "devices/filesystem": "a directory of the host",
    "devices/shmem": "memory that it shares with the host",
    "launchSecurity": "encrypted memory",
    "cpu[@migratable='off']": "a CPU that is not migratable",
}


def conflicts(group: GroupSpec[MachineSettings]) -> Iterator[str]:
    """Each with its fix."""
    machine, elastic = group.machine, 0
    if machine.memory_hotplug == "virtio-mem":
        elastic = ceiling(group).memory - boot_size(group).memory
    if machine.devices and is_ballooned(group):
        yield "a PCI device pins all memory, so a balloon frees none: use resize.mode: hotplug"
    if machine.devices and elastic > _MOST_MAPPED:
        yield "with a PCI device, virtio-mem can add 120Gi at most: set machine.memoryHotplug: dimm"
    if machine.domain_xml:
        yield from _with_domain_xml(machine.domain_xml.root, group, bool(elastic))
    if group.standby is SleepMode.SAVED:
        for what in _unsaveable(machine):
            yield f"libvirt cannot save a machine with {what}: set standby.mode: paused"


def _unsaveable(machine: MachineSettings) -> Iterator[str]:
    if machine.devices:
        yield "a PCI device"
    if machine.domain_xml:
        root = machine.domain_xml.root
        yield from (what for path, what in _UNSAVEABLE.items() if root.find(path) is not None)


def _with_domain_xml(
    root: Element, group: GroupSpec[MachineSettings], elastic: bool
) -> Iterator[str]:
    if root.find("memoryBacking/locked") is not None and (elastic or is_ballooned(group)):
        yield "domainXml locks memory: use resize.mode: hotplug with machine.memoryHotplug: dimm"
    if root.find("launchSecurity") is not None and group.resize:
        yield "domainXml encrypts memory, which rules out a resize: remove one of the two"
    caps = root.findall("cputune/global_quota") + root.findall("cputune/global_period")
    if caps and is_ballooned(group):
        yield "domainXml caps CPU time, which hotnode does in balloon mode: remove the cap"
    if (topology := root.find("cpu/topology")) is not None:
        counts, most = list(topology.attrib.values()), ceiling(group).cpu
        if not all(map(str.isdecimal, counts)) or math.prod(map(int, counts)) != most:
            yield f"make the CPU topology in domainXml multiply out to the group's {most} vCPUs"
