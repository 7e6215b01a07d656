"""Whether a host can give machines their network."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_interface
from itertools import product
from xml.etree.ElementTree import Element, fromstring

import libvirt

from cloudprovider.sdk import Finding, GroupSpec
from providers.libvirt.connections.drivers import how_to_start, is_missing_driver
from providers.libvirt.elements import attribute
from providers.libvirt.making.links import interfaces_of
from providers.libvirt.settings import LibvirtSettings, MachineSettings
from providers.libvirt.settings.machines import Interface


def findings(
    settings: LibvirtSettings,
    connection: libvirt.virConnect,
    groups: Sequence[GroupSpec[MachineSettings]],
) -> Iterator[Finding]:
    extra = [each for group in groups for each in group.machine.interfaces]
    ways = [(settings.bridge, settings.network), *((each.bridge, each.network) for each in extra)]
    for bridge, name in dict.fromkeys(ways):
        if bridge:
            yield from bridge_findings(connection, bridge)
        elif name:
            joins_hosts = name == settings.network and len(settings.hosts) > 1
            yield from _network(connection, name, joins_hosts)
    for group in groups:
        for interface in interfaces_of(settings, group.machine):
            if interface.addresses:
                yield from _clashes(connection, group.name, interface)


def _clashes(connection: libvirt.virConnect, group: str, interface: Interface) -> Iterator[Finding]:
    """With the addresses that a libvirt network on the same link has, or hands out."""
    for xml in active_networks(connection):
        name, bridge = xml.findtext("name"), attribute(xml, "bridge", "name")
        if interface.network != name and interface.bridge != bridge:
            continue
        yield from _off_the_network(xml, group, interface)
        spans = [
            *(("DHCP range", r.get("start"), r.get("end")) for r in xml.iterfind("ip/dhcp/range")),
            *(("reservation", h.get("ip"), h.get("ip")) for h in xml.iterfind("ip/dhcp/host")),
            *(("address", ip.get("address"), ip.get("address")) for ip in xml.iterfind("ip")),
        ]
        for ours, (what, first, last) in product(interface.addresses, spans):
            if first and last and ours.overlaps(first, last):
                theirs = first if first == last else f"{first}-{last}"
                problem = f"the addresses of group {group} overlap network {name}'s {what} {theirs}"
                yield Finding("warning", problem, "move one, or two guests may get one address")


def _off_the_network(xml: Element, group: str, interface: Interface) -> Iterator[Finding]:
    subnets = [
        ip_interface(f"{ip.get('address')}/{ip.get('prefix') or ip.get('netmask')}").network
        for ip in xml.iterfind("ip[@address]")
        if ip.get("prefix") or ip.get("netmask")
    ]
    for ours in interface.addresses:
        alike = [net for net in subnets if net.version == ours.version]
        if alike and not any(ours.overlaps(str(net[0]), str(net[-1])) for net in alike):
            problem = f"the addresses of group {group} are outside network {xml.findtext('name')}"
            yield Finding("warning", problem, f"take them from {alike[0]}")


def _network(connection: libvirt.virConnect, name: str, joins_hosts: bool) -> Iterator[Finding]:
    network = next((n for n in connection.listAllNetworks() if n.name() == name), None)
    if not network:
        yield Finding("error", f"there is no network {name}", "define it with `virsh net-define`")
        return
    if not network.isActive():
        start = f"virsh net-start {name}; virsh net-autostart {name}"
        yield Finding("error", f"network {name} is not started", start)
    elif not network.autostart():
        problem = f"network {name} will not start with its host"
        yield Finding("warning", problem, f"virsh net-autostart {name}")
    mode = attribute(fromstring(network.XMLDesc()), "forward", "mode")
    if mode in ("nat", "") and joins_hosts:
        kind = "behind NAT" if mode else "isolated"
        problem = f"network {name} is {kind}, so nodes on different hosts cannot reach each other"
        yield Finding("warning", problem, "use a bridge on a shared LAN, or a routed network")


def bridge_findings(connection: libvirt.virConnect, bridge: str) -> Iterator[Finding]:
    try:
        if bridge in [interface.name() for interface in connection.listAllInterfaces()]:
            return
        finding = Finding("error", f"there is no bridge {bridge}", "create it on the host")
    except libvirt.libvirtError as error:
        if not is_missing_driver(connection, error):
            raise
        problem = f"cannot tell whether there is a bridge {bridge}: {error}"
        finding = Finding("warning", problem, how_to_start("interface"))
    # The interface driver leaves out the bridges of libvirt's own networks.
    if bridge not in [attribute(xml, "bridge", "name") for xml in active_networks(connection)]:
        yield finding


def active_networks(connection: libvirt.virConnect) -> list[Element]:
    try:
        networks = connection.listAllNetworks(libvirt.VIR_CONNECT_LIST_NETWORKS_ACTIVE)
    except libvirt.libvirtError as error:
        if not is_missing_driver(connection, error):
            raise
        return []
    return [fromstring(network.XMLDesc()) for network in networks]
