"""What one host has."""

import re
from dataclasses import dataclass
from xml.etree.ElementTree import fromstring

import libvirt

from cloudprovider.sdk import MisconfiguredError, Size
from providers.libvirt.connections.drivers import is_missing_driver
from providers.libvirt.domains import all_domains
from providers.libvirt.elements import attribute
from providers.libvirt.errors import ignoring
from providers.libvirt.host import Host
from providers.libvirt.mark import volume_stem
from providers.libvirt.storage.pool import FILE_POOLS

# They lead to containers, or belong to a libvirt network.
_PRIVATE_BRIDGE = re.compile(r"(virbr|docker|podman|cni|lx[cd]br|incusbr|kube).*|br-[0-9a-f]{12}")


@dataclass(frozen=True)
class Volume:
    size: int
    is_spare_qcow2: bool
    """No VM writes to it, so it may be a base image."""


@dataclass(frozen=True)
class Survey:
    name: str
    has_kvm: bool
    hardware: Size
    room: Size
    pools: dict[str, dict[str, Volume]]
    """Those of files that are started, the roomiest first."""
    bridges: list[str]
    networks: list[str]
    """Those that are started come first."""


def survey(host: Host) -> Survey:
    with host.connections.use() as connection:
        x86 = host.capabilities.get(connection).xml.find("guest/arch[@name='x86_64']")
        if x86 is None:
            raise MisconfiguredError("it cannot run x86-64 guests: install qemu-system-x86")
        domains = all_domains(connection)
        disks = {
            source.get("file") or source.get("volume", "")
            for domain in domains
            for xml in (domain.xml, domain.saved_xml)
            for source in xml.iterfind("devices/disk/source")
        }
        networks = sorted(connection.listAllNetworks(), key=lambda n: (not n.isActive(), n.name()))
        of_networks = {attribute(fromstring(n.XMLDesc()), "bridge", "name") for n in networks}
        return Survey(
            name=host.name,
            has_kvm=x86.find("domain[@type='kvm']") is not None,
            hardware=host.room.hardware(connection),
            room=host.room.left(connection, domains),
            pools={pool.name(): _volumes(pool, disks) for pool in _pools(connection)},
            bridges=sorted(_bridges(connection) - of_networks),
            networks=[network.name() for network in networks],
        )


def _pools(connection: libvirt.virConnect) -> list[libvirt.virStoragePool]:
    started = connection.listAllStoragePools(libvirt.VIR_CONNECT_LIST_STORAGE_POOLS_ACTIVE)
    of_files = (pool for pool in started if fromstring(pool.XMLDesc()).get("type") in FILE_POOLS)
    return sorted(of_files, key=lambda pool: (-pool.info()[3], pool.name()))


def _volumes(pool: libvirt.virStoragePool, disks: set[str]) -> dict[str, Volume]:
    volumes = {}
    for volume in pool.listAllVolumes():
        with ignoring(libvirt.VIR_ERR_NO_STORAGE_VOL):
            name, xml = volume.name(), fromstring(volume.XMLDesc())
            is_used = volume_stem(name) or disks & {name, xml.findtext("target/path")}
            is_whole = xml.find("backingStore/path") is None
            is_qcow2 = attribute(xml, "target/format", "type") == "qcow2"
            size = int(xml.findtext("capacity", "0"))
            volumes[name] = Volume(size, is_qcow2 and is_whole and not is_used)
    return volumes


def _bridges(connection: libvirt.virConnect) -> set[str]:
    try:
        interfaces = connection.listAllInterfaces()
    except libvirt.libvirtError as error:
        if not is_missing_driver(connection, error):
            raise
        return set()
    bridges = set()
    for interface in interfaces:
        try:
            if fromstring(interface.XMLDesc()).get("type") == "bridge":
                bridges.add(interface.name())
        except libvirt.libvirtError:
            # The driver fails to describe some, such as a bridge whose port has just gone.
            if not connection.isAlive():
                raise
    return {name for name in bridges if not _PRIVATE_BRIDGE.fullmatch(name)}
