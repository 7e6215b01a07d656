"""Whether a host can give machines their network."""

from collections.abc import Iterator
from xml.etree.ElementTree import fromstring

import libvirt

from cloudprovider.sdk import Finding
from providers.libvirt.checks.drivers import how_to_start, is_missing_driver
from providers.libvirt.elements import attribute
from providers.libvirt.settings import LibvirtSettings


def findings(settings: LibvirtSettings, connection: libvirt.virConnect) -> Iterator[Finding]:
    if settings.bridge:
        yield from _bridge(connection, settings.bridge)
        return
    name = settings.network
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
    if mode in ("nat", "") and len(settings.hosts) > 1:
        kind = "behind NAT" if mode else "isolated"
        problem = f"network {name} is {kind}, so nodes on different hosts cannot reach each other"
        yield Finding("warning", problem, "use a bridge on a shared LAN, or a routed network")


def _bridge(connection: libvirt.virConnect, bridge: str) -> Iterator[Finding]:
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
    if bridge not in _bridges_of_networks(connection):
        yield finding


def _bridges_of_networks(connection: libvirt.virConnect) -> list[str]:
    try:
        networks = connection.listAllNetworks(libvirt.VIR_CONNECT_LIST_NETWORKS_ACTIVE)
    except libvirt.libvirtError as error:
        if not is_missing_driver(connection, error):
            raise
        return []
    return [attribute(fromstring(network.XMLDesc()), "bridge", "name") for network in networks]
