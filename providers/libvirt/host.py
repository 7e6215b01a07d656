"""The life of machines on one host.

A domain is defined before its volumes are made and undefined after they are deleted. So whatever
step a crash interrupts, a marked domain is there to show what is left, and to hold its room.
"""

import re
import threading
import uuid
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import fromstring

import libvirt

from cloudprovider.sdk import (
    BackendError,
    KiB,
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
from providers.libvirt.connections.connection import Connection
from providers.libvirt.definition import Definition
from providers.libvirt.domains import Domain, Guest, all_domains, find_guest, guests
from providers.libvirt.errors import ignoring, is_disconnect, partly_done
from providers.libvirt.mark import Balloon, Mark, Phase, volume_stem
from providers.libvirt.seed import seed_image
from providers.libvirt.settings import HostSettings, LibvirtSettings, MachineSettings
from providers.libvirt.sizes import initial_size, is_ballooned
from providers.libvirt.storage import images
from providers.libvirt.storage.pool import Pool

_NOTHING = Size(0, 0)
_CONSOLE_TAIL = 16 * KiB
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[0-~])|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_WITH_LEFTOVERS: int = (
    libvirt.VIR_DOMAIN_UNDEFINE_MANAGED_SAVE
    | libvirt.VIR_DOMAIN_UNDEFINE_SNAPSHOTS_METADATA
    | libvirt.VIR_DOMAIN_UNDEFINE_CHECKPOINTS_METADATA
)


class Host:
    def __init__(self, cluster: str, settings: LibvirtSettings, own: HostSettings) -> None:
        self.name = own.stable_name
        self.cluster = cluster
        self.settings = settings
        self.connection = Connection(self.name, own.uri, settings.timeout)
        self.reserved = own.reserved or settings.reserved
        self._overcommit = own.overcommit or settings.overcommit
        self._room_lock = threading.Lock()
        """Held from counting the room until a definition claims it."""
        self._promised: dict[str, Size] = {}
        """Resizes under way, by domain UUID. A stuck QEMU must not hold the lock."""
        self._pool_lock = threading.Lock()

    def pool(self, connection: libvirt.virConnect, name: str | None = None) -> Pool:
        return Pool(connection, name or self.settings.pool, self._pool_lock)

    def capacity(self, connection: libvirt.virConnect) -> Size:
        _, mebibytes, threads, *_ = connection.getInfo()
        return Size(
            int((threads - self.reserved.cpu) * self._overcommit.cpu),
            int((mebibytes - self.reserved.memory / MiB) * self._overcommit.memory) * MiB,
        )

    def list_machines(self) -> Listing:
        with self.connection.use() as connection:
            domains = all_domains(connection)
            machines = []
            for guest in guests(domains, self.cluster):
                with ignoring(libvirt.VIR_ERR_NO_DOMAIN):
                    machines.append(guest.to_machine(self.name))
            claimed = sum((domain.claim for domain in domains), _NOTHING)
            return Listing(machines=tuple(machines), room=self.capacity(connection) - claimed)

    def create(self, launch: Launch[MachineSettings]) -> Machine:
        with self.connection.use() as connection:
            guest = find_guest(connection, self.cluster, launch.name)
            if guest and guest.mark.phase is Phase.DRAFT:
                self._remove(connection, guest)
                guest = None
            if not guest or guest.mark.phase is Phase.STARTING:
                try:
                    guest = _start(guest or self._build(connection, launch))
                except (libvirt.libvirtError, BackendError) as error:
                    if not is_disconnect(error):
                        self._roll_back(connection, launch.name)
                    raise
            with partly_done():
                return guest.reread().to_machine(self.name)

    def delete(self, machine: MachineRef) -> None:
        with self.connection.use() as connection:
            # Without a domain nothing is deleted: it may have migrated, and share this pool.
            if guest := find_guest(connection, self.cluster, machine.name):
                self._remove(connection, _identified(guest, machine.provider_id))

    def save_record(self, machine: Machine, record: Record) -> None:
        with self.connection.use() as connection:
            guest = self._guest(connection, machine)
            guest.save(replace(guest.mark, record=record))

    def resize(self, machine: Machine, size: Size, *, by_balloon: bool) -> None:
        with self.connection.use() as connection:
            guest = self._guest(connection, machine)
            if by_balloon != bool(guest.mark.balloon):
                raise RefusedError(f"{machine.name} was made for another resize.mode")
            guest.refuse_outside_limits(size)
            with self._room_lock:
                self._require_room(connection, size - guest.domain.claim)
                self._promised[guest.mark.uuid] = size
            try:
                (balloon.move if by_balloon else hotplug.plug)(guest, size)
            finally:
                del self._promised[guest.mark.uuid]

    def spare_memory(self, machine: Machine) -> int | None:
        with self.connection.use() as connection:
            return balloon.spare_memory(self._guest(connection, machine))

    def console_tail(self, machine: Machine) -> str:
        with self.connection.use() as connection:
            mark = self._guest(connection, machine).mark
            pool = self.pool(connection, mark.pool)
            if not (log := pool.find(mark.console)):
                return ""
            start = max(0, pool.length(log) - _CONSOLE_TAIL)
            text = b"".join(pool.read(log, start, _CONSOLE_TAIL)).decode(errors="replace")
        # Half a line could hold half a secret, which the core would not recognise.
        return _TERMINAL_CODES.sub("", text.partition("\n")[2] if start else text)

    def push_image(self, name: str, file: Path, sent: Callable[[int], None]) -> bool:
        with self.connection.use() as connection:
            return images.push(self.pool(connection), name, file, sent)

    def _require_room(self, connection: libvirt.virConnect, more: Size) -> list[Domain]:
        """Return the domains that were counted."""
        # Before the domains, so that a resize that ends in between is seen in one or the other.
        promised = self._promised.copy()
        domains, room = all_domains(connection), self.capacity(connection)
        for domain in domains:
            room -= domain.claim.at_least(promised.get(domain.handle.UUIDString(), _NOTHING))
        # A host that is over its limit in one resource can still give the other, or take some back.
        needed, left = more.at_least(_NOTHING), room.at_least(_NOTHING)
        if not needed.fits_in(left):
            raise NoCapacityError(f"no room for {needed}: {left} left")
        return domains

    def _guest(self, connection: libvirt.virConnect, machine: Machine) -> Guest:
        if not (guest := find_guest(connection, self.cluster, machine.name)):
            raise RefusedError(f"there is no machine {machine.name} of cluster {self.cluster}")
        return _identified(guest, machine.provider_id)

    def _build(self, connection: libvirt.virConnect, launch: Launch[MachineSettings]) -> Guest:
        group, size = launch.group, initial_size(launch.group)
        pool = self.pool(connection)
        if (free := pool.free_space()) < self.reserved.disk:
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
        with self._room_lock:
            domains = self._require_room(connection, size)
            if any(domain.handle.name() == launch.name for domain in domains):
                raise RefusedError(f"a domain named {launch.name} exists and is not ours")
            definition = Definition(
                settings=self.settings,
                group=group,
                directory=pool.directory,
                mac=self._free_mac(connection, domains),
                console_log=self._logs_consoles(connection),
            )
            draft = Domain.read(connection.defineXML(definition.to_xml(mark)))
            addresses.reserve_addresses(connection, draft.saved_xml)
        pool.create_overlay(mark.disk, group.disk or image.size, group.machine.image, image.format)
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
        capabilities = fromstring(connection.getCapabilities())
        return capabilities.find("host/secmodel[model='selinux']") is None

    def _roll_back(self, connection: libvirt.virConnect, name: str) -> None:
        """Undo a failed create, unless the guest runs: then a repeat has only to return it."""
        with partly_done():
            guest = find_guest(connection, self.cluster, name)
            if guest and guest.domain.active:
                raise TryAgainError(f"{name} has started, but is not yet marked as made")
            if guest:
                self._remove(connection, guest)

    def _remove(self, connection: libvirt.virConnect, guest: Guest) -> None:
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
            for volume in pool.names() if owns_volumes else ():
                if volume_stem(volume) == guest.mark.stem:
                    pool.delete(volume)
            addresses.release_addresses(connection, xml)
            uefi = xml.find("os[@firmware='efi']") is not None or xml.find("os/nvram") is not None
            handle.undefineFlags(
                _WITH_LEFTOVERS | (libvirt.VIR_DOMAIN_UNDEFINE_NVRAM if uefi else 0)
            )


def _start(guest: Guest) -> Guest:
    handle = guest.domain.handle
    handle.setAutostart(True)
    if not handle.isActive():
        handle.create()
    if guest.mark.balloon:
        balloon.cap_cpu(guest, guest.mark.balloon.size.cpu)
    return guest.save(replace(guest.mark, phase=Phase.MADE))


def _identified(guest: Guest, provider_id: str | None) -> Guest:
    if provider_id not in (None, guest.mark.provider_id):
        raise RefusedError(f"{guest.mark.name} is {guest.mark.provider_id}, not {provider_id}")
    return guest
