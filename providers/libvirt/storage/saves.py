"""The space for saved guests, which libvirt keeps in a directory of its own, outside any pool."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import libvirt

from cloudprovider.sdk import MiB, NoCapacityError, format_bytes
from providers.libvirt.elements import element, render
from providers.libvirt.errors import ignoring, is_disconnect

DIRECTORY = "/var/lib/libvirt/qemu/save"
SAVES_POOL = "hotnode-saves"
"""It comes and goes while machines are saved, and never holds a disk."""


class Saves:
    def __init__(self, estimate: Callable[[libvirt.virConnect], int]) -> None:
        """`estimate` gives the free space on a host where the directory cannot be measured."""
        self._estimate = estimate
        self._lock = threading.RLock()
        self._under_way = 0

    def free_space(self, connection: libvirt.virConnect) -> int:
        with self._lock:
            try:
                free = _measure(connection)
            except libvirt.libvirtError as error:
                if is_disconnect(error):
                    raise
                free = self._estimate(connection)
            return max(free - self._under_way, 0) // MiB * MiB

    @contextmanager
    def claim(self, connection: libvirt.virConnect, size: int, reserved: int) -> Iterator[None]:
        """Keep `size` bytes from other saves, while a file of at most that size is written."""
        with self._lock:
            if (free := self.free_space(connection)) < size + reserved:
                raise NoCapacityError(
                    f"{DIRECTORY} has {format_bytes(free)} free, which is too little for "
                    f"{format_bytes(size)} of memory and reserved.disk"
                )
            self._under_way += size
        try:
            yield
        finally:
            with self._lock:
                self._under_way -= size


def _measure(connection: libvirt.virConnect) -> int:
    """libvirt tells the free space of pools alone, so the directory is one for a moment."""
    pool = None
    with ignoring(libvirt.VIR_ERR_NO_STORAGE_POOL):
        # The host's own, or ours from before a crash.
        pool = connection.storagePoolLookupByTargetPath(DIRECTORY)
        pool.refresh()
    if pool is None:
        target = element("target", element("path", DIRECTORY))
        xml = element("pool", element("name", SAVES_POOL), target, type="dir")
        pool = connection.storagePoolCreateXML(render(xml))
    free = int(pool.info()[3])
    if pool.name() == SAVES_POOL and not pool.isPersistent():
        pool.destroy()  # This leaves the files alone.
    return free
