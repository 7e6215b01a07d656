"""Where a machine's files will be on its next host, and which must be copied there.

A file is shared, or is one of the machine's own volumes and is copied, or is only read and has a
twin there. Anything else keeps the machine where it is.
"""

from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

import libvirt

from cloudprovider.sdk import MiB, NoCapacityError, RefusedError, format_bytes
from providers.libvirt.domains import Guest
from providers.libvirt.elements import attribute
from providers.libvirt.mark import Mark, Trace, volume_stem
from providers.libvirt.migration import files
from providers.libvirt.migration.ends import End
from providers.libvirt.migration.files import File
from providers.libvirt.migration.sharing import Probes
from providers.libvirt.storage.pool import Pool


@dataclass(frozen=True, slots=True)
class _Copy:
    file: File
    origin: Pool
    destination: Pool


class Layout:
    def __init__(self, source: End, target: End, guest: Guest) -> None:
        self._source, self._target, self._guest = source, target, guest
        self._mark = guest.mark
        self._probes = Probes(guest.mark.uuid)
        self._origins = {pool.directory: pool for pool in source.pools()}
        self._offered = target.pools()
        self._places: dict[PurePosixPath, Pool] = {}
        self._copies: list[_Copy] = []
        self.shares_disks = False

    def relocate(self, live: Element, saved: Element) -> None:
        """Change both definitions to suit the target, or raise RefusedError."""
        # A definition for migration leaves them out.
        files.spell_out_images(self._guest.domain.xml, live)
        for domain in live, saved:
            if device := next(files.devices(domain), None):
                raise RefusedError(f"its disk {device} is no file, and cannot be proved shared")
            for file in files.contents(self._source, domain):
                if file.path not in self._places:
                    self._places[file.path] = self._place(file, is_open=domain is live)
                file.point_at(self._places[file.path])
            for log in list(files.logs(domain)):
                self._relocate_log(domain, log)
        if any(path.parent != pool.directory for path, pool in self._places.items()):
            files.spell_out_images(live, saved)
        self._require_space()

    @property
    def disks_to_copy(self) -> list[str]:
        disks = (copy.file.disk for copy in self._copies)
        return [attribute(disk, "target", "dev") for disk in disks if disk is not None]

    def mark_on_source(self, mark: Mark) -> Mark:
        """With the trace that a failure would leave."""
        if mark.adopted:
            return mark
        pools = dict.fromkeys(copy.destination.name for copy in self._copies)
        return replace(mark, traces=(*mark.traces, Trace(self._target.name, tuple(pools))))

    def mark_on_target(self, mark: Mark) -> Mark:
        """With the pools that it has there, and the trace that it will have left behind."""
        if mark.adopted:
            return mark
        left_in = dict.fromkeys(copy.origin.name for copy in self._copies)
        traces = (*mark.traces, Trace(self._source.name, tuple(left_in)))
        pools = {path.name: pool.name for path, pool in self._places.items()}
        main = pools.get(mark.disk) or pools.get(mark.seed) or self._target.host.settings.pool
        extra = (pools.get(mark.extra_disk(n), main) for n in range(len(mark.disk_pools)))
        return replace(mark, pool=main, disk_pools=tuple(extra), traces=traces)

    def make_volumes(self) -> None:
        """QEMU fills the disks, but copies nothing that the guest cannot write to."""
        for copy in self._copies:
            name, disk, pool = copy.file.path.name, copy.file.disk, copy.destination
            if disk is None:
                volume, original = pool.create_file(name), copy.origin.find(name)
                if original:
                    pool.write(volume, 0, list(copy.origin.read(original, 0, 0)))
                continue
            size = self._guest.domain.handle.blockInfo(attribute(disk, "target", "dev"))[0]
            if image := attribute(disk, "backingStore/source", "file"):
                kind = attribute(disk, "backingStore/format", "type")
                pool.create_overlay(name, size, image, kind)
            else:
                pool.create_disk(name, size)

    def _place(self, file: File, *, is_open: bool) -> Pool:
        if not (origin := self._origins.get(file.path.parent)):
            raise RefusedError(
                f"{file.path} is in no pool of {self._source.name}: define one for its directory"
            )
        if shared := self._sharing(origin):
            self.shares_disks |= file.disk is not None
            return shared
        is_ours = is_open and self._is_ours(file)
        if is_ours and (file.disk is not None or file.path.name == self._mark.seed):
            return self._copy(file, origin)
        if file.disk is None:
            return self._twin(file, origin)
        why = "it is adopted" if self._mark.adopted else "hotnode did not make that disk"
        raise RefusedError(
            f"{file.path} is not on storage that the hosts share, and is not copied because {why}"
        )

    def _relocate_log(self, domain: Element, log: File) -> None:
        if not (origin := self._origins.get(log.path.parent)):
            return
        if self._is_ours(log) and not self._target.host.logs_consoles(self._target.connection):
            files.drop_log(domain, log)
        elif pool := self._places.get(log.path) or self._sharing(origin):
            log.point_at(pool)
        elif self._is_ours(log):
            self._places[log.path] = self._copy(log, origin)
            log.point_at(self._places[log.path])

    def _is_ours(self, file: File) -> bool:
        return not self._mark.adopted and volume_stem(file.path.name) == self._mark.stem

    def _counterparts(self, origin: Pool) -> list[Pool]:
        """The target's pools that may be the same directory, or hold the same images."""
        main = self._target.host.settings.pool
        alike = [
            pool
            for pool in self._offered
            if pool.name in (main, origin.name) or pool.directory == origin.directory
        ]
        return sorted(alike, key=lambda pool: pool.name != self._intended(origin))

    def _intended(self, origin: Pool) -> str:
        """Each host names its own pool. One for extra disks has the same name on all of them."""
        is_main = origin.name == (self._mark.pool or self._source.host.settings.pool)
        return self._target.host.settings.pool if is_main else origin.name

    def _destination(self, origin: Pool) -> Pool:
        name = self._intended(origin)
        if not (pool := next((each for each in self._offered if each.name == name), None)):
            raise RefusedError(f"there is no started pool {name} there: define and start it")
        return pool

    def _sharing(self, origin: Pool) -> Pool | None:
        shared = (p for p in self._counterparts(origin) if self._probes.is_shared(origin, p))
        return next(shared, None)

    def _copy(self, file: File, origin: Pool) -> Pool:
        name, pool = file.path.name, self._destination(origin)
        origin.notice([name])
        if _is_taken(pool, name):
            raise RefusedError(
                f"pool {pool.name} there has a volume {name} already: if that is a stale copy, "
                "remove it with `virsh vol-delete`"
            )
        self._copies.append(_Copy(file, origin, pool))
        return pool

    def _twin(self, file: File, origin: Pool) -> Pool:
        name = file.path.name
        if not (ours := _volume(origin, name)):
            raise RefusedError(f"{file.path} is gone from {self._source.name}: put it back")
        for pool in self._counterparts(origin):
            if not (theirs := _volume(pool, name)):
                continue
            if origin.length(ours) == pool.length(theirs) and (
                self._source.host.digests.of(origin, ours)
                == self._target.host.digests.of(pool, theirs)
            ):
                return pool
            raise RefusedError(
                f"{name} in pool {pool.name} there differs from the one that it runs on: "
                "give the hosts the same file"
            )
        intended = self._destination(origin).name
        raise RefusedError(
            f"pool {intended} there has no volume {name}: upload it with `hotnode image push`"
        )

    def _require_space(self) -> None:
        needs: dict[Pool, int] = {}
        for copy in self._copies:
            volume = copy.origin.find(copy.file.path.name)
            size = volume.info()[2] if volume else 0
            needs[copy.destination] = needs.get(copy.destination, 0) + size
        for pool, size in needs.items():
            pool.refresh()
            if (free := pool.free_space(0)) < size + self._target.host.settings.reserved.disk:
                left = format_bytes(free // MiB * MiB)
                raise NoCapacityError(f"pool {pool.name} there has only {left} free")


def _volume(pool: Pool, name: str) -> libvirt.virStorageVol | None:
    if not pool.find(name):
        pool.refresh()
    return pool.find(name)


def _is_taken(pool: Pool, name: str) -> bool:
    """Not `notice`: a crash could leave its empty file here, where the mark has no trace yet."""
    pool.refresh()
    return pool.find(name) is not None
