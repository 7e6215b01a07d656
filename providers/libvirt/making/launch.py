"""Making and starting a machine."""

import uuid
from dataclasses import replace

import libvirt

from cloudprovider.sdk import (
    BackendError,
    Launch,
    Machine,
    MiB,
    NoCapacityError,
    RefusedError,
    TryAgainError,
    format_bytes,
)
from providers.libvirt import addresses, balloon
from providers.libvirt.capabilities import has_plain_uefi, offered
from providers.libvirt.domains import Domain, Guest, find_guest
from providers.libvirt.errors import if_denied, is_disconnect, partly_done
from providers.libvirt.host import Host
from providers.libvirt.making.definition import Definition
from providers.libvirt.making.removal import remove
from providers.libvirt.making.seed import seed_image
from providers.libvirt.mark import Balloon, Mark, Phase
from providers.libvirt.settings import MachineSettings
from providers.libvirt.sizes import initial_size, is_ballooned
from providers.libvirt.storage import images

_QEMU_NEEDS = "QEMU's user must be able to read the image, and to enter every directory above it"


def create(host: Host, launch: Launch[MachineSettings]) -> Machine:
    with host.connections.use() as connection:
        guest = find_guest(connection, host.cluster, launch.name)
        if guest and guest.mark.adopted:
            raise RefusedError(f"an adopted machine is named {launch.name}")
        if guest and guest.mark.phase is Phase.DRAFT:
            remove(host, connection, guest)
            guest = None
        if not guest or guest.mark.phase is Phase.STARTING:
            try:
                guest = _start(guest or _build(host, connection, launch))
            except (libvirt.libvirtError, BackendError) as error:
                if not is_disconnect(error):
                    _roll_back(host, connection, launch.name, error)
                raise
        with partly_done():
            return guest.reread().to_machine(host.name)


def _build(host: Host, connection: libvirt.virConnect, launch: Launch[MachineSettings]) -> Guest:
    group, size = launch.group, initial_size(launch.group)
    pool = host.pool(connection)
    if (free := pool.free_space(host.settings.reserved.disk)) < host.settings.reserved.disk:
        raise NoCapacityError(f"pool {pool.name} has only {format_bytes(free // MiB * MiB)} free")
    image = images.base_image(pool, group)
    mark = Mark(
        cluster=host.cluster,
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
        offered(connection, group.machine.machine_type, host.settings.domain_type)
    )
    with host.room.for_launch(connection, size) as domains:
        if any(domain.handle.name() == launch.name for domain in domains):
            raise RefusedError(f"a domain named {launch.name} exists and is not ours")
        definition = Definition(
            settings=host.settings,
            group=group,
            directory=pool.directory,
            mac=_free_mac(host, connection, domains),
            console_log=_logs_consoles(host, connection),
            plain_uefi=plain_uefi,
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


def _free_mac(host: Host, connection: libvirt.virConnect, domains: list[Domain]) -> str:
    if not host.settings.network:
        return addresses.random_mac()
    taken = {mac for domain in domains for mac in domain.macs}
    return addresses.Network(connection, host.settings.network).free_mac(taken)


def _logs_consoles(host: Host, connection: libvirt.virConnect) -> bool:
    if host.settings.console_log is not None:
        return host.settings.console_log
    return not host.capabilities.get(connection).has_selinux


def _roll_back(host: Host, connection: libvirt.virConnect, name: str, cause: Exception) -> None:
    """Undo a failed create, unless the guest runs: then a repeat has only to finish it."""
    try:
        guest = find_guest(connection, host.cluster, name)
        started = guest and guest.domain.active
        if guest and not started:
            remove(host, connection, guest)
    except (libvirt.libvirtError, BackendError) as error:
        raise TryAgainError(f"{cause}; undoing the launch failed too: {error}") from error
    if started:
        raise TryAgainError(f"{name} has started, but is not finished: {cause}") from cause


def _start(guest: Guest) -> Guest:
    handle = guest.domain.handle
    handle.setAutostart(True)
    if not handle.isActive():
        with if_denied(_QEMU_NEEDS):
            handle.create()
    if guest.mark.balloon:
        balloon.cap_cpu(guest, guest.mark.balloon.size.cpu)
    return guest.save(replace(guest.mark, phase=Phase.MADE))
