"""Machines whose disks are copied from one real host to another."""

import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pytest

from cloudprovider.sdk import GiB, MachineState, MiB, RefusedError, ResizeMode, ResizeSpec, Size
from testbed.certs import Authority
from testbed.hypervisor import Bridge
from tests.backends.libvirt.migration.steps import LIB, autostarts, made_in, move, parts_on
from tests.support.libvirt_hosts import (
    GROWS,
    SMALL,
    group,
    host_entry,
    launch,
    listed,
    ref,
    short_directory,
)
from tests.support.tiny_guest import report, reports
from tests.support.waiting import until


def write(host, name, disk, pattern):
    host.virsh(
        "qemu-monitor-command", name, "--hmp", f'qemu-io -d {disk} "write -P {pattern} 1M 64k"'
    )


def holds(file, pattern):
    """Without its image, which is at a path that only its host has."""
    disk = f'json:{{"driver":"qcow2","backing":null,"file":{{"filename":"{file}"}}}}'
    command = ["qemu-io", "-rU", "-c", f"read -P {pattern} 1M 64k", disk]
    return subprocess.run(command, capture_output=True).returncode == 0


def test_a_grown_guest_runs_on_in_another_pool_and_on_another_bridge(a, b, connect, storage):
    fast = storage((b, "fast", f"{LIB}/fast"))
    own = host_entry("b", b.uri, pool="fast", bridge="virt1")
    backend = connect(hosts=[host_entry("a", a.uri), own])
    spec = group(boots=True, resize=GROWS, disk=GiB, disks=[{"size": "1Gi"}])
    made = backend.create(launch(spec))
    first = report(a, made.name)
    backend.resize(made, grown := Size(2, 512 * MiB))
    seen = replace(first, cpus=2, memory=first.memory + 256 * MiB)
    report(a, made.name, lambda now: now == seen)
    until(lambda: listed(backend, made.name).accepted == grown)
    for number, pattern in (0, 7), (2, 9):
        write(a, made.name, f"/machine/peripheral/virtio-disk{number}/virtio-backend", pattern)
    machine = listed(backend, made.name)

    with short_directory() as directory, Bridge(directory, "virt1", "10.93.0.1/24"):
        moved = move(backend, machine, "b")
        assert moved == replace(machine, host="b")
        assert (parts_on(a), autostarts(b)) == (set(), [made.name])
        assert made_in(fast) == {"qcow2", "disk1.qcow2", "seed", "console"}
        assert "virt1" in b.virsh("domiflist", made.name)
        assert backend.check([spec]) == []
        assert backend.spare_memory(moved)

        backend.resize(moved, Size(3, GiB))
        until(lambda: f"cpus=3 memory={first.memory + 768 * MiB}" in backend.console_tail(moved))
        assert {each.boot for each in reports(backend.console_tail(moved))} == {first.boot}

        backend.reboot(moved)
        assert listed(backend, made.name, "b").size == Size(3, GiB)
        assert f"{LIB}/fast/tiny.qcow2" in b.virsh("dumpxml", made.name)
        extra, root = sorted(fast.glob("*.hotnode-*.qcow2"))
        assert (holds(root, 7), holds(extra, 9), holds(extra, 7)) == (True, True, False)
        assert max(file.stat().st_blocks * 512 for file in (root, extra)) < 16 * MiB
        backend.delete(ref(moved))
    assert (b.domains(), made_in(fast)) == ([], set())


@pytest.mark.parametrize(
    "spec",
    [
        group(resize=ResizeSpec(mode=ResizeMode.BALLOON, max_cpu=2, max_memory=512 * MiB)),
        group(resize=GROWS, memory_hotplug="dimm", firmware="uefi"),
    ],
    ids=["balloon", "uefi with dimms"],
)
def test_a_machine_goes_there_and_back_and_leaves_nothing(a, b, backend, spec):
    made, size = backend.create(launch(spec)), Size(1, 384 * MiB)
    resize = backend.balloon if spec.resize.mode is ResizeMode.BALLOON else backend.resize
    resize(made, size)
    whole = parts_on(a)

    there = move(backend, listed(backend, made.name), "b")
    assert (there.size, parts_on(a), parts_on(b)) == (size, set(), whole)
    resize(there, size := Size(1, 512 * MiB))
    back = move(backend, listed(backend, made.name, "b"), "a")
    assert (back.size, parts_on(a), parts_on(b)) == (size, whole, set())
    assert [host.virsh("pool-list", "--name").split() for host in (a, b)] == [["default"]] * 2
    assert (
        f"{LIB}/images/tiny.qcow2".encode() in next(a.pool_directory.glob("w*.qcow2")).read_bytes()
    )
    assert "trace" not in a.virsh("dumpxml", "--inactive", made.name)


def test_autostart_stays_off_and_a_host_without_console_logs_gets_none(a, b, backend, connect):
    made = backend.create(launch())
    a.virsh("autostart", "--disable", made.name)
    moved = move(connect(a.uri, b.uri, consoleLog=False), made, "b")
    assert (moved.size, autostarts(b), made_in(b.pool_directory)) == (SMALL, [], {"qcow2", "seed"})
    assert parts_on(a) == set()


def test_a_disk_that_was_detached_stays_on_the_old_host(a, b, backend):
    made = backend.create(launch(group(disks=[{"size": "1Gi"}])))
    a.virsh(f"destroy {made.name}; detach-disk {made.name} vdc --config; start {made.name}")
    move(backend, made, "b")
    assert made_in(a.pool_directory) == {"disk1.qcow2"}


def test_tls_is_used_if_asked_for(a, b, connect):
    backend = connect(a.uri, b.uri, migration={"tls": True})
    made = backend.create(launch())
    with pytest.raises(RefusedError, match=r"(?i)tls|cert"):
        backend.migrate(made, "b")

    with short_directory() as directory, ExitStack() as stack:
        authority = Authority(directory)
        files = {"ca-cert.pem": authority.cert}
        for role, each in ("server", authority.server("b")), ("client", authority.client("a")):
            files |= {f"{role}-cert.pem": each.cert, f"{role}-key.pem": each.key}
        for name, file in files.items():
            (directory / name).write_bytes(file.read_bytes())
        directory.chmod(0o755)
        for host in a, b:
            stack.enter_context(with_qemu_certificates(host, directory))
        assert move(backend, made, "b").state is MachineState.RUNNING


@contextmanager
def with_qemu_certificates(host, directory):
    conf = host.directory / "etc/qemu.conf"
    plain = conf.read_text()
    conf.write_text(f'{plain}migrate_tls_x509_cert_dir = "{directory}"\n')
    host.restart_libvirtd()
    try:
        yield
    finally:
        conf.write_text(plain)
        host.restart_libvirtd()
