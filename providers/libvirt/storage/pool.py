"""A storage pool, used through libvirt alone so that it works on remote hosts."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element, fromstring

import libvirt

from cloudprovider.sdk import KiB, MisconfiguredError, TryAgainError
from providers.libvirt.elements import element, render
from providers.libvirt.errors import ignoring, is_disconnect

PIECE = 256 * KiB - 24
"""The most that every libvirt version takes in one message."""
_FILE_POOLS = ("dir", "fs", "netfs")


class Pool:
    def __init__(self, connection: libvirt.virConnect, name: str, lock: threading.Lock) -> None:
        """`lock` is the host's: libvirt refuses to refresh a pool while it makes a volume."""
        self.name = name
        self._connection = connection
        self._lock = lock
        self._pool = connection.storagePoolLookupByName(name)
        xml = fromstring(self._pool.XMLDesc())
        if xml.get("type") not in _FILE_POOLS:
            raise MisconfiguredError(f"pool {name} is of type {xml.get('type')}, not of files")
        if not self._pool.isActive():
            raise MisconfiguredError(f"pool {name} is not started")
        self.directory = PurePosixPath(xml.findtext("target/path") or "")

    def starts_with_host(self) -> bool:
        return bool(self._pool.autostart())

    def free_space(self) -> int:
        self.refresh()
        return int(self._pool.info()[3])

    def refresh(self) -> None:
        """Notice files that libvirt did not make, unless somebody else's job is in the way."""
        try:
            with self._lock:
                self._pool.refresh()
        except libvirt.libvirtError as error:
            if is_disconnect(error) or "asynchronous jobs" not in str(error):
                raise

    def names(self) -> list[str]:
        self.refresh()
        return [volume.name() for volume in self._pool.listAllVolumes()]

    def find(self, name: str) -> libvirt.virStorageVol | None:
        with ignoring(libvirt.VIR_ERR_NO_STORAGE_VOL):
            return self._pool.storageVolLookupByName(name)
        return None

    def create_file(self, name: str, mode: str = "0600") -> libvirt.virStorageVol:
        """Make an empty volume, which grows as it is written."""
        return self._create(name, 0, "raw", mode, None)

    def create_overlay(self, name: str, size: int, base: str, base_format: str) -> None:
        path = element("path", str(self.directory / base))
        backing = element("backingStore", path, element("format", type=base_format))
        self._create(name, size, "qcow2", "0600", backing)

    def delete(self, name: str) -> None:
        if volume := self.find(name):
            with ignoring(libvirt.VIR_ERR_NO_STORAGE_VOL):
                volume.delete()

    def length(self, volume: libvirt.virStorageVol) -> int:
        """The length of the file, whatever disk it may describe."""
        return int(volume.infoFlags(libvirt.VIR_STORAGE_VOL_GET_PHYSICAL)[2])

    def write(self, volume: libvirt.virStorageVol, offset: int, pieces: Iterable[bytes]) -> None:
        with self._stream() as stream:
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
        with self._lock:
            return self._pool.createXML(render(volume))
