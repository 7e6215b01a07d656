"""Making and starting a machine."""

import uuid
from dataclasses import replace

import libvirt

from cloudprovider.sdk import (
    BackendError,
    Launch,
    Machine,
    MiB,
    MisconfiguredError,
    NoCapacityError,
    RefusedError,
    TryAgainError,
    format_bytes,
)
from providers.libvirt import addresses, balloon, pci
from providers.libvirt.capabilities import has_plain_uefi, offered
from providers.libvirt.connections.drivers import how_to_start, is_missing_driver
from providers.libvirt.domains import Domain, Guest, find_guest
from providers.libvirt.errors import if_denied, is_disconnect, partly_done
from providers.libvirt.host import Host
from providers.libvirt.making import links
from providers.libvirt.making.definition import Definition
from providers.libvirt.making.removal import remove
from providers.libvirt.making.seed import seed_image
from providers.libvirt.mark import Balloon, Mark, Phase
from providers.libvirt.settings import MachineSettings
from providers.libvirt.sizes import initial_size, is_ballooned
from providers.libvirt.storage import images
from providers.libvirt.storage.pool import Pool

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
    group, size, settings = launch.group, initial_size(launch.group), host.settings
    machine = group.machine
    pool = _pool_with_space(host, connection, settings.pool)
    disk_pools = [_pool_with_space(host, connection, d.pool or pool.name) for d in machine.disks]
    image = images.base_image(pool, group)
    mark = Mark(
        cluster=host.cluster,
        name=launch.name,
        uuid=str(uuid.uuid4()),
        provider_id=launch.provider_id,
        pool=pool.name,
        phase=Phase.DRAFT,
        remove_cpus=machine.remove_cpus,
        record=launch.record,
        balloon=Balloon(size=size, initial=size) if is_ballooned(group) else None,
        addresses=launch.addresses,
        disk_pools=tuple(each.name for each in disk_pools),
    )
    plain_uefi = machine.firmware == "uefi" and has_plain_uefi(
        offered(connection, machine.machine_type, settings.domain_type)
    )
    functions = _pci_functions(connection) if machine.devices else []
    # Unless it validates, libvirt drops a misspelled element without a word.
    flags = libvirt.VIR_DOMAIN_DEFINE_VALIDATE if machine.domain_xml else 0
    with host.room.for_launch(connection, size) as domains:
        if any(domain.handle.name() == launch.name for domain in domains):
            raise RefusedError(f"a domain named {launch.name} exists and is not ours")
        definition = Definition(
            settings=settings,
            group=group,
            directory=pool.directory,
            links=links.plan(connection, settings, launch, domains),
            disk_directories=tuple(each.directory for each in disk_pools),
            devices=pci.choose(machine.devices, functions, domains),
            console_log=host.logs_consoles(connection),
            plain_uefi=plain_uefi,
        )
        draft = Domain.read(connection.defineXMLFlags(definition.to_xml(mark), flags))
        addresses.reserve_addresses(connection, draft.saved_xml)
    pool.create_overlay(mark.disk, group.disk or image.size, machine.image, image.format)
    for index, disk in enumerate(machine.disks):
        disk_pools[index].create_disk(mark.extra_disk(index), disk.size)
    seed = seed_image(mark, definition.links, launch.user_data)
    pool.write(pool.create_file(mark.seed), 0, [seed])
    if definition.console_log:
        pool.create_file(mark.console)
    mark = replace(mark, phase=Phase.STARTING)
    return Guest(Domain.read(connection.defineXML(definition.to_xml(mark))), mark)


def _pool_with_space(host: Host, connection: libvirt.virConnect, name: str) -> Pool:
    pool, reserved = host.pool(connection, name), host.settings.reserved.disk
    if (free := pool.free_space(reserved)) < reserved:
        raise NoCapacityError(f"pool {name} has only {format_bytes(free // MiB * MiB)} free")
    return pool


def _pci_functions(connection: libvirt.virConnect) -> list[pci.Function]:
    try:
        return pci.functions(connection)
    except libvirt.libvirtError as error:
        if not is_missing_driver(connection, error):
            raise
        raise MisconfiguredError(f"cannot list PCI devices: {how_to_start('nodedev')}") from error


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
