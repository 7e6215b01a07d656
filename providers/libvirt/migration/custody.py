"""Which of two hosts has a machine, however a migration between them has ended.

libvirt undoes a migration whose client goes away, except at the very end. Once all is sent, the
source stays paused until it is told whether the target has taken over. The target saves the
definition before it lets the guest run, so a target without one has never run it.
"""

import time
from dataclasses import dataclass, replace
from enum import IntEnum

import libvirt

from cloudprovider.sdk import Machine, RefusedError, TryAgainError
from providers.libvirt.domains import POLL, Guest
from providers.libvirt.errors import ignoring, is_disconnect, partly_done
from providers.libvirt.migration.ends import End


class _Claim(IntEnum):
    """Of two copies, the one with the higher claim is the machine."""

    NONE = 0
    SENT = 1
    OFF = 2
    ACTIVE = 3


@dataclass(frozen=True, slots=True)
class Custody:
    home: End
    guest: Guest
    away: End
    stale: Guest | None
    """The domain that `away` still has."""

    def settle(self) -> Guest:
        """Leave the machine with one domain, which runs if the migration had paused it."""
        guest, move = self.guest, self.guest.mark.move
        with partly_done():
            if self.stale:
                _discard(self.stale)
            if not move or move.target not in (self.home.name, self.away.name):
                return guest
            if guest.is_in_transit():
                guest.domain.handle.resume()
            guest.domain.handle.setAutostart(move.autostart)
            return guest.save(replace(guest.mark, move=None))


def establish(one: End, other: End, machine: Machine) -> Custody:
    """Changes nothing. Waits for libvirt to end a migration that has lost its client."""
    deadline = time.monotonic() + one.host.settings.timeout
    while not (claims := _claims(one, other, machine)):
        if time.monotonic() > deadline:
            raise TryAgainError(f"libvirt is busy with a migration or other job of {machine.name}")
        time.sleep(POLL)
    (low, away, stale), (high, home, guest) = sorted(claims, key=lambda each: each[0])
    if not guest or high is _Claim.NONE:
        raise RefusedError(f"{machine.name} is on neither {one.name} nor {other.name}")
    if low is high:
        raise TryAgainError(
            f"both {one.name} and {other.name} have a domain {machine.name}, and either may be "
            "the newer: stop and undefine one of them with virsh"
        )
    return Custody(home, guest, away, stale)


def _claims(one: End, other: End, machine: Machine) -> list[tuple[_Claim, End, Guest | None]]:
    """Empty while either is still changing."""
    with ignoring(libvirt.VIR_ERR_NO_DOMAIN):
        copies = [(end, end.guest(machine)) for end in (one, other)]
        if not any(guest and _is_busy(guest) for _, guest in copies):
            return [(_claim(guest), end, guest) for end, guest in copies]
    return []


def _is_busy(guest: Guest) -> bool:
    handle = guest.domain.handle
    if not handle.isActive():
        return guest.domain.active
    try:
        return bool(handle.jobInfo()[0] != libvirt.VIR_DOMAIN_JOB_NONE)
    except libvirt.libvirtError as error:
        if is_disconnect(error):
            raise
        # A target will not describe its job, and neither will a domain that is just stopping.
        return True


def _claim(guest: Guest | None) -> _Claim:
    if not guest or guest.has_migrated():
        return _Claim.NONE
    if guest.is_in_transit():
        return _Claim.SENT
    return _Claim.ACTIVE if guest.domain.active else _Claim.OFF


def _discard(stale: Guest) -> None:
    """The definition goes first, so that no crash leaves a stopped copy that could be started."""
    handle = stale.domain.handle
    with ignoring(libvirt.VIR_ERR_NO_DOMAIN):
        if handle.isPersistent():
            stale.domain.undefine(keep_nvram=True)
        if stale.domain.active:
            handle.destroy()
