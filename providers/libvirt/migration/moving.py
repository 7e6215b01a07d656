"""A migration from its checks to its outcome."""

from dataclasses import replace

import libvirt

from cloudprovider.sdk import BackendError, Machine, MisconfiguredError, RefusedError
from providers.libvirt.domains import Guest
from providers.libvirt.elements import parse_verbatim, render
from providers.libvirt.errors import kind_of, one_line
from providers.libvirt.host import Host
from providers.libvirt.mark import Move
from providers.libvirt.migration import clearing, custody, networks, obstacles
from providers.libvirt.migration.ends import End, both
from providers.libvirt.migration.layout import Layout
from providers.libvirt.migration.transfer import Transfer

# Without its secrets, a definition would arrive without its VNC password.
_LIVE: int = libvirt.VIR_DOMAIN_XML_MIGRATABLE | libvirt.VIR_DOMAIN_XML_SECURE
_SAVED: int = _LIVE | libvirt.VIR_DOMAIN_XML_INACTIVE


def migrate(origin: Host, destination: Host, machine: Machine) -> None:
    if origin is destination:
        # A repeat, by a caller who has seen it arrive.
        with origin.connections.use() as connection:
            origin.guest(connection, machine)
        return
    with both(origin, destination) as (source, target):
        if not (guest := _unless_arrived(source, target, machine)):
            return
        try:
            _move(source, target, guest)
        except (libvirt.libvirtError, BackendError) as error:
            # Only a machine that is back as it was may be reported as refused.
            if _unless_arrived(source, target, machine):
                raise _failure(error, f"{machine.name} cannot move to {target.name}") from error
        else:
            custody.establish(source, target, machine).settle()


def _unless_arrived(source: End, target: End, machine: Machine) -> Guest | None:
    """Finish or undo the last attempt. Returns the machine if it is still on the source."""
    found = custody.establish(source, target, machine)
    guest = found.settle()
    if found.home is target:
        return None
    return clearing.remove_copies(source, target, guest).reread()


def _move(source: End, target: End, guest: Guest) -> None:
    handle = guest.domain.handle
    for reasons in obstacles.of_the_machine(guest), obstacles.of_the_target(source, target, guest):
        if reason := next(reasons, None):
            raise RefusedError(reason)
    live, saved = (parse_verbatim(handle.XMLDesc(flags)) for flags in (_LIVE, _SAVED))
    for domain in live, saved:
        networks.reconnect(source, target, domain)
    with target.host.room.for_arrival(target.connection, guest.domain):
        layout = Layout(source, target, guest)
        layout.relocate(live, saved)
        mark = replace(guest.mark, move=Move(target=target.name, autostart=_autostart(guest)))
        for domain in live, saved:
            layout.mark_on_target(mark).replace_in(domain)
        guest.save(layout.mark_on_source(mark))
        handle.setAutostart(False)
        layout.make_volumes()
        Transfer(
            source=source,
            target=target,
            live_xml=render(live),
            saved_xml=render(saved),
            disks_to_copy=layout.disks_to_copy,
            shares_disks=layout.shares_disks,
        ).run(guest)


def _autostart(guest: Guest) -> bool:
    """A move to another host that was never settled has it switched off already."""
    move = guest.mark.move
    return move.autostart if move else bool(guest.domain.handle.autostart())


def _failure(error: libvirt.libvirtError | BackendError, what: str) -> BackendError:
    kind = kind_of(error) if isinstance(error, libvirt.libvirtError) else type(error)
    # A fault in the target's set-up rules out this move, and no other.
    return (RefusedError if kind is MisconfiguredError else kind)(f"{what}: {one_line(error)}")
