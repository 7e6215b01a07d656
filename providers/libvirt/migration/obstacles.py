"""What keeps a machine from moving, besides its storage and networks, as far as hosts will say."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import libvirt

from providers.libvirt.domains import Guest, all_domains
from providers.libvirt.elements import attribute
from providers.libvirt.errors import is_disconnect, one_line
from providers.libvirt.migration.ends import End

_TIED_TO_THE_HOST = {
    "hostdev": "a PCI or USB device of its host",
    "interface[@type='hostdev']": "a network card of its host",
    "filesystem": "a directory of its host",
    "shmem": "memory that it shares with its host",
}


def of_the_machine(guest: Guest) -> Iterator[str]:
    handle = guest.domain.handle
    if handle.state()[0] != libvirt.VIR_DOMAIN_RUNNING:
        yield "it is not running: start it"
    if not handle.isPersistent():
        yield "it is transient: define it"
    for path, what in _TIED_TO_THE_HOST.items():
        if guest.domain.xml.find(f"devices/{path}") is not None:
            yield f"it has {what}, which cannot follow it"
    if handle.snapshotNum():
        yield "it has snapshots, which libvirt cannot migrate: delete them"


def of_the_target(source: End, target: End, guest: Guest) -> Iterator[str]:
    xml, name = guest.domain.xml, guest.domain.handle.name()
    for other in all_domains(target.connection):
        if other.uuid == guest.domain.uuid or other.handle.name() == name:
            yield f"domain {other.handle.name()} there has its name or UUID: undefine that"
    here, there = _qemu_release(source), _qemu_release(target)
    if there < here:
        older, newer = ("{}.{}".format(*each) for each in (there, here))
        yield f"QEMU is {older} there and {newer} on {source.name}: upgrade it"
    try:
        kind = attribute(xml, "os/type", "arch"), attribute(xml, "os/type", "machine")
        emulator = xml.findtext("devices/emulator")
        target.connection.getDomainCapabilities(emulator, *kind, xml.get("type"))
    except libvirt.libvirtError as error:
        if is_disconnect(error):
            raise
        yield f"QEMU cannot run such a machine there: {one_line(error)}"
    ours, theirs = (end.host.capabilities.get(end.connection).xml for end in (source, target))
    if lacks_its_cpu(xml, ours, theirs):
        yield "it uses its host's own CPU, which differs there: set machine.cpuMode: host-model"


def lacks_its_cpu(domain: Element, source: Element, target: Element) -> bool:
    """Given the hosts' capabilities. libvirt checks every other CPU mode by itself."""
    mode = attribute(domain, "cpu", "mode")
    if domain.get("type") != "kvm" or mode not in ("host-passthrough", "maximum"):
        return False
    return not _cpu_traits(source) <= _cpu_traits(target)


def _cpu_traits(capabilities: Element) -> set[str | None]:
    features = (each.get("name") for each in capabilities.iterfind("host/cpu/feature"))
    return {capabilities.findtext("host/cpu/model"), *features}


def _qemu_release(end: End) -> tuple[int, int]:
    """Without the patch level, which never changes what QEMU sends."""
    return divmod(int(end.connection.getVersion()) // 1000, 1000)
