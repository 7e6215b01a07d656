"""The one long call in which QEMU sends a guest's memory and disks to the target."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import libvirt

from cloudprovider.sdk import BackendError, MiB, NoCapacityError, RefusedError, TryAgainError
from providers.libvirt.connections.connection import in_background
from providers.libvirt.domains import POLL, Guest
from providers.libvirt.errors import is_disconnect, kind_of, one_line
from providers.libvirt.host import Host
from providers.libvirt.migration.ends import End

_ALWAYS: int = (
    libvirt.VIR_MIGRATE_LIVE
    | libvirt.VIR_MIGRATE_PERSIST_DEST
    | libvirt.VIR_MIGRATE_UNDEFINE_SOURCE
    | libvirt.VIR_MIGRATE_AUTO_CONVERGE
    | libvirt.VIR_MIGRATE_ABORT_ON_ERROR
)
_REACH = "set the target's migrationAddress, and open its ports 49152-49215 to the other hosts"


@dataclass(frozen=True, slots=True, kw_only=True)
class Transfer:
    source: End
    target: End
    live_xml: str
    saved_xml: str
    disks_to_copy: list[str]
    shares_disks: bool

    def run(self, guest: Guest) -> None:
        host, over, late = self.source.host, threading.Event(), threading.Event()
        in_background(partial(_abort_when_late, host, guest.domain.uuid, over, late))
        try:
            guest.domain.handle.migrate3(self.target.connection, self._parameters(), self._flags())
        except libvirt.libvirtError as error:
            raise self._explain(error, late=late.is_set()) from error
        finally:
            over.set()

    def _flags(self) -> int:
        flags = _ALWAYS
        if self.disks_to_copy:
            flags |= libvirt.VIR_MIGRATE_NON_SHARED_INC
        if self.shares_disks:
            # libvirt goes by a list of file systems that it knows to be shared. We have proof.
            flags |= libvirt.VIR_MIGRATE_UNSAFE
        if self.source.host.settings.migration.tls:
            flags |= libvirt.VIR_MIGRATE_TLS
        return flags

    def _parameters(self) -> dict[str, object]:
        parameters: dict[str, object] = {
            libvirt.VIR_MIGRATE_PARAM_DEST_XML: self.live_xml,
            libvirt.VIR_MIGRATE_PARAM_PERSIST_XML: self.saved_xml,
        }
        if self.disks_to_copy:
            parameters[libvirt.VIR_MIGRATE_PARAM_MIGRATE_DISKS] = self.disks_to_copy
        if address := self.target.host.migration_address:
            uri = f"tcp://[{address}]" if ":" in address else f"tcp://{address}"
            parameters[libvirt.VIR_MIGRATE_PARAM_URI] = uri
        if bandwidth := self.source.host.settings.migration.bandwidth:
            parameters[libvirt.VIR_MIGRATE_PARAM_BANDWIDTH] = bandwidth // MiB
        return parameters

    def _explain(self, error: libvirt.libvirtError, *, late: bool) -> BackendError:
        text = one_line(error)
        if not (self.source.connection.isAlive() and self.target.connection.isAlive()):
            return TryAgainError(f"a host went away: {text}")
        if late:
            seconds = self.source.host.settings.migration.timeout
            return RefusedError(f"it was not over in {seconds:g}s: raise migration.timeout")
        if kind_of(error) is NoCapacityError:
            return NoCapacityError(text)
        # Both of our connections are alive, so this is about the one between the hosts.
        is_unreachable = is_disconnect(error) or "Failed to connect" in text
        is_unknown = "address resolution failed" in text
        return RefusedError(f"{text}; {_REACH}" if is_unreachable or is_unknown else text)


def _abort_when_late(host: Host, uuid: str, over: threading.Event, late: threading.Event) -> None:
    """A guest that writes faster than the network carries would otherwise migrate for ever."""
    pause = host.settings.migration.timeout
    while not over.wait(pause):
        late.set()
        pause = 4 * POLL
        # Repeated, because only some stages of a migration can be aborted.
        with suppress(BackendError), host.connections.use() as connection:
            connection.lookupByUUIDString(uuid).abortJob()
