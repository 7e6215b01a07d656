"""Making a sleeper a machine like any other again, from whatever state it is in by now."""

import time
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import libvirt

from cloudprovider.sdk import Machine, RefusedError, TryAgainError
from providers.libvirt.connections.connection import in_background
from providers.libvirt.domains import Guest
from providers.libvirt.errors import is_disconnect, kind_of, partly_done
from providers.libvirt.host import Host
from providers.libvirt.reboot import refuse_unless_startable

_SECONDS_FOR_THE_HOOK = 1
_SECONDS_LEFT_TO_NTP = 2


def wake(host: Host, machine: Machine) -> None:
    with host.connections.use() as connection:
        guest = host.guest(connection, machine)
        if guest.mark.adopted:
            raise RefusedError(f"{machine.name} is adopted, and never sleeps")
        refuse_unless_startable(host, guest)
        domain, handle = guest.domain, guest.domain.handle
        with nullcontext() if domain.takes_room else host.room.for_arrival(connection, domain):
            if not domain.active:
                _start(handle)
        with partly_done():
            # Also after a start: libvirt-guests saves a paused guest, and it is restored paused.
            if handle.state()[0] == libvirt.VIR_DOMAIN_PAUSED:
                handle.resume()
        mark_awake(guest)
    # A guest agent may be slow to answer, or never do so.
    in_background(partial(_set_clock, host, domain.uuid))


def mark_awake(guest: Guest) -> None:
    """This also brings the running definition's mark up to date, which is as old as the save."""
    with partly_done():
        guest.domain.handle.setAutostart(True)
        guest.save(replace(guest.mark, asleep=None))


def _start(handle: libvirt.virDomain) -> None:
    try:
        handle.create()
    except libvirt.libvirtError as error:
        is_unexplained = kind_of(error) is TryAgainError and not is_disconnect(error)
        if not (is_unexplained and handle.hasManagedSaveImage()):
            raise
        # QEMU cannot load the file, as after a change of its host's CPU. No workload is lost.
        handle.createWithFlags(libvirt.VIR_DOMAIN_START_FORCE_BOOT)


def _set_clock(host: Host, uuid: str) -> None:
    """The wake hook goes first: the agent runs hwclock, which takes a CPU from pods for 1 s."""
    time.sleep(_SECONDS_FOR_THE_HOOK)
    with host.connections.use() as connection:
        handle = connection.lookupByUUIDString(uuid)
        if abs(handle.getTime()["seconds"] - int(time.time())) > _SECONDS_LEFT_TO_NTP:
            seconds, nanoseconds = divmod(time.time_ns(), 10**9)
            handle.setTime({"seconds": seconds, "nseconds": nanoseconds})
