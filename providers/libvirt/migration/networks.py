"""Connecting a machine's interfaces on its next host, where it must keep its addresses."""

from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element

from cloudprovider.sdk import RefusedError
from providers.libvirt.checks.network import active_networks, bridge_findings
from providers.libvirt.elements import attribute
from providers.libvirt.migration.ends import End

# In any other mode, the host itself is the gateway to a subnet of its own.
_JOINS_A_LAN = ("bridge", "private", "vepa", "passthrough")


class _Link(NamedTuple):
    kind: Literal["bridge", "network"]
    name: str


def reconnect(source: End, target: End, domain: Element) -> None:
    """Change the definition to suit the target, or raise RefusedError."""
    for number, interface in enumerate(domain.iterfind("devices/interface")):
        if not (old := _link_of(interface)):
            continue
        # Each host names its own way out. Further interfaces have one name on all of them.
        new = _way_out(target) if number == 0 and old == _way_out(source) else old
        _require_lan(source, old)
        _require_lan(target, new)
        if new != old:
            interface.set("type", new.kind)
            interface.findall("source")[0].attrib = {new.kind: new.name}


def _link_of(interface: Element) -> _Link | None:
    for kind in ("bridge", "network"):
        if interface.get("type") == kind:
            return _Link(kind, attribute(interface, "source", kind))
    return None


def _way_out(end: End) -> _Link:
    bridge, network = end.host.settings.bridge, end.host.settings.network
    return _Link("bridge", bridge) if bridge else _Link("network", network or "")


def _require_lan(end: End, link: _Link) -> None:
    networks = [xml for xml in active_networks(end.connection) if _is_on(link, xml)]
    for xml in networks:
        if attribute(xml, "forward", "mode") not in _JOINS_A_LAN:
            raise RefusedError(
                f"network {xml.findtext('name')} exists only inside {end.name}, so an address "
                "cannot follow the machine: use a bridge on a LAN that the hosts share"
            )
    if link.kind == "network" and not networks:
        raise RefusedError(f"{end.name} has no started network {link.name}: define and start it")
    if link.kind == "bridge":
        for finding in bridge_findings(end.connection, link.name):
            if finding.severity == "error":
                raise RefusedError(f"{end.name} has no bridge {link.name}: create it")


def _is_on(link: _Link, network: Element) -> bool:
    if link.kind == "network":
        return network.findtext("name") == link.name
    return attribute(network, "bridge", "name") == link.name
