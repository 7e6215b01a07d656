"""Whether a host has a group's PCI devices, and takes its `domainXml`."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import libvirt

from cloudprovider.sdk import Finding, GroupSpec
from providers.libvirt import addresses, pci
from providers.libvirt.errors import is_disconnect
from providers.libvirt.host import Host
from providers.libvirt.making.definition import Definition
from providers.libvirt.making.links import Link, interfaces_of
from providers.libvirt.mark import Mark, Phase
from providers.libvirt.settings import MachineSettings

Group = GroupSpec[MachineSettings]

_REFUSALS = (
    libvirt.VIR_ERR_CONFIG_UNSUPPORTED,
    libvirt.VIR_ERR_XML_DETAIL,
    libvirt.VIR_ERR_XML_ERROR,
)


def devices(
    host: Host,
    connection: libvirt.virConnect,
    groups: Sequence[Group],
    cannot_start: dict[str, tuple[str, str]],
) -> Iterator[Finding]:
    """Adds to `cannot_start`. Devices that are only in use are no fault."""
    groups = [group for group in groups if group.machine.devices]
    present = pci.functions(connection) if groups else []
    for group in groups:
        for device in group.machine.devices:
            fixes = [pci.obstacle(each, present) for each in present if each.model == device.pci]
            if (usable := fixes.count(None)) < device.count:
                why = f"it needs {device.count} of PCI device {device.pci}, and can use {usable}"
                elsewhere = "compare with `lspci -nn`, or leave this host out of the group's hosts"
                cannot_start[group.name] = why, next(filter(None, fixes), elsewhere)
        if host.settings.overcommit.memory > 1:
            problem = f"the PCI devices of group {group.name} pin memory that is overcommitted"
            yield Finding("warning", problem, "set overcommit.memory to 1 for this host")


def domain_xml(host: Host, connection: libvirt.virConnect, group: Group) -> Iterator[Finding]:
    if not (fragment := group.machine.domain_xml):
        return
    plain = replace(group, machine=group.machine.model_copy(update={"domain_xml": None}))
    if (why := _refusal(host, connection, group)) and why != _refusal(host, connection, plain):
        problem = f"libvirt refuses the domainXml of group {group.name}: {why}"
        yield Finding("error", problem, f"correct {fragment.path}")


def _refusal(host: Host, connection: libvirt.virConnect, group: Group) -> str | None:
    """libvirt works out QEMU's command line for a definition, and keeps nothing."""
    interfaces = interfaces_of(host.settings, group.machine)
    directory = PurePosixPath("/")
    definition = Definition(
        settings=host.settings,
        group=group,
        directory=directory,
        links=tuple(Link(each, addresses.random_mac()) for each in interfaces),
        disk_directories=(directory,) * len(group.machine.disks),
        console_log=False,
    )
    mark = Mark(
        cluster=host.cluster,
        name="hotnode-check",
        uuid=str(uuid.uuid4()),
        provider_id="",
        pool="",
        phase=Phase.DRAFT,
        remove_cpus=False,
        record={},
    )
    try:
        connection.domainXMLToNative("qemu-argv", definition.to_xml(mark))
    except libvirt.libvirtError as error:
        if is_disconnect(error):
            raise
        return " ".join(str(error).split()) if error.get_error_code() in _REFUSALS else None
    return None
