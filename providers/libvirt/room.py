"""How much of a host is left for machines, and taking some of it."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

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
        """Resizes and arrivals under way, by domain UUID. A stuck QEMU must not hold the lock."""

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
        room, awaited = self.capacity(connection), dict(promised or {})
        for_qemu = Size(0, self.settings.reserved.memory_per_machine)
        for domain in filter(lambda domain: domain.takes_room, domains):
            claim = domain.claim.at_least(awaited.pop(domain.uuid, _NOTHING))
            room -= _ordinary(domain, claim) + for_qemu
        for size in awaited.values():
            room -= size + for_qemu
        return room

    @contextmanager
    def for_launch(self, connection: libvirt.virConnect, size: Size) -> Iterator[list[Domain]]:
        """Yields the domains that were counted. The caller defines the new one before it leaves."""
        with self._lock:
            yield self._require(connection, size)

    def for_resize(
        self, connection: libvirt.virConnect, domain: Domain, size: Size
    ) -> AbstractContextManager[None]:
        return self._promising(connection, domain.uuid, size, more=size - domain.claim)

    def for_arrival(
        self, connection: libvirt.virConnect, domain: Domain
    ) -> AbstractContextManager[None]:
        """For a domain of another host, which is about to migrate here, or for a saved sleeper."""
        size = _ordinary(domain, domain.claim)
        return self._promising(connection, domain.uuid, size, more=size)

    @contextmanager
    def _promising(
        self, connection: libvirt.virConnect, uuid: str, size: Size, more: Size
    ) -> Iterator[None]:
        with self._lock:
            self._require(connection, more)
            self._promised[uuid] = size
        try:
            yield
        finally:
            del self._promised[uuid]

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


def _ordinary(domain: Domain, claim: Size) -> Size:
    """Huge pages are not part of a host's room."""
    return Size(claim.cpu, 0) if domain.on_huge_pages else claim
