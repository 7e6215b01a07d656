"""Restarting a machine, whatever state its guest is in.

It is stopped and started, because a reset would not help where QEMU itself has hung. Every resize
is in the saved definition too, so it comes back at its size.
"""

from functools import partial

import libvirt

from cloudprovider.sdk import Machine, RefusedError
from providers.libvirt.connections.connection import in_background
from providers.libvirt.domains import Guest
from providers.libvirt.errors import ignoring, partly_done
from providers.libvirt.host import Host
from providers.libvirt.mark import Phase


def reboot(host: Host, machine: Machine) -> None:
    with host.connections.use() as connection:
        guest = host.guest(connection, machine)
        refuse_unless_startable(host, guest)
        handle = guest.domain.handle
        with partly_done():
            if handle.state()[0] == libvirt.VIR_DOMAIN_RUNNING:
                # A QEMU that has hung holds this call until it is destroyed.
                in_background(partial(_press_power_button, host, handle.ID()))
                guest.domain.stops_within(host.settings.timeout)
            with ignoring(libvirt.VIR_ERR_OPERATION_INVALID):
                handle.destroy()
            # Without the flag, a saved guest would wake up as it was.
            handle.createWithFlags(libvirt.VIR_DOMAIN_START_FORCE_BOOT)


def refuse_unless_startable(host: Host, guest: Guest) -> None:
    name, move = guest.mark.name, guest.mark.move
    if guest.mark.phase is Phase.DRAFT:
        raise RefusedError(f"{name} is not fully made")
    may_have_left = move and move.target != host.name and not guest.domain.active
    if may_have_left or guest.has_migrated() or guest.is_in_transit():
        raise RefusedError(f"{name} was being migrated, and may be running on another host")
    if not guest.domain.handle.isPersistent():
        raise RefusedError(f"{name} is transient, and would vanish: define it first")


def _press_power_button(host: Host, domain_id: int) -> None:
    """A guest that still works gets to write out what it has cached."""
    with host.connections.use() as connection:
        # The next boot has another ID, so a connection that opens late cannot shut that down.
        handle = connection.lookupByID(domain_id)
        handle.shutdownFlags(libvirt.VIR_DOMAIN_SHUTDOWN_ACPI_POWER_BTN)
