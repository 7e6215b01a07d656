"""The two hosts of a migration, each with a connection of its own."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from xml.etree.ElementTree import fromstring

import libvirt

from cloudprovider.sdk import Machine
from providers.libvirt.domains import Guest, find_guest
from providers.libvirt.errors import kind_of, one_line
from providers.libvirt.host import Host
from providers.libvirt.storage.pool import FILE_POOLS, Pool
from providers.libvirt.storage.saves import SAVES_POOL

NVRAM_POOL = "hotnode-nvram"
"""It comes and goes while other machines move, and never holds a disk."""


@dataclass(frozen=True, slots=True)
class End:
    host: Host
    connection: libvirt.virConnect

    @property
    def name(self) -> str:
        return self.host.name

    def guest(self, machine: Machine) -> Guest | None:
        """Its copy of the machine. A namesake is none."""
        guest = find_guest(self.connection, self.host.cluster, machine.name)
        return guest if guest and guest.mark.provider_id == machine.provider_id else None

    def pool(self, name: str) -> Pool:
        return self.host.pool(self.connection, name)

    def pools(self) -> list[Pool]:
        """All that are started and hold files."""
        started = self.connection.listAllStoragePools(libvirt.VIR_CONNECT_LIST_STORAGE_POOLS_ACTIVE)
        return [
            self.pool(each.name())
            for each in started
            if each.name() not in (NVRAM_POOL, SAVES_POOL)
            and fromstring(each.XMLDesc()).get("type") in FILE_POOLS
        ]

    def pool_at(self, directory: PurePosixPath) -> Pool | None:
        return next((pool for pool in self.pools() if pool.directory == directory), None)


@contextmanager
def both(one: Host, other: Host) -> Iterator[tuple[End, End]]:
    """As `Connection.use`, for two hosts."""
    # Closed with no regard to the error, or each connection would put it down to its own host.
    with closing(ExitStack()) as connections:
        first, second = (connections.enter_context(h.connections.use()) for h in (one, other))
        try:
            yield End(one, first), End(other, second)
        except libvirt.libvirtError as error:
            raise kind_of(error)(f"{one.name} or {other.name}: {one_line(error)}") from error
