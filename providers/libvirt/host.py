"""The life of machines on one host.

A domain is defined before its volumes are made and undefined after they are deleted. So whatever
step a crash interrupts, a marked domain is there to show what is left, and to hold its room.
"""

import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import libvirt

from cloudprovider.sdk import (
    BackendError,
    Launch,
    Listing,
    Machine,
    MachineRef,
    MiB,
    NoCapacityError,
    Record,
    RefusedError,
    Size,
    TryAgainError,
    format_bytes,
)
from providers.libvirt import addresses, balloon, hotplug
from providers.libvirt.capabilities import CapabilitiesCache, has_plain_uefi, offered
from providers.libvirt.connections.boots import Boots
from providers.libvirt.connections.connection import Connection
from providers.libvirt.connections.pool import ConnectionPool
from providers.libvirt.definition import Definition
from providers.libvirt.domains import Domain, Guest, all_domains, find_guest, guests
from providers.libvirt.errors import if_denied, ignoring, is_disconnect, partly_done
from providers.libvirt.mark import Balloon, Mark, Phase, volume_stem
from providers.libvirt.room import Room
from providers.libvirt.seed import seed_image
from providers.libvirt.settings import HostSettings, LibvirtSettings, MachineSettings
from providers.libvirt.sizes import initial_size, is_ballooned
from providers.libvirt.storage import console, images
from providers.libvirt.storage.pool import Pool, Refreshes

_WITH_LEFTOVERS: int = (
    libvirt.VIR_DOMAIN_UNDEFINE_MANAGED_SAVE
    | libvirt.VIR_DOMAIN_UNDEFINE_SNAPSHOTS_METADATA
    | libvirt.VIR_DOMAIN_UNDEFINE_CHECKPOINTS_METADATA
)
_QEMU_NEEDS = "QEMU's user must be able to read the image, and to enter every directory above it"


class Host:
    def __init__(self, cluster: str, settings: LibvirtSettings, own: HostSettings) -> None:
        self.name = own.stable_name
        self.cluster = cluster
        self.settings = settings
        self.reserved = own.reserved or settings.reserved
        self.capabilities = CapabilitiesCache()
        self.room = Room(self.reserved, own.overcommit or settings.overcommit, self.capabilities)
        self._boots = Boots()
        self._refreshes = Refreshes()
        connect = partial(Connection, self.name, own.uri, settings.timeout)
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

    def ping(self) -> None:
        with self._pings.use() as connection:
            # It locks no domain, and libvirtd keeps threads for such calls.
            connection.getLibVersion()

    def list_machines(self) -> Listing:
        # A ping is needed when the host is busy, which is the worst time to log in.
        self._pings.prepare()
        with self._listings.use() as connection:
            domains = all_domains(connection)
            machines = []
            for guest in guests(domains, self.cluster):
                with ignoring(libvirt.VIR_ERR_NO_DOMAIN):
                    machines.append(guest.to_machine(self.name, self._boots.id_of(guest.mark.uuid)))
            return Listing(machines=tuple(machines), room=self.room.left(connection, domains))

    def create(self, launch: Launch[MachineSettings]) -> Machine:
        with self.connections.use() as connection:
            guest = find_guest(connection, self.cluster, launch.name)
            if guest and guest.mark.adopted:
                raise RefusedError(f"an adopted machine is named {launch.name}")
            if guest and guest.mark.phase is Phase.DRAFT:
                self._remove(connection, guest)
                guest = None
            if not guest or guest.mark.phase is Phase.STARTING:
                try:
                    guest = _start(guest or self._build(connection, launch))
                except (libvirt.libvirtError, BackendError) as error:
                    if not is_disconnect(error):
                        self._roll_back(connection, launch.name, error)
                    raise
            with partly_done():
                return guest.reread().to_machine(self.name)

    def delete(self, machine: MachineRef) -> None:
        with self.connections.use() as connection:
            # Without a domain nothing is deleted: it may have migrated, and share this pool.
            if guest := find_guest(connection, self.cluster, machine.name):
                self._remove(connection, _identified(guest, machine.provider_id))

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
        return _identified(guest, machine.provider_id)

    def _build(self, connection: libvirt.virConnect, launch: Launch[MachineSettings]) -> Guest:
        group, size = launch.group, initial_size(launch.group)
        pool = self.pool(connection)
        if (free := pool.free_space(self.reserved.disk)) < self.reserved.disk:
            raise NoCapacityError(
                f"pool {pool.name} has only {format_bytes(free // MiB * MiB)} free"
            )
        image = images.base_image(pool, group)
        mark = Mark(
            cluster=self.cluster,
            name=launch.name,
            uuid=str(uuid.uuid4()),
            provider_id=launch.provider_id,
            pool=pool.name,
            phase=Phase.DRAFT,
            remove_cpus=group.machine.remove_cpus,
            record=launch.record,
            balloon=Balloon(size=size, initial=size) if is_ballooned(group) else None,
        )
        plain_uefi = group.machine.firmware == "uefi" and has_plain_uefi(
            offered(connection, group.machine.machine_type, self.settings.domain_type)
        )
        with self.room.for_launch(connection, size) as domains:
            if any(domain.handle.name() == launch.name for domain in domains):
                raise RefusedError(f"a domain named {launch.name} exists and is not ours")
            definition = Definition(
                settings=self.settings,
                group=group,
                directory=pool.directory,
                mac=self._free_mac(connection, domains),
                console_log=self._logs_consoles(connection),
                plain_uefi=plain_uefi,
            )
            draft = Domain.read(connection.defineXML(definition.to_xml(mark)))
            addresses.reserve_addresses(connection, draft.saved_xml)
        pool.create_overlay(mark.disk, group.disk or image.size, image.name, image.format)
        seed = seed_image(mark, definition.mac, launch.user_data)
        pool.write(pool.create_file(mark.seed), 0, [seed])
        if definition.console_log:
            pool.create_file(mark.console)
        mark = replace(mark, phase=Phase.STARTING)
        return Guest(Domain.read(connection.defineXML(definition.to_xml(mark))), mark)

    def _free_mac(self, connection: libvirt.virConnect, domains: list[Domain]) -> str:
        if not self.settings.network:
            return addresses.random_mac()
        taken = {mac for domain in domains for mac in domain.macs}
        return addresses.Network(connection, self.settings.network).free_mac(taken)

    def _logs_consoles(self, connection: libvirt.virConnect) -> bool:
        if self.settings.console_log is not None:
            return self.settings.console_log
        return not self.capabilities.get(connection).has_selinux

    def _roll_back(self, connection: libvirt.virConnect, name: str, cause: Exception) -> None:
        """Undo a failed create, unless the guest runs: then a repeat has only to finish it."""
        try:
            guest = find_guest(connection, self.cluster, name)
            started = guest and guest.domain.active
            if guest and not started:
                self._remove(connection, guest)
        except (libvirt.libvirtError, BackendError) as error:
            raise TryAgainError(f"{cause}; undoing the launch failed too: {error}") from error
        if started:
            raise TryAgainError(f"{name} has started, but is not finished: {cause}") from cause

    def _remove(self, connection: libvirt.virConnect, guest: Guest) -> None:
        if guest.mark.adopted:
            raise RefusedError(f"{guest.mark.name} is adopted, and never deleted: release it")
        handle, xml = guest.domain.handle, guest.domain.saved_xml
        pool = self.pool(connection, guest.mark.pool)
        # What a migration leaves behind is only a definition: the volumes may still be in use.
        owns_volumes = not guest.has_migrated()
        with partly_done(), ignoring(libvirt.VIR_ERR_NO_DOMAIN):
            if not handle.isPersistent():
                # Or it would vanish when it stops, and with it the list of its volumes.
                connection.defineXML(handle.XMLDesc())
            handle.setAutostart(False)
            if handle.isActive():
                handle.destroy()
            if owns_volumes:
                _delete_volumes(pool, guest.mark)
            addresses.release_addresses(connection, xml)
            uefi = xml.find("os[@firmware='efi']") is not None or xml.find("os/nvram") is not None
            handle.undefineFlags(
                _WITH_LEFTOVERS | (libvirt.VIR_DOMAIN_UNDEFINE_NVRAM if uefi else 0)
            )


def _start(guest: Guest) -> Guest:
    handle = guest.domain.handle
    handle.setAutostart(True)
    if not handle.isActive():
        with if_denied(_QEMU_NEEDS):
            handle.create()
    if guest.mark.balloon:
        balloon.cap_cpu(guest, guest.mark.balloon.size.cpu)
    return guest.save(replace(guest.mark, phase=Phase.MADE))


def _delete_volumes(pool: Pool, mark: Mark) -> None:
    # virtlogd rotates the log, and another host may have made the others, in a shared pool.
    pool.notice([mark.disk, mark.seed, mark.console, f"{mark.console}.0"])
    for volume in pool.names():
        if volume_stem(volume) == mark.stem:
            pool.delete(volume)


def _identified(guest: Guest, provider_id: str | None) -> Guest:
    if provider_id not in (None, guest.mark.provider_id):
        raise RefusedError(f"{guest.mark.name} is {guest.mark.provider_id}, not {provider_id}")
    return guest
