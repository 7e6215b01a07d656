"""The one restart that gives an adopted machine room to grow. Nothing here forces a guest off."""

from dataclasses import replace
from xml.etree.ElementTree import Element

import libvirt

from cloudprovider.sdk import Machine, RefusedError, TryAgainError
from providers.libvirt.adoption import headroom
from providers.libvirt.domains import Domain, Guest
from providers.libvirt.elements import parse_verbatim, render
from providers.libvirt.errors import ignoring, is_disconnect, partly_done
from providers.libvirt.host import Host
from providers.libvirt.mark import Mark

# Without its secrets, a definition would come back without its VNC password.
_WHOLE: int = libvirt.VIR_DOMAIN_XML_INACTIVE | libvirt.VIR_DOMAIN_XML_SECURE


def shut_down(host: Host, machine: Machine) -> None:
    with host.connections.use() as connection:
        domain = _adopted(host, connection, machine).domain
        handle = domain.handle
        if handle.state()[0] in (libvirt.VIR_DOMAIN_PAUSED, libvirt.VIR_DOMAIN_PMSUSPENDED):
            raise TryAgainError(f"{machine.name} is paused, and cannot shut down: resume it")
        # The core asks again until its deadline, which helps a guest that was still booting.
        with ignoring(libvirt.VIR_ERR_OPERATION_INVALID):
            handle.shutdown()
        if not domain.stops_within(host.settings.timeout):
            raise TryAgainError(f"{machine.name} has not shut down, and is never forced off")


def boot(host: Host, machine: Machine, group: headroom.Group | None) -> None:
    with host.connections.use() as connection:
        guest = _adopted(host, connection, machine)
        if not guest.domain.active:
            if group:
                guest = _with_headroom(connection, guest, group)
            _start(connection, guest)
        if guest.mark.undo:
            with partly_done():
                guest.save(replace(guest.mark, undo=""))


def _adopted(host: Host, connection: libvirt.virConnect, machine: Machine) -> Guest:
    guest = host.guest(connection, machine)
    if not guest.mark.adopted:
        raise RefusedError(f"{machine.name} was made by hotnode: replace it to raise its ceiling")
    if not guest.domain.handle.isPersistent():
        raise RefusedError(f"{machine.name} is transient, and would vanish: define it first")
    return guest


def _with_headroom(connection: libvirt.virConnect, guest: Guest, group: headroom.Group) -> Guest:
    """The way back is defined with the change, so that a repeat after a crash still has it."""
    handle, name = guest.domain.handle, guest.mark.name
    xml = parse_verbatim(handle.XMLDesc(_WHOLE))
    undo = guest.mark.undo or headroom.undo_for(xml)
    if not headroom.add(xml, group):
        return guest
    if handle.hasManagedSaveImage():
        raise RefusedError(f"{name} is saved, and would wake with its old hardware: start it first")
    mark = replace(guest.mark, undo=undo, remove_cpus=group.machine.remove_cpus)
    try:
        return _define(connection, xml, mark)
    except libvirt.libvirtError as error:
        if is_disconnect(error):
            raise
        raise RefusedError(f"libvirt refuses {name} with room to grow: {error}") from error


def _start(connection: libvirt.virConnect, guest: Guest) -> None:
    handle = guest.domain.handle
    try:
        handle.create()
    except libvirt.libvirtError as error:
        if is_disconnect(error) or not guest.mark.undo:
            raise
        with partly_done():
            if handle.isActive():
                return
            xml = parse_verbatim(handle.XMLDesc(_WHOLE))
            headroom.take_back(xml, guest.mark.undo)
            _define(connection, xml, replace(guest.mark, undo=""))
        raise RefusedError(
            f"{guest.mark.name} did not start with room to grow, and has its old definition "
            f"back: {error}"
        ) from error


def _define(connection: libvirt.virConnect, xml: Element, mark: Mark) -> Guest:
    mark.replace_in(xml)
    return Guest(Domain.read(connection.defineXML(render(xml))), mark)
