"""Addresses on a libvirt network that serves DHCP.

A lease outlives its domain and libvirt cannot release one, so churn would use up the range. But
dnsmasq hands a leased address on when it is reserved for the MAC address that holds the lease. So
each address has a MAC address of its own, which machines take in turn, and a reservation while it
is in use. The reservation also holds whatever DHCP identity the guest presents.
"""

import hashlib
import secrets
from collections.abc import Collection, Iterator
from contextlib import suppress
from ipaddress import IPv4Address
from xml.etree.ElementTree import Element, fromstring

import libvirt

from cloudprovider.sdk import MisconfiguredError, NoCapacityError
from providers.libvirt.elements import attribute, element, render
from providers.libvirt.errors import ignoring


def _mac(entropy: bytes) -> str:
    """Unicast and locally administered, with 40 bits to keep a large LAN free of collisions."""
    return "52:" + entropy[:5].hex(":")


def random_mac() -> str:
    return _mac(secrets.token_bytes(5))


class Network:
    def __init__(self, connection: libvirt.virConnect, name: str) -> None:
        self._name = name
        self._network = connection.networkLookupByName(name)
        self._xml = fromstring(self._network.XMLDesc())

    def require_started(self) -> None:
        if not self._network.isActive():
            raise MisconfiguredError(f"network {self._name} is not started")

    def free_mac(self, taken: Collection[str]) -> str:
        """Pick the MAC address, and so the IP address, for a new domain."""
        if not any(self._addresses()):
            return random_mac()
        leases = {lease["ipaddr"]: lease["mac"] for lease in self._network.DHCPLeases()}
        reserved = {host.get("ip"): host.get("mac") for host in self._xml.iterfind("ip/dhcp/host")}
        own = {ip.get("address") for ip in self._xml.iterfind("ip")}
        for address in self._addresses():
            mac = self._mac_for(address)
            holders = {leases.get(address, mac), reserved.get(address, mac)}
            if holders == {mac} and mac not in taken and address not in own:
                return mac
        raise NoCapacityError(f"network {self._name} has no free address")

    def reserve(self, mac: str) -> None:
        for address in self._addresses():
            if self._mac_for(address) == mac:
                host = element("host", mac=mac, ip=address)
                self._update(libvirt.VIR_NETWORK_UPDATE_COMMAND_ADD_LAST, host, present=True)
                return

    def release(self, mac: str) -> None:
        for host in self._xml.iterfind("ip/dhcp/host"):
            if host.get("mac") == mac == self._mac_for(host.get("ip", "")):
                self._update(libvirt.VIR_NETWORK_UPDATE_COMMAND_DELETE, host, present=False)

    def _addresses(self) -> Iterator[str]:
        for span in self._xml.iterfind("ip/dhcp/range"):
            if ":" not in span.attrib["start"]:
                first, last = (int(IPv4Address(span.attrib[end])) for end in ("start", "end"))
                yield from (str(IPv4Address(number)) for number in range(first, last + 1))

    def _mac_for(self, address: str) -> str:
        return _mac(hashlib.sha256(f"{self._xml.findtext('uuid')} {address}".encode()).digest())

    def _update(self, command: int, host: Element, *, present: bool) -> None:
        """Change the saved and the running definition, where either needs it."""
        definitions = {}
        if self._network.isPersistent():
            saved = self._network.XMLDesc(libvirt.VIR_NETWORK_XML_INACTIVE)
            definitions[libvirt.VIR_NETWORK_UPDATE_AFFECT_CONFIG] = fromstring(saved)
        if self._network.isActive():
            definitions[libvirt.VIR_NETWORK_UPDATE_AFFECT_LIVE] = self._xml
        flags = 0
        for flag, xml in definitions.items():
            macs = [entry.get("mac") for entry in xml.iterfind("ip/dhcp/host")]
            flags |= flag if (host.get("mac") in macs) != present else 0
        if flags:
            section = libvirt.VIR_NETWORK_SECTION_IP_DHCP_HOST
            self._network.update(command, section, -1, render(host), flags)


class Leases:
    """For one listing, in which each network is asked once."""

    def __init__(self, connection: libvirt.virConnect) -> None:
        self._connection = connection
        self._by_network: dict[str, dict[str, list[str]]] = {}

    def of(self, domain: Element) -> Iterator[str]:
        for network, mac in _interfaces(domain):
            if network not in self._by_network:
                self._by_network[network] = self._read(network)
            yield from sorted(
                self._by_network[network].get(mac, ()), key=lambda ip: (":" in ip, ip)
            )

    def _read(self, network: str) -> dict[str, list[str]]:
        by_mac: dict[str, list[str]] = {}
        with suppress(libvirt.libvirtError):
            for lease in self._connection.networkLookupByName(network).DHCPLeases():
                by_mac.setdefault(lease["mac"], []).append(lease["ipaddr"])
        return by_mac


def reserve_addresses(connection: libvirt.virConnect, domain: Element) -> None:
    for name, mac in _interfaces(domain):
        Network(connection, name).reserve(mac)


def release_addresses(connection: libvirt.virConnect, domain: Element) -> None:
    for name, mac in _interfaces(domain):
        with ignoring(libvirt.VIR_ERR_NO_NETWORK):
            Network(connection, name).release(mac)


def _interfaces(domain: Element) -> Iterator[tuple[str, str]]:
    for interface in domain.iterfind("devices/interface[@type='network']"):
        yield attribute(interface, "source", "network"), attribute(interface, "mac", "address")
