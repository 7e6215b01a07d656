"""How much of a host is left for machines, and taking some of it."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import libvirt

from cloudprovider.sdk import MiB, NoCapacityError, Size
from providers.libvirt.capabilities import CapabilitiesCache
from providers.libvirt.domains import Domain, all_domains
from providers.libvirt.settings import LibvirtSettings

_NOTHING = Size(0, 0)


class Room:
    def __init__(self, settings: LibvirtSettings, capabilities: CapabilitiesCache) -> None:
        self.settings = settings
        self._capabilities = capabilities
        self._lock = threading.Lock()
        """Held from counting the room until a definition claims it."""
        self._promised: dict[str, Size] = {}
        """Resizes under way, by domain UUID. A stuck QEMU must not hold the lock."""

    def hardware(self, connection: libvirt.virConnect) -> Size:
        """Threads and ordinary memory: our guests cannot use huge pages."""
        _, mebibytes, threads, *_ = connection.getInfo()
        return Size(threads, mebibytes * MiB - self._capabilities.get(connection).huge_pages)

    def capacity(self, connection: libvirt.virConnect) -> Size:
        reserved, overcommit = self.settings.reserved, self.settings.overcommit
        usable = self.hardware(connection) - Size(reserved.cpu, reserved.memory)
        return Size(
            int(usable.cpu * overcommit.cpu),
            int(usable.memory / MiB * overcommit.memory) * MiB,
        )

    def left(
        self,
        connection: libvirt.virConnect,
        domains: list[Domain],
        promised: Mapping[str, Size] | None = None,
    ) -> Size:
        room = self.capacity(connection)
        for domain in filter(lambda domain: domain.takes_room, domains):
            claim = domain.claim.at_least((promised or {}).get(domain.uuid, _NOTHING))
            memory = 0 if domain.on_huge_pages else claim.memory
            room -= Size(claim.cpu, memory + self.settings.reserved.memory_per_machine)
        return room

    @contextmanager
    def for_launch(self, connection: libvirt.virConnect, size: Size) -> Iterator[list[Domain]]:
        """Yields the domains that were counted. The caller defines the new one before it leaves."""
        with self._lock:
            yield self._require(connection, size)

    @contextmanager
    def for_resize(
        self, connection: libvirt.virConnect, domain: Domain, size: Size
    ) -> Iterator[None]:
        with self._lock:
            self._require(connection, size - domain.claim)
            self._promised[domain.uuid] = size
        try:
            yield
        finally:
            del self._promised[domain.uuid]

    def _require(self, connection: libvirt.virConnect, more: Size) -> list[Domain]:
        # Before the domains, so that a resize that ends in between is seen in one or the other.
        promised = self._promised.copy()
        domains = all_domains(connection)
        # A host that is over its limit in one resource can still give the other, or take some back.
        needed = more.at_least(_NOTHING)
        left = self.left(connection, domains, promised).at_least(_NOTHING)
        if not needed.fits_in(left):
            raise NoCapacityError(f"no room for {needed}: {left} left")
        return domains
