"""A new machine's network interfaces."""

from dataclasses import dataclass

import libvirt

from cloudprovider.sdk import Launch, MisconfiguredError
from providers.libvirt import addresses
from providers.libvirt.domains import Domain
from providers.libvirt.settings import LibvirtSettings, MachineSettings
from providers.libvirt.settings.addresses import Addresses
from providers.libvirt.settings.machines import Interface


@dataclass(frozen=True, slots=True)
class Link:
    interface: Interface
    mac: str
    static: tuple[tuple[str, Addresses], ...] = ()
    """Each address with the range that it is from."""


def interfaces_of(settings: LibvirtSettings, machine: MachineSettings) -> list[Interface]:
    """The host's own first."""
    # Not validated, because this one may have gateways.
    first = Interface.model_construct(
        bridge=settings.bridge,
        network=settings.network,
        addresses=machine.addresses,
        dhcp=not machine.addresses,
    )
    return [first, *machine.interfaces]


def plan(
    connection: libvirt.virConnect,
    settings: LibvirtSettings,
    launch: Launch[MachineSettings],
    domains: list[Domain],
) -> tuple[Link, ...]:
    machine, given = launch.group.machine, launch.addresses
    if len(given) != len(machine.ranges) or not all(map(Addresses.holds, machine.ranges, given)):
        raise MisconfiguredError(f"{launch.name} needs one address of each range, not {given}")
    taken, links, rest = {mac for domain in domains for mac in domain.macs}, [], iter(given)
    for interface in interfaces_of(settings, machine):
        mac = addresses.random_mac()
        if interface.network:
            network = addresses.Network(connection, interface.network)
            network.require_started()
            mac = network.free_mac(taken) if interface.dhcp else mac
        taken.add(mac)
        links.append(Link(interface, mac, tuple((next(rest), a) for a in interface.addresses)))
    return tuple(links)
