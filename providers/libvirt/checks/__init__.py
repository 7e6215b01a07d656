"""What `hotnode check` looks for on libvirt hosts."""

from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, field, replace
from functools import partial

import libvirt

from cloudprovider.sdk import BackendError, Finding, GroupSpec
from providers.libvirt.checks import hardware, hypervisor, network, standby, storage
from providers.libvirt.connections.connection import in_background
from providers.libvirt.connections.drivers import how_to_start, is_missing_driver
from providers.libvirt.domains import all_domains, guests
from providers.libvirt.host import Host
from providers.libvirt.mark import stem_of, volume_stem
from providers.libvirt.settings import LibvirtSettings, MachineSettings

Groups = Sequence[GroupSpec[MachineSettings]]

_REACH = "make `virsh --connect URI list` work with this host's uri, as the provider's user"
_BUSY = "libvirt may be waiting for a slow start, or for storage: try again, or raise timeout"


@dataclass
class _Report:
    findings: list[Finding] = field(default_factory=list)
    cannot_start: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The groups whose machines cannot start here, each with the reason and its fix."""
    stems: set[str] = field(default_factory=set)
    """Of the machines of any cluster."""
    volumes: dict[str, list[str]] = field(default_factory=dict)
    answered: bool = True


def check(hosts: Sequence[Host], settings: LibvirtSettings, groups: Groups) -> list[Finding]:
    # A group of adopted machines launches nothing.
    groups = [group for group in groups if group.size and getattr(group.machine, "image", None)]
    own = {h.name: [g for g in groups if h.name in (g.hosts or [h.name])] for h in hosts}
    pending = {host.name: in_background(partial(_inspect, host, own[host.name])) for host in hosts}
    wait(pending.values(), 2 * settings.timeout)
    late = _Report([Finding("error", "did not finish answering", _BUSY)], answered=False)
    reports = {name: work.result() if work.done() else late for name, work in pending.items()}
    findings = [
        replace(finding, problem=f"{host.name}: {finding.problem}")
        for host in hosts
        for finding in dict.fromkeys(
            [*reports[host.name].findings, *_across_hosts(host, reports, groups)]
        )
    ]
    for group in groups:
        if group.machine.remove_cpus and settings.virtualization == "tcg":
            problem = f"group {group.name} sets removeCpus, which has no effect under TCG"
            findings.append(Finding("warning", problem, "remove it, or use KVM"))
    return findings


def _across_hosts(host: Host, reports: dict[str, _Report], groups: Groups) -> Iterator[Finding]:
    report = reports[host.name]
    for group in groups:
        if group.name in report.cannot_start:
            why, fix = report.cannot_start[group.name]
            its = (each for name, each in reports.items() if name in (group.hosts or reports))
            nowhere = all(group.name in each.cannot_start for each in its)
            problem = f"no machine of group {group.name} can start: {why}"
            yield Finding("error" if nowhere else "warning", problem, fix)
    # In a shared pool, a volume may belong to a machine on any of the hosts.
    stems = {None}.union(*(each.stems for each in reports.values()))
    for pool, volumes in report.volumes.items():
        strays = sorted(volume for volume in volumes if volume_stem(volume) not in stems)
        if strays and all(each.answered for each in reports.values()):
            problem = f"no configured host has the domain of {', '.join(strays)}"
            fix = f"if it is gone, run `virsh vol-delete VOLUME --pool {pool}`"
            yield Finding("warning", problem, fix)


def _inspect(host: Host, groups: Groups) -> _Report:
    report = _Report()
    try:
        with host.connections.use() as connection:
            _inspect_hypervisor(host, connection, groups, report)
            for driver, findings in (
                ("network", network.findings(host.settings, connection, groups)),
                ("storage", storage.findings(host, connection, groups, report.volumes)),
                ("nodedev", hardware.devices(host, connection, groups, report.cannot_start)),
            ):
                report.findings += _unless_missing(driver, connection, findings)
            if host.settings.pool in report.volumes:
                report.findings += standby.findings(host, connection, groups)
            _inspect_domains(host, connection, report)
    except BackendError as error:
        problem = str(error).removeprefix(f"{host.name}: ")
        report.findings.append(Finding("error", problem, _REACH))
        report.answered = False
    return report


def _inspect_hypervisor(
    host: Host, connection: libvirt.virConnect, groups: Groups, report: _Report
) -> None:
    if finding := hypervisor.unusable(host, connection):
        report.findings.append(finding)
        return
    for group in groups:
        report.findings += hypervisor.findings(host, connection, group)
        report.findings += hardware.domain_xml(host, connection, group)
        if why := hypervisor.why_ceiling_is_too_high(host, connection, group):
            report.cannot_start[group.name] = why, "lower resize.maxMemory"


def _inspect_domains(host: Host, connection: libvirt.virConnect, report: _Report) -> None:
    domains = all_domains(connection)
    report.stems = {stem for domain in domains if (stem := stem_of(domain.saved_xml))}
    for guest in guests(domains, host.cluster):
        handle = guest.domain.handle
        name, autostart = handle.name(), handle.autostart()
        is_asleep = guest.mark.asleep and handle.state()[0] != libvirt.VIR_DOMAIN_RUNNING
        if is_asleep and autostart:
            problem = f"{name} is on standby, but will wake with its host"
            report.findings.append(Finding("warning", problem, f"virsh autostart --disable {name}"))
        elif guest.domain.active and not (is_asleep or guest.mark.adopted or autostart):
            problem = f"{name} will not start with its host"
            report.findings.append(Finding("warning", problem, f"virsh autostart {name}"))


def _unless_missing(
    driver: str, connection: libvirt.virConnect, findings: Iterator[Finding]
) -> Iterator[Finding]:
    try:
        yield from findings
    except libvirt.libvirtError as error:
        if not is_missing_driver(connection, error):
            raise
        problem = f"libvirt's {driver} driver does not answer: {error}"
        yield Finding("error", problem, how_to_start(driver))
