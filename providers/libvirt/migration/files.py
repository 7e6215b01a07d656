"""The files that a domain's definition names."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

from providers.libvirt.elements import attribute
from providers.libvirt.migration.ends import End
from providers.libvirt.storage.pool import Pool


@dataclass(frozen=True, slots=True)
class File:
    path: PurePosixPath
    node: Element
    """The element that names it."""
    disk: Element | None = None
    """The disk that the guest writes to it through. None for what is only read."""

    def point_at(self, pool: Pool) -> None:
        """Name the file of the same name in that pool instead."""
        if self.node.get("pool"):
            self.node.set("pool", pool.name)
        elif self.node.get("file"):
            self.node.set("file", str(pool.directory / self.path.name))
        else:
            self.node.text = str(pool.directory / self.path.name)


def contents(end: End, domain: Element) -> Iterator[File]:
    """Disks, the images beneath them, and what it boots from."""
    for disk in domain.iterfind("devices/disk"):
        for source in disk.iterfind(".//source"):
            if path := _path(end, source):
                is_written = source is disk.find("source") and disk.find("readonly") is None
                yield File(path, source, disk if is_written else None)
    for node in (*domain.iterfind("os/kernel"), *domain.iterfind("os/initrd")):
        yield File(PurePosixPath(node.text or ""), node)


def logs(domain: Element) -> Iterator[File]:
    for node in domain.iterfind("devices/*/log[@file]"):
        yield File(PurePosixPath(node.attrib["file"]), node)


def devices(domain: Element) -> Iterator[str]:
    """The block devices and directories of its host that it uses as disks."""
    for source in domain.iterfind("devices/disk//source"):
        if device := source.get("dev") or source.get("dir"):
            yield device


def drop_log(domain: Element, log: File) -> None:
    for device in domain.iterfind("devices/*"):
        device[:] = [child for child in device if child is not log.node]


def spell_out_images(known: Element, domain: Element) -> None:
    """Name the images beneath each disk, as another definition of the domain has them.

    libvirt would otherwise take their paths from the disk's header, where they are those of the
    host that made it.
    """
    disks = {_identity(disk): disk for disk in known.iterfind("devices/disk")}
    for disk in domain.iterfind("devices/disk"):
        twin = disks.get(_identity(disk))
        if twin is not None and disk.find("backingStore") is None:
            disk.extend(deepcopy(twin.findall("backingStore[source]")))


def _identity(disk: Element) -> tuple[str, ...]:
    return tuple(attribute(disk, "source", key) for key in ("file", "pool", "volume", "name"))


def _path(end: End, source: Element) -> PurePosixPath | None:
    if pool := source.get("pool"):
        return end.pool(pool).directory / source.attrib["volume"]
    return PurePosixPath(file) if (file := source.get("file")) else None
