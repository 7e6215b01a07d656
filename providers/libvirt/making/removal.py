"""Removing a machine, and what was made for it."""

import libvirt

from cloudprovider.sdk import (
    MachineRef,
    RefusedError,
)
from providers.libvirt import addresses
from providers.libvirt.domains import Guest, find_guest
from providers.libvirt.errors import ignoring, partly_done
from providers.libvirt.host import Host
from providers.libvirt.mark import Mark, volume_stem
from providers.libvirt.storage.pool import Pool


def delete(host: Host, machine: MachineRef) -> None:
    with host.connections.use() as connection:
        # Without a domain nothing is deleted: it may have migrated, and share this pool.
        if guest := find_guest(connection, host.cluster, machine.name):
            remove(host, connection, guest.identified(machine.provider_id))


def remove(host: Host, connection: libvirt.virConnect, guest: Guest) -> None:
    if guest.mark.adopted:
        raise RefusedError(f"{guest.mark.name} is adopted, and never deleted: release it")
    handle, xml = guest.domain.handle, guest.domain.saved_xml
    pool = host.pool(connection, guest.mark.pool)
    others = [host.pool(connection, name) for name in guest.mark.disk_pools]
    # What a migration leaves behind is only a definition: the volumes may still be in use.
    owns_volumes = not (guest.has_migrated() or guest.is_in_transit())
    with partly_done(), ignoring(libvirt.VIR_ERR_NO_DOMAIN):
        if not handle.isPersistent():
            # Or it would vanish when it stops, and with it the list of its volumes.
            connection.defineXML(handle.XMLDesc())
        handle.setAutostart(False)
        if handle.isActive():
            handle.destroy()
        if owns_volumes:
            _delete_volumes(pool, guest.mark)
            for index, other in enumerate(others):
                other.notice([guest.mark.extra_disk(index)])
                other.delete(guest.mark.extra_disk(index))
        addresses.release_addresses(connection, xml)
        guest.domain.undefine(keep_nvram=False)


def _delete_volumes(pool: Pool, mark: Mark) -> None:
    # virtlogd rotates the log, and another host may have made the others, in a shared pool.
    pool.notice([mark.disk, mark.seed, mark.console, f"{mark.console}.0"])
    for volume in pool.names():
        if volume_stem(volume) == mark.stem and not volume.startswith(f"{mark.stem}.disk"):
            pool.delete(volume)
