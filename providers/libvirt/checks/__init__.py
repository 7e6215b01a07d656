"""What `hotnode check` looks for on libvirt hosts."""

from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, field
from functools import partial
from xml.etree.ElementTree import fromstring

import libvirt

from cloudprovider.sdk import BackendError, Finding, GroupSpec, MisconfiguredError
from providers.libvirt.connections.connection import in_background
from providers.libvirt.domains import all_domains, guests
from providers.libvirt.elements import attribute
from providers.libvirt.host import Host
from providers.libvirt.mark import stem_of, volume_stem
from providers.libvirt.settings import LibvirtSettings, MachineSettings
from providers.libvirt.sizes import boot_size, ceiling, initial_size
from providers.libvirt.storage import images

Groups = Sequence[GroupSpec[MachineSettings]]

_VIRTIO_MEM_SINCE = 7_009_000
_REACH = "make `virsh --connect URI list` work with this host's uri, as the provider's user"


@dataclass
class _Report:
    findings: list[Finding] = field(default_factory=list)
    stems: set[str] = field(default_factory=set)
    """Of the machines of any cluster."""
    volumes: list[str] = field(default_factory=list)
    answered: bool = True


def check(hosts: Sequence[Host], settings: LibvirtSettings, groups: Groups) -> list[Finding]:
    pending = {host.name: in_background(partial(_inspect, host, groups)) for host in hosts}
    wait(pending.values(), 2 * settings.timeout)
    late = _Report([Finding("error", "did not finish answering", _REACH)], answered=False)
    reports = {name: work.result() if work.done() else late for name, work in pending.items()}
    # In a shared pool, a volume may belong to a machine on any of the hosts.
    complete = all(report.answered for report in reports.values())
    stems = {None}.union(*(report.stems for report in reports.values()))
    findings = []
    for name, report in reports.items():
        findings += [Finding(f.severity, f"{name}: {f.problem}", f.fix) for f in report.findings]
        strays = sorted(volume for volume in report.volumes if volume_stem(volume) not in stems)
        if strays and complete:
            problem = f"{name}: no configured host has the domain of {', '.join(strays)}"
            fix = f"if it is gone, run `virsh vol-delete VOLUME --pool {settings.pool}`"
            findings.append(Finding("warning", problem, fix))
    for group in groups:
        if group.machine.remove_cpus and settings.virtualization == "tcg":
            problem = f"group {group.name} sets removeCpus, which has no effect under TCG"
            findings.append(Finding("warning", problem, "remove it, or use KVM"))
    return findings


def _inspect(host: Host, groups: Groups) -> _Report:
    report = _Report()
    try:
        with host.connection.use() as connection:
            report.findings += _hypervisor(host, connection, groups)
            report.findings += _network(host.settings, connection)
            report.findings += _storage(host, connection, groups, report.volumes)
            domains = all_domains(connection)
            report.stems = {stem for domain in domains if (stem := stem_of(domain.saved_xml))}
            for guest in guests(domains, host.cluster):
                name = guest.domain.handle.name()
                if guest.domain.active and not guest.domain.handle.autostart():
                    problem = f"{name} will not start with its host"
                    report.findings.append(Finding("warning", problem, f"virsh autostart {name}"))
    except BackendError as error:
        problem = str(error).removeprefix(f"{host.name}: ")
        report.findings.append(Finding("error", problem, _REACH))
        report.answered = False
    return report


def _hypervisor(host: Host, connection: libvirt.virConnect, groups: Groups) -> Iterator[Finding]:
    kind = "kvm" if host.settings.virtualization == "kvm" else "qemu"
    x86 = fromstring(connection.getCapabilities()).find("guest/arch[@name='x86_64']")
    if x86 is None:
        yield Finding("error", "cannot run x86-64 guests", "install qemu-system-x86")
        return
    if x86.find(f"domain[@type='{kind}']") is None:
        fix = "enable virtualization and load the kvm module, or set `virtualization: tcg` (slow)"
        yield Finding("error", "KVM is not available", fix)
        return
    capacity = host.capacity(connection)
    for group in groups:
        boot, size = boot_size(group), initial_size(group)
        if not size.fits_in(capacity):
            problem = f"a machine of group {group.name} ({size}) exceeds the host's {capacity}"
            yield Finding("warning", problem, "lower its size, or change reserved or overcommit")
        if group.machine.firmware == "uefi" and not _has_uefi(connection, kind):
            yield Finding("error", f"no UEFI firmware for group {group.name}", "install ovmf")
        elastic = (
            group.machine.memory_hotplug == "virtio-mem" and ceiling(group).memory > boot.memory
        )
        if elastic and connection.getLibVersion() < _VIRTIO_MEM_SINCE:
            problem = f"libvirt is too old for the virtio-mem of group {group.name}"
            yield Finding("error", problem, "upgrade to 7.9, or set `memoryHotplug: dimm`")


def _has_uefi(connection: libvirt.virConnect, kind: str) -> bool:
    capabilities = fromstring(connection.getDomainCapabilities(None, "x86_64", "q35", kind))
    return capabilities.find("os/enum[@name='firmware'][value='efi']") is not None


def _network(settings: LibvirtSettings, connection: libvirt.virConnect) -> Iterator[Finding]:
    if settings.bridge:
        if _lacks_bridge(connection, settings.bridge):
            yield Finding("error", f"there is no bridge {settings.bridge}", "create it on the host")
        return
    name = settings.network
    network = next((n for n in connection.listAllNetworks() if n.name() == name), None)
    if not network:
        yield Finding("error", f"there is no network {name}", "define it with `virsh net-define`")
        return
    if not network.isActive():
        yield Finding("error", f"network {name} is not started", f"virsh net-start {name}")
    elif not network.autostart():
        problem = f"network {name} will not start with its host"
        yield Finding("warning", problem, f"virsh net-autostart {name}")
    mode = attribute(fromstring(network.XMLDesc()), "forward", "mode")
    if mode in ("nat", "") and len(settings.hosts) > 1:
        kind = "behind NAT" if mode else "isolated"
        problem = f"network {name} is {kind}, so nodes on different hosts cannot reach each other"
        yield Finding("warning", problem, "use a bridge on a shared LAN, or a routed network")


def _lacks_bridge(connection: libvirt.virConnect, bridge: str) -> bool:
    """False also where the host has no driver that lists its interfaces."""
    # The interface driver leaves out the bridges of libvirt's own networks.
    for network in connection.listAllNetworks(libvirt.VIR_CONNECT_LIST_NETWORKS_ACTIVE):
        if attribute(fromstring(network.XMLDesc()), "bridge", "name") == bridge:
            return False
    try:
        return bridge not in [interface.name() for interface in connection.listAllInterfaces()]
    except libvirt.libvirtError:
        return False


def _storage(
    host: Host, connection: libvirt.virConnect, groups: Groups, volumes: list[str]
) -> Iterator[Finding]:
    name = host.settings.pool
    start = f"virsh pool-start {name}; virsh pool-autostart {name}"
    if name not in [pool.name() for pool in connection.listAllStoragePools()]:
        define = f"virsh pool-define-as {name} dir --target /var/lib/libvirt/images"
        yield Finding("error", f"there is no pool {name}", f"{define}; {start}")
        return
    try:
        pool = host.pool(connection)
    except MisconfiguredError as error:
        yield Finding("error", str(error), f"use a dir, fs or netfs pool, and start it: {start}")
        return
    if not pool.starts_with_host():
        problem = f"pool {name} will not start with its host"
        yield Finding("warning", problem, f"virsh pool-autostart {name}")
    if pool.free_space() < host.reserved.disk:
        yield Finding("error", f"pool {name} is full", "free some space, or lower reserved.disk")
    volumes += pool.names()
    findings = []
    for group in groups:
        try:
            images.base_image(pool, group)
        except images.ImageError as error:
            findings.append(Finding("error", error.problem, error.fix))
    yield from dict.fromkeys(findings)
