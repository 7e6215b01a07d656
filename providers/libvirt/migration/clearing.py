"""Removing a machine's copies from a host that it is not on.

A volume goes only if the mark has a trace of it, the machine has one of that name, and a probe
has just proved the two directories to be separate.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePosixPath

import libvirt

from cloudprovider.sdk import Machine, RefusedError
from providers.libvirt.domains import Guest
from providers.libvirt.elements import element, render
from providers.libvirt.errors import ignoring, partly_done
from providers.libvirt.host import Host
from providers.libvirt.mark import Mark, volume_stem
from providers.libvirt.migration import custody, files
from providers.libvirt.migration.ends import NVRAM_POOL, End, both
from providers.libvirt.migration.sharing import Probes
from providers.libvirt.storage.pool import Pool


def clear_after_migration(its_host: Host, other: Host, machine: Machine) -> None:
    refusal = RefusedError(f"{machine.name} is on {other.name}, so nothing of it is removed there")
    if its_host is other:
        raise refusal
    with both(its_host, other) as (home, away):
        found = custody.establish(home, away, machine)
        if found.home is away:
            raise refusal
        remove_copies(home, away, found.settle())


def remove_copies(home: End, away: End, guest: Guest) -> Guest:
    """The machine must be settled on `home`."""
    mark, probes = guest.mark, Probes(guest.mark.uuid)
    with partly_done():
        for pool in (*home.pools(), *away.pools()):
            probes.sweep(pool)
        if not (traces := [each for each in mark.traces if each.host == away.name]):
            return guest
        for name in {name for trace in traces for name in trace.pools}:
            _remove_volumes(home, guest, away.pool(name), probes)
        _remove_nvram(home, away, guest, probes)
        others = tuple(each for each in mark.traces if each not in traces)
        return guest.save(replace(mark, traces=others))


def _remove_volumes(home: End, guest: Guest, pool: Pool, probes: Probes) -> None:
    mark, xml = guest.mark, guest.domain.xml
    in_use = {file.path for file in files.contents(home, xml)}
    pool.notice([mark.console, f"{mark.console}.0"])
    for name in pool.names():
        if volume_stem(name) != mark.stem:
            continue
        originals = [home.pool_at(path.parent) for path in in_use if path.name == name]
        if _is_log(mark, name):
            originals = [home.pool(mark.pool)]
        if originals and all(each and not probes.is_shared(each, pool) for each in originals):
            pool.delete(name)


def _is_log(mark: Mark, name: str) -> bool:
    """virtlogd adds a number to those that it has rotated."""
    return name.startswith(mark.console)


def _remove_nvram(home: End, away: End, guest: Guest, probes: Probes) -> None:
    """QEMU sends the UEFI variables along, and libvirt leaves their file on both hosts."""
    if not (nvram := (guest.domain.xml.findtext("os/nvram") or "").strip()):
        return
    path = PurePosixPath(nvram)
    with _as_pool(away, path.parent) as theirs, _as_pool(home, path.parent) as ours:
        for pool in ours, theirs:
            pool.refresh()
            probes.sweep(pool)
        if theirs.find(path.name) and not probes.is_shared(ours, theirs):
            theirs.delete(path.name)


@contextmanager
def _as_pool(end: End, directory: PurePosixPath) -> Iterator[Pool]:
    """libvirt reaches files only through a pool. Ending a transient one removes none of them."""
    if not (pool := end.pool_at(directory)):
        target = element("target", element("path", str(directory)))
        xml = element("pool", element("name", NVRAM_POOL), target, type="dir")
        # A crash may have left it.
        _end_nvram_pool(end)
        pool = end.pool(end.connection.storagePoolCreateXML(render(xml)).name())
    try:
        yield pool
    finally:
        _end_nvram_pool(end)


def _end_nvram_pool(end: End) -> None:
    with ignoring(libvirt.VIR_ERR_NO_STORAGE_POOL):
        end.connection.storagePoolLookupByName(NVRAM_POOL).destroy()
