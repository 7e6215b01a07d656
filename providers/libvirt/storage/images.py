"""Base images: what is in one, and putting one on a host.

libvirt cannot rename a volume, so an upload goes straight to its final name, with a notice where
its first sector belongs. That sector comes last: until then the volume is no image to anybody.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from xml.etree.ElementTree import fromstring

import libvirt

from cloudprovider.sdk import GroupSpec, MisconfiguredError, RefusedError, format_bytes
from providers.libvirt.elements import attribute
from providers.libvirt.errors import partly_done
from providers.libvirt.settings import MachineSettings
from providers.libvirt.storage.pool import PIECE, Pool

_SECTOR = 512
_UNFINISHED = b"hotnode has not finished uploading sha256:"
_QCOW2_MAGIC = b"QFI\xfb"
# gzip, xz, bzip2, zstd and zip, which libvirt would take for raw disks.
_COMPRESSED = (b"\x1f\x8b", b"\xfd7zXZ", b"BZh", b"\x28\xb5\x2f\xfd", b"PK\x03\x04")
_QCOW2_SIZE = slice(24, 32)


@dataclass(frozen=True, slots=True)
class Image:
    format: str
    size: int


class ImageError(MisconfiguredError):
    """Keeps the problem and its fix apart, for `hotnode check`."""

    def __init__(self, problem: str, fix: str = "") -> None:
        super().__init__(f"{problem}: {fix}" if fix else problem)
        self.problem = problem
        self.fix = fix


def base_image(pool: Pool, group: GroupSpec[MachineSettings]) -> Image:
    """Return the group's image, having made sure of everything that the group boots from."""
    machine = group.machine
    for name in filter(None, (machine.kernel, machine.initrd)):
        _whole_volume(pool, name)
    volume, head = _whole_volume(pool, machine.image)
    xml = fromstring(volume.XMLDesc())
    probed, backing = attribute(xml, "target/format", "type"), xml.findtext("backingStore/path")
    if head.startswith(_COMPRESSED):
        raise ImageError(f"image {machine.image} is compressed", "unpack it, and push that")
    if backing and not pool.find(Path(backing).name):
        problem = f"image {machine.image} is an overlay on {backing}, which is not in the pool"
        raise ImageError(problem, "flatten it with `qemu-img convert -O qcow2`, and push that")
    if head.startswith(_QCOW2_MAGIC):
        image = Image("qcow2", int.from_bytes(head[_QCOW2_SIZE], "big"))
    elif probed in ("raw", "iso"):
        image = Image("raw", pool.length(volume))
    else:
        problem = f"image {machine.image} is in {probed} format"
        raise ImageError(problem, "convert it with `qemu-img convert -O qcow2`")
    # libvirt would make the smaller overlay, and cut the end off the guest's file system.
    if group.disk and group.disk < image.size:
        size = format_bytes(image.size)
        problem = f"image {machine.image} is {size}, larger than the disk of group {group.name}"
        raise ImageError(problem, f"set disk to at least {size}")
    return image


def _whole_volume(pool: Pool, name: str) -> tuple[libvirt.virStorageVol, bytes]:
    fix = "upload it with `hotnode image push`"
    if not (volume := pool.find(name)):
        pool.refresh()
        if not (volume := pool.find(name)):
            raise ImageError(f"pool {pool.name} has no volume {name}", fix)
    head = _head(pool, volume)
    if not head or head.startswith(_UNFINISHED):
        raise ImageError(f"the upload of {name} has not finished", fix)
    return volume, head


def _head(pool: Pool, volume: libvirt.virStorageVol) -> bytes:
    return b"".join(pool.read(volume, 0, _SECTOR))


def push(pool: Pool, name: str, file: Path, sent: Callable[[int], None]) -> bool:
    with file.open("rb") as source:
        digest = hashlib.file_digest(source, "sha256").hexdigest()
        length = source.tell()
        if length < _SECTOR:
            raise RefusedError(f"{file} is too short to be an image")
        notice = _UNFINISHED + digest.encode()
        pool.refresh()
        volume = pool.find(name)
        if volume and (head := _head(pool, volume)) and not head.startswith(notice):
            if pool.length(volume) == length and _digest(pool, volume) == digest:
                return False
            raise RefusedError(_taken(pool, name, head))
        # Readable by all: libvirt hands a shared file to QEMU's user and back for each guest.
        volume = volume or pool.create_file(name, mode="0644")
        with partly_done():
            _upload(pool, volume, notice, source, sent)
    return True


def _upload(
    pool: Pool,
    volume: libvirt.virStorageVol,
    notice: bytes,
    source: BinaryIO,
    sent: Callable[[int], None],
) -> None:
    def body() -> Iterator[bytes]:
        while piece := source.read(PIECE):
            yield piece
            sent(len(piece))

    source.seek(0)
    head = source.read(_SECTOR)
    try:
        pool.write(volume, 0, [notice])
        pool.write(volume, _SECTOR, body())
    except BaseException:
        with suppress(libvirt.libvirtError):
            if _head(pool, volume).startswith(notice):
                volume.delete()
        raise
    pool.write(volume, 0, [head])
    sent(len(head))
    pool.refresh()


class Digests:
    """Those of one host's images. Each costs a download, and a drain asks for every machine."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, int, str | None], str] = {}

    def of(self, pool: Pool, volume: libvirt.virStorageVol) -> str:
        modified = fromstring(volume.XMLDesc()).findtext("target/timestamps/mtime")
        version = volume.path(), pool.length(volume), modified
        if not modified or version not in self._known:
            self._known[version] = _digest(pool, volume)
        return self._known[version]


def _digest(pool: Pool, volume: libvirt.virStorageVol) -> str:
    digest = hashlib.sha256()
    for piece in pool.read(volume, 0, 0):
        digest.update(piece)
    return digest.hexdigest()


def _taken(pool: Pool, name: str, head: bytes) -> str:
    if head.startswith(_UNFINISHED):
        return (
            f"{name} is an unfinished upload of another file: if that has stopped, "
            f"run `virsh vol-delete {name} --pool {pool.name}`"
        )
    return f"{name} exists with other contents, and machines may run on it: pick a new name"
