"""A storage pool, used through libvirt alone so that it works on remote hosts."""

import math
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element, fromstring

import libvirt

from cloudprovider.sdk import KiB, MisconfiguredError, TryAgainError
from providers.libvirt.capabilities import User
from providers.libvirt.elements import element, render
from providers.libvirt.errors import if_denied, ignoring, is_disconnect

PIECE = 256 * KiB - 24
"""The most that every libvirt version takes in one message."""
FILE_POOLS = ("dir", "fs", "netfs")
_FIGURES_LAST = 10 * 60
_ROOT_NEEDS = (
    "libvirtd writes the pool's files as root: on NFS, export it with no_root_squash, or with "
    "anonuid and anongid set to QEMU's user"
)


@dataclass
class Refreshes:
    """What one host's calls share, so that its pools are refreshed safely and seldom."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    """libvirt refuses to refresh a pool while it makes a volume."""
    last: dict[str, float] = field(default_factory=dict)
    since: float = field(default_factory=time.monotonic)


class Pool:
    def __init__(
        self, connection: libvirt.virConnect, name: str, refreshes: Refreshes, owner: User | None
    ) -> None:
        """`owner` gets the new volumes: not every host hands them to QEMU's user by itself."""
        self.name = name
        self._connection = connection
        self._refreshes = refreshes
        self._owner = owner
        self._pool = connection.storagePoolLookupByName(name)
        self.xml = fromstring(self._pool.XMLDesc())
        if (kind := self.xml.get("type")) not in FILE_POOLS:
            raise MisconfiguredError(f"pool {name} is of type {kind}, not of files")
        if not self._pool.isActive():
            raise MisconfiguredError(f"pool {name} is not started")
        self.directory = PurePosixPath(self.xml.findtext("target/path") or "")

    def starts_with_host(self) -> bool:
        return bool(self._pool.autostart())

    def free_space(self, needed: int) -> int:
        """The figure may be some minutes old, unless it is below `needed`."""
        age = time.monotonic() - self._refreshes.last.get(self.name, -math.inf)
        if age > _FIGURES_LAST or self._pool.info()[3] < needed:
            self.refresh()
        return int(self._pool.info()[3])

    def recent_free_space(self) -> int:
        """As `free_space`, but a provider that has just started takes libvirt's last figure."""
        if time.monotonic() - self._refreshes.since > _FIGURES_LAST:
            return self.free_space(0)
        return int(self._pool.info()[3])

    def refresh(self) -> None:
        """Notice files that libvirt did not make. It reads every file, and one can fail it."""
        with self._refreshes.lock:
            try:
                self._pool.refresh()
            except libvirt.libvirtError as error:
                if is_disconnect(error):
                    raise
                # If it is still active, somebody else's job was in the way and nothing was tried.
                if not self._pool.isActive():
                    self._start_again(error)
            self._refreshes.last[self.name] = time.monotonic()

    def _start_again(self, cause: libvirt.libvirtError) -> None:
        try:
            self._pool.create()
        except libvirt.libvirtError as error:
            if is_disconnect(error):
                raise
            raise MisconfiguredError(
                f"libvirt stopped pool {self.name}, which it cannot read: {cause}"
            ) from error

    def names(self) -> list[str]:
        """The volumes that libvirt knows of."""
        return [volume.name() for volume in self._pool.listAllVolumes()]

    def notice(self, names: Iterable[str]) -> None:
        """Refresh only if one of these files is there, unknown to libvirt. They must be ours."""
        for name in set(names).difference(self.names()):
            try:
                # There is no other way to ask: it refuses to make a volume over a file.
                self.create_file(name).delete()
            except libvirt.libvirtError:
                self.refresh()
                return

    def find(self, name: str) -> libvirt.virStorageVol | None:
        with ignoring(libvirt.VIR_ERR_NO_STORAGE_VOL):
            return self._pool.storageVolLookupByName(name)
        return None

    def create_file(self, name: str, mode: str = "0600") -> libvirt.virStorageVol:
        """Make an empty volume, which grows as it is written."""
        return self._create(name, 0, "raw", mode, None)

    def create_overlay(self, name: str, size: int, base: str, base_format: str) -> None:
        """`base` is a volume of this pool, or an absolute path."""
        path = element("path", str(self.directory / base))
        backing = element("backingStore", path, element("format", type=base_format))
        self._create(name, size, "qcow2", "0600", backing)

    def create_disk(self, name: str, size: int) -> None:
        self._create(name, size, "qcow2", "0600", None)

    def delete(self, name: str) -> None:
        if volume := self.find(name):
            with ignoring(libvirt.VIR_ERR_NO_STORAGE_VOL):
                volume.delete()

    def length(self, volume: libvirt.virStorageVol) -> int:
        """The length of the file, whatever disk it may describe."""
        return int(volume.infoFlags(libvirt.VIR_STORAGE_VOL_GET_PHYSICAL)[2])

    def write(self, volume: libvirt.virStorageVol, offset: int, pieces: Iterable[bytes]) -> None:
        with if_denied(_ROOT_NEEDS), self._stream() as stream:
            volume.upload(stream, offset, 0)
            for piece in pieces:
                while piece:
                    sent = stream.send(piece[:PIECE])
                    if sent <= 0:
                        raise TryAgainError(f"the upload of {volume.name()} stopped")
                    piece = piece[sent:]

    def read(self, volume: libvirt.virStorageVol, offset: int, length: int) -> Iterator[bytes]:
        with self._stream() as stream:
            volume.download(stream, offset, length)
            while piece := stream.recv(PIECE):
                yield piece

    @contextmanager
    def _stream(self) -> Iterator[libvirt.virStream]:
        stream = self._connection.newStream()
        try:
            yield stream
        except BaseException:
            with suppress(libvirt.libvirtError):
                stream.abort()
            raise
        stream.finish()

    def _create(
        self, name: str, size: int, kind: str, mode: str, backing: Element | None
    ) -> libvirt.virStorageVol:
        permissions = element("permissions", element("mode", mode))
        if owner := self._owner:
            permissions.extend([element("owner", owner.uid), element("group", owner.gid)])
        # libvirt's default is the version of 2008, which cannot discard.
        version = element("compat", "1.1") if kind == "qcow2" else None
        volume = element(
            "volume",
            element("name", name),
            element("capacity", size),
            element("allocation", 0),
            element("target", element("format", type=kind), permissions, version),
            backing,
        )
        with self._refreshes.lock, if_denied(_ROOT_NEEDS):
            return self._pool.createXML(render(volume))
