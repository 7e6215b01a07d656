"""One host: its connections, its listing, and changes to the machines that it has."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import libvirt

from cloudprovider.sdk import (
    Listing,
    Machine,
    MiB,
    Record,
    RefusedError,
    Size,
)
from providers.libvirt import addresses, balloon, hotplug
from providers.libvirt.capabilities import CapabilitiesCache
from providers.libvirt.connections.boots import Boots
from providers.libvirt.connections.connection import Connection
from providers.libvirt.connections.pool import ConnectionPool
from providers.libvirt.domains import Guest, all_domains, find_guest, guests
from providers.libvirt.errors import ignoring
from providers.libvirt.mark import foreign_addresses
from providers.libvirt.room import Room
from providers.libvirt.settings import HostSettings, LibvirtSettings
from providers.libvirt.storage import console, images
from providers.libvirt.storage.gauge import Gauge
from providers.libvirt.storage.pool import Pool, Refreshes
from providers.libvirt.storage.saves import Saves


class Host:
    def __init__(self, cluster: str, settings: LibvirtSettings, own: HostSettings) -> None:
        self.name = own.stable_name
        self.cluster = cluster
        self.settings = settings.for_host(own)
        self.migration_address = own.migration_address
        self.capabilities = CapabilitiesCache()
        self.room = Room(self.settings, self.capabilities)
        self.digests = images.Digests()
        self.saves = Saves(lambda connection: self.pool(connection).free_space(0))
        self._boots = Boots()
        self._refreshes = Refreshes()
        self._free_disk = Gauge(self._measure_pool)
        self._aim_at(own.uri)

    def reconfigure(self, settings: LibvirtSettings, own: HostSettings) -> None:
        """Locks and boot IDs stay, for the calls under way and the machines that it has."""
        pool = self.settings.pool
        self.settings = self.room.settings = settings.for_host(own)
        self.migration_address = own.migration_address
        if (own.uri, self.settings.pool) != (self._uri, pool):
            self._free_disk = Gauge(self._measure_pool)
        if own.uri != self._uri:
            old = self.connections, self._listings, self._pings
            self._aim_at(own.uri)
            for connections in old:
                connections.close()

    def _aim_at(self, uri: str) -> None:
        self._uri = uri
        connect = partial(Connection, self.name, uri, self.settings.timeout)
        self.connections = ConnectionPool(connect)
        self._listings = ConnectionPool(partial(connect, self._boots.listeners))
        self._pings = ConnectionPool(connect)

    def close(self) -> None:
        self.connections.close()
        self._listings.close()
        self._pings.close()

    def pool(self, connection: libvirt.virConnect, name: str | None = None) -> Pool:
        owner = self.capabilities.get(connection).qemu_user(self.settings.domain_type)
        return Pool(connection, name or self.settings.pool, self._refreshes, owner)

    def logs_consoles(self, connection: libvirt.virConnect) -> bool:
        if self.settings.console_log is not None:
            return self.settings.console_log
        return not self.capabilities.get(connection).has_selinux

    def ping(self) -> None:
        with self._pings.use() as connection:
            # It locks no domain, and libvirtd keeps threads for such calls.
            connection.getLibVersion()

    def list_machines(self) -> Listing:
        # A ping is needed when the host is busy, which is the worst time to log in.
        self._pings.prepare()
        with self._listings.use() as connection:
            domains = all_domains(connection)
            room, ours = self.room.left(connection, domains), guests(domains, self.cluster)
            leases, machines = addresses.Leases(connection), []
            for guest in ours:
                with ignoring(libvirt.VIR_ERR_NO_DOMAIN):
                    machine = guest.to_machine(self.name, self._boots.id_of(guest.mark.uuid))
                    known = dict.fromkeys([*machine.addresses, *leases.of(guest.domain.xml)])
                    machines.append(replace(machine, addresses=tuple(known)))
        return Listing(
            machines=tuple(machines),
            room=room,
            zone=self.settings.zone or "",
            free_disk=self._free_disk.read(),
            foreign_addresses=tuple(
                address
                for domain in domains
                for address in foreign_addresses(domain.saved_xml, self.cluster)
            ),
        )

    def _measure_pool(self) -> int:
        with self.connections.use() as connection:
            return self.pool(connection).recent_free_space() // MiB * MiB

    def save_record(self, machine: Machine, record: Record) -> None:
        with self.connections.use() as connection:
            guest = self.guest(connection, machine)
            guest.save(replace(guest.mark, record=record))

    def resize(self, machine: Machine, size: Size, *, by_balloon: bool) -> None:
        with self.connections.use() as connection:
            guest = self.guest(connection, machine)
            if by_balloon != bool(guest.mark.balloon):
                raise RefusedError(f"{machine.name} was made for another resize.mode")
            guest.refuse_outside_limits(size)
            with self.room.for_resize(connection, guest.domain, size):
                (balloon.move if by_balloon else hotplug.plug)(guest, size)

    def spare_memory(self, machine: Machine) -> int | None:
        with self.connections.use() as connection:
            return balloon.spare_memory(self.guest(connection, machine))

    def console_tail(self, machine: Machine) -> str:
        with self.connections.use() as connection:
            mark = self.guest(connection, machine).mark
            if mark.adopted:
                return ""
            return console.tail(self.pool(connection, mark.pool), mark.console)

    def push_image(self, name: str, file: Path, sent: Callable[[int], None]) -> bool:
        with self.connections.use() as connection:
            return images.push(self.pool(connection), name, file, sent)

    def guest(self, connection: libvirt.virConnect, machine: Machine) -> Guest:
        if not (guest := find_guest(connection, self.cluster, machine.name)):
            raise RefusedError(f"there is no machine {machine.name} of cluster {self.cluster}")
        return guest.identified(machine.provider_id)
