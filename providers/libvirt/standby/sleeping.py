"""Saving or pausing a machine, so that it stays so when its host restarts."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import libvirt

from cloudprovider.sdk import Machine, MachineState, RefusedError, SleepMode
from providers.libvirt.domains import Guest
from providers.libvirt.errors import is_disconnect, partly_done
from providers.libvirt.hardware import Hardware
from providers.libvirt.host import Host
from providers.libvirt.standby.waking import mark_awake


def sleep(host: Host, machine: Machine, mode: SleepMode) -> None:
    with host.connections.use() as connection:
        guest = host.guest(connection, machine)
        now = guest.to_machine(host.name)
        if guest.mark.asleep and now.state is MachineState.STOPPED:
            return
        _refuse_unless_able(guest, now)
        with _space_for(host, connection, guest, mode):
            _fall_asleep(guest, mode)


def _refuse_unless_able(guest: Guest, now: Machine) -> None:
    if guest.mark.adopted:
        raise RefusedError(f"{now.name} is adopted, and only its owner may stop it")
    if now.state is not MachineState.RUNNING:
        raise RefusedError(f"{now.name} is not running: it is {now.reason or now.state}")
    if guest.mark.move:
        raise RefusedError(f"{now.name} is being migrated")
    if not guest.domain.handle.isPersistent():
        raise RefusedError(f"{now.name} is transient, and would vanish: define it first")


def _space_for(
    host: Host, connection: libvirt.virConnect, guest: Guest, mode: SleepMode
) -> AbstractContextManager[None]:
    if mode is SleepMode.PAUSED:
        return nullcontext()
    hardware = Hardware.read(guest.domain.xml)
    # Only pages in use are written, but nothing tells how many the guest has touched.
    most = hardware.size.at_least(hardware.accepted or hardware.size).memory
    return host.saves.claim(connection, most, host.settings.reserved.disk)


def _fall_asleep(guest: Guest, mode: SleepMode) -> None:
    handle = guest.domain.handle
    with partly_done():
        guest = guest.save(replace(guest.mark, asleep=mode))
        handle.setAutostart(False)
    try:
        if mode is SleepMode.SAVED:
            handle.managedSave()
        else:
            handle.suspend()
    except libvirt.libvirtError as error:
        # After a save that fails, libvirt removes the file and lets the guest run on.
        if not is_disconnect(error) and handle.state()[0] == libvirt.VIR_DOMAIN_RUNNING:
            mark_awake(guest)
        raise
