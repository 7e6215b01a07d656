"""Real hosts that restart, hang, are remote, or hand a machine to each other."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest

from cloudprovider.sdk import MachineState, TryAgainError
from testbed.hypervisor import POOL
from tests.support.libvirt_hosts import group, hung, launch, listed, ref
from tests.support.tiny_guest import report
from tests.support.waiting import until


def listed_again(backend, name):
    def attempt():
        with suppress(TryAgainError):
            return listed(backend, name)

    return until(attempt)


@pytest.mark.parametrize("uri", ["uri", "tcp_uri"])
def test_the_backend_reconnects_after_libvirtd_restarts(host, connect, uri):
    backend = connect(getattr(host, uri))
    made = backend.create(launch())
    host.stop_libvirtd()
    try:
        for _ in ("on the old connection", "on a new one"):
            with pytest.raises(TryAgainError, match=r"^a: "):
                backend.list_machines("a")
    finally:
        host.start_libvirtd()
    assert listed(backend, made.name) == made


def test_calls_to_a_hung_host_end_and_it_is_used_again_when_it_wakes(host, connect):
    backend = connect(host.tcp_uri, timeout="4s")
    made = listed(backend, backend.create(launch()).name)
    with hung(host):
        for cause in ("keepalive", "no answer in 4s"):
            with pytest.raises(TryAgainError, match=cause):
                backend.list_machines("a")
    assert listed_again(backend, made.name) == made


@pytest.mark.parametrize("connected", [True, False])
def test_a_hung_host_blocks_no_other(hosts, connect, connected):
    backend = connect(hosts[0].tcp_uri, hosts[1].tcp_uri, timeout="10m")
    if connected:
        backend.list_machines("a")
    with ThreadPoolExecutor() as pool, hung(hosts[0]):
        stuck = pool.submit(backend.create, launch(host="a"))
        until(stuck.running)
        made = backend.create(launch(host="b"))
        backend.delete(ref(made))
        assert not stuck.done()
    assert stuck.result().state is MachineState.RUNNING


def test_the_console_of_a_guest_is_read_over_a_remote_uri(host, connect):
    backend = connect(host.tcp_uri)
    made = backend.create(launch(group(boots=True)))
    boot = report(host, made.name).boot
    host.virsh("destroy", made.name)
    tail = backend.console_tail(made)
    assert f"boot={boot}" in tail
    assert not {"\x1b", "\r"} & set(tail)

    with next(host.pool_directory.glob("*.console")).open("a") as log:
        log.write("a whole line\n" * 10_000)
    assert set(backend.console_tail(made).splitlines()) == {"a whole line"}


def test_without_a_console_log_the_tail_is_empty(host, connect):
    backend = connect(host.uri, consoleLog=False)
    assert backend.console_tail(backend.create(launch())) == ""
    assert not any(host.pool_directory.glob("*.console"))


def test_a_migrated_machine_keeps_its_identity_and_its_old_host_spares_its_volumes(hosts, connect):
    source, target, _ = hosts
    backend = connect(source.uri, target.uri)
    made = backend.create(launch())
    for file in source.pool_directory.glob(f"{made.name}.*"):
        (target.pool_directory / file.name).hardlink_to(file)
    target.virsh("pool-refresh", POOL)
    volumes = source.volumes()
    flags = ("--live", "--persistent", "--unsafe", "--listen-address", "127.0.0.1")
    source.virsh("migrate", *flags, made.name, target.tcp_uri, "tcp://127.0.0.1")

    assert listed(backend, made.name, "b") == replace(made, host="b")
    assert listed(backend, made.name, "a").reason == "migrated to another host"
    for _ in ("with its old definition", "without"):
        backend.delete(ref(made))
        assert (source.domains(), source.volumes()) == ([], volumes)
