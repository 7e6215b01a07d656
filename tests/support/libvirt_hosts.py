"""Real libvirt hosts, and the values that the core would hand to their backend."""

import re
import shutil
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from xml.sax.saxutils import escape

import libvirt

from cloudprovider.sdk import (
    GroupSpec,
    Launch,
    MachineRef,
    MiB,
    Placement,
    ResizeMode,
    ResizeSpec,
    Size,
)
from providers.libvirt import LibvirtBackend, LibvirtSettings, MachineSettings
from testbed.hypervisor import POOL, PROGRAMS, Bridge, Hypervisor
from tests.support import machine, tiny_guest

CLUSTER = "lab"
BRIDGE = "virt0"
SMALL = Size(1, 256 * MiB)
GROWS = ResizeSpec(mode=ResizeMode.HOTPLUG, max_cpu=4, max_memory=2048 * MiB)
UNRESERVED = {"memory": 0, "memoryPerMachine": 0, "disk": 0}
ROOMY = {"reserved": UNRESERVED, "overcommit": {"cpu": 64, "memory": 8}}
"""So that what fits does not depend on the machine that runs the tests."""

_numbers = count(1)


@contextmanager
def short_directory():
    """pytest's own can be too long to hold a unix socket."""
    directory = Path(tempfile.mkdtemp(prefix="hotnode-"))
    try:
        yield directory
    finally:
        shutil.rmtree(directory)


@contextmanager
def running_bridge():
    machine.require(*PROGRAMS)
    with short_directory() as directory, Bridge(directory, BRIDGE, "10.91.0.1/24") as bridge:
        yield bridge


@contextmanager
def running_host():
    machine.require(*PROGRAMS)
    with (
        short_directory() as directory,
        Hypervisor(directory, tcp_port=machine.free_port()) as host,
    ):
        tiny_guest.install(host)
        yield host


def define(host, xml):
    """Define a domain behind the backend's back."""
    file = host.directory / "domain.xml"
    file.write_text(xml)
    host.virsh("define", str(file))


@contextmanager
def hung(host):
    host.hang()
    try:
        yield
    finally:
        host.resume()


def contents(host):
    """All that a machine could leave behind, found without asking the backend."""
    saved = host.directory.glob("etc/qemu/networks/*.xml")
    hosts = host.directory.glob("lib/dnsmasq/*.hostsfile")
    text = "".join(file.read_text() for file in (*saved, *hosts))
    nvram = (file.name for file in host.directory.glob("lib/qemu/nvram/*"))
    reservations = re.findall(r"(?:host mac='|^)([0-9a-f:]{17})", text, re.MULTILINE)
    other_pool = (file.name for file in host.directory.glob("lib/other/*.hotnode-*"))
    saves = (file.name for file in host.directory.glob("lib/qemu/save/*"))
    return {*host.domains(), *host.volumes(), *other_pool, *nvram, *reservations, *saves}


def clear(host):
    """Remove every domain, and every volume but the tiny guest's."""
    for uuid in host.virsh("list", "--uuid").split():
        host.virsh("destroy", uuid)
    for uuid in host.virsh("list", "--all", "--uuid").split():
        host.virsh("undefine", "--nvram", "--managed-save", "--snapshots-metadata", uuid)
    for name in set(host.volumes()) - set(tiny_guest.SETTINGS.values()):
        (host.pool_directory / name).unlink()
    host.virsh("pool-refresh", POOL)


def host_entry(name, uri, **keys):
    # The hosts share one network namespace, in which their names do not resolve.
    return {"name": name, "uri": uri, "migrationAddress": "127.0.0.1", **keys}


def settings(uris, **changes):
    """The config of a backend whose hosts are named a, b and c."""
    hosts = [host_entry(name, uri) for name, uri in zip("abc", uris, strict=False)]
    way_out = {} if "network" in changes else {"bridge": BRIDGE}
    return {"hosts": hosts, "virtualization": "tcg", **way_out, **ROOMY, **changes}


def backend_for(*uris, cluster=CLUSTER, **changes):
    return LibvirtBackend(cluster, LibvirtSettings.model_validate(settings(uris, **changes)))


def group(size=SMALL, *, disk=None, resize=None, boots=False, **machine_settings):
    """Unless it `boots`, its machines are real QEMU processes that idle in their firmware."""
    base = tiny_guest.SETTINGS if boots else {"image": tiny_guest.SETTINGS["image"]}
    section = MachineSettings.model_validate(base | machine_settings)
    return GroupSpec(name="workers", machine=section, size=size, disk=disk, resize=resize)


def launch(spec=None, *, host="a", name=None, user_data="", addresses=()):
    name = name or f"workers-{next(_numbers)}"
    return Launch(
        name=name,
        provider_id=f"hotnode://{CLUSTER}/{name}",
        group=spec or group(),
        placement=Placement(host),
        record={"group": "workers"},
        user_data=user_data,
        addresses=addresses,
    )


def ref(made):
    return MachineRef(made.name, made.host, made.provider_id)


def listed(backend, name, host="a"):
    return next((m for m in backend.list_machines(host).machines if m.name == name), None)


def libvirt_error(message, origin, number=-1):
    error = libvirt.libvirtError(message)
    error.args = (message,)
    error.err = (libvirt.VIR_ERR_SYSTEM_ERROR, origin, message, 2, None, None, None, number, -1)
    return error


def foreign_domain(name, size=SMALL, kind="qemu"):
    return (
        f"<domain type='{kind}'><name>{name}</name><vcpu>{size.cpu}</vcpu>"
        f"<memory unit='b'>{size.memory}</memory><os><type>hvm</type></os></domain>"
    )


def plain_domain(name, machine="pc", *, sizes=None, extra="", devices="", boots=False):
    """A VM as Terraform or virt-install would define it, with no room to grow."""
    sizes = sizes or "<vcpu>1</vcpu><memory unit='MiB'>256</memory>"
    boot = console = ""
    if boots:
        pool, tiny = "/var/lib/libvirt/images", tiny_guest.SETTINGS
        boot = (
            f"<kernel>{pool}/{tiny['kernel']}</kernel><initrd>{pool}/{tiny['initrd']}</initrd>"
            f"<cmdline>{tiny['cmdline']} unseeded</cmdline>"
        )
        # Where `Hypervisor.console` looks for it.
        console = f"<serial type='pty'><log file='{pool}/{name}.hotnode-0.console'/></serial>"
    return (
        "<domain type='qemu' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>"
        f"<name>{escape(name)}</name>{sizes}{extra}<features><acpi/><apic/></features>"
        f"<os><type arch='x86_64' machine='{machine}'>hvm</type>{boot}</os>"
        f"<devices>{console}{devices}</devices></domain>"
    )
