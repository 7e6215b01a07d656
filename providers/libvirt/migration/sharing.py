"""Proving that two hosts' pools are one directory, or that they are two.

Names, paths and pool types prove neither. So an empty file with a new name is made through one
host, and then again through the other. Only separate directories allow that. Unlike a listing,
an exclusive create is never answered from an NFS client's cache.
"""

import secrets

import libvirt

from cloudprovider.sdk import TryAgainError
from providers.libvirt.errors import is_disconnect, one_line
from providers.libvirt.storage.pool import Pool


class Probes:
    """For one machine, during one call."""

    def __init__(self, uuid: str) -> None:
        self._prefix = f"hotnode-probe-{uuid[:8]}-"
        self._known: dict[tuple[str, str], bool] = {}

    def is_shared(self, ours: Pool, theirs: Pool) -> bool:
        """`ours` is on the machine's host. Raises unless one or the other is proved."""
        pair = ours.name, theirs.name
        if pair not in self._known:
            self._known[pair] = self._probe(ours, theirs)
        return self._known[pair]

    def sweep(self, pool: Pool) -> None:
        """Remove the probes that a crash has left."""
        for name in pool.names():
            if name.startswith(self._prefix):
                pool.delete(name)

    def _probe(self, ours: Pool, theirs: Pool) -> bool:
        name = self._prefix + secrets.token_hex(8)
        ours.create_file(name)
        try:
            return _is_taken(theirs, name)
        finally:
            ours.delete(name)
            theirs.delete(name)


def _is_taken(pool: Pool, name: str) -> bool:
    try:
        pool.create_file(name)
    except libvirt.libvirtError as error:
        if is_disconnect(error):
            raise
        pool.refresh()
        if not pool.find(name):
            raise TryAgainError(
                f"cannot tell whether the hosts share pool {pool.name}: {one_line(error)}"
            ) from error
        return True
    return False
