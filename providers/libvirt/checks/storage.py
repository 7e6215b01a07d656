"""Whether a host's pool can hold machines, and has what they boot from."""

import shlex
import stat
from collections.abc import Iterator, Sequence

import libvirt

from cloudprovider.sdk import Finding, GroupSpec, MisconfiguredError
from providers.libvirt.capabilities import User
from providers.libvirt.host import Host
from providers.libvirt.settings import MachineSettings
from providers.libvirt.storage import images
from providers.libvirt.storage.pool import Pool


def findings(
    host: Host,
    connection: libvirt.virConnect,
    groups: Sequence[GroupSpec[MachineSettings]],
    volumes: dict[str, list[str]],
) -> Iterator[Finding]:
    """Also adds the volumes of each usable pool to `volumes`."""
    main = host.settings.pool
    others = (disk.pool or main for group in groups for disk in group.machine.disks)
    for name in dict.fromkeys([main, *others]):
        yield from _pool(host, connection, name, volumes)
    for group in groups if main in volumes else ():
        try:
            images.base_image(host.pool(connection, main), group)
        except images.ImageError as error:
            yield Finding("error", error.problem, error.fix)


def _pool(
    host: Host, connection: libvirt.virConnect, name: str, volumes: dict[str, list[str]]
) -> Iterator[Finding]:
    start = f"virsh pool-start {name}; virsh pool-autostart {name}"
    if name not in [pool.name() for pool in connection.listAllStoragePools()]:
        directory = "images" if name == host.settings.pool else name
        define = f"virsh pool-define-as {name} dir --target /var/lib/libvirt/{directory}"
        yield Finding("error", f"there is no pool {name}", f"{define}; {start}")
        return
    try:
        host.pool(connection, name).refresh()
        pool = host.pool(connection, name)
    except MisconfiguredError as error:
        yield Finding("error", str(error), f"use a dir, fs or netfs pool, and start it: {start}")
        return
    if not pool.starts_with_host():
        problem = f"pool {name} will not start with its host"
        yield Finding("warning", problem, f"virsh pool-autostart {name}")
    if pool.free_space(0) < host.settings.reserved.disk:
        yield Finding("error", f"pool {name} is full", "free some space, or lower reserved.disk")
    if qemu := host.capabilities.get(connection).qemu_user(host.settings.domain_type):
        yield from _access(pool, qemu)
    volumes[name] = pool.names()


def _access(pool: Pool, qemu: User) -> Iterator[Finding]:
    """libvirt shows neither access lists nor the directories above: only a launch tries those."""
    permissions = {each.tag: each.text or "" for each in pool.xml.iterfind("target/permissions/*")}
    if not permissions.keys() >= {"mode", "owner", "group"}:
        return
    mode, owner = int(permissions["mode"], 8), int(permissions["owner"])
    in_group = qemu.gid == int(permissions["group"])
    if qemu.uid in (0, owner) or mode & (stat.S_IXGRP if in_group else stat.S_IXOTH):
        return
    problem = f"{pool.directory} (mode {mode:o}) is closed to QEMU's user, {qemu.uid}"
    # The group's bit also stands for an access list, and the user may be in other groups.
    fix = f"chmod o+x {shlex.quote(str(pool.directory))}"
    yield Finding("warning" if mode & stat.S_IXGRP else "error", problem, fix)
