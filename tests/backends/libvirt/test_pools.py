"""Refreshing a pool reads all of its files, and libvirt stops the pool if that fails."""

import libvirt
import pytest

from cloudprovider.sdk import MachineState, MisconfiguredError
from testbed.hypervisor import POOL
from tests.support.libvirt_hosts import contents, group, launch, ref


@pytest.fixture
def refreshes(monkeypatch):
    calls, refresh = [], libvirt.virStoragePool.refresh
    monkeypatch.setattr(
        libvirt.virStoragePool, "refresh", lambda pool: calls.append(pool) or refresh(pool)
    )
    return calls


def test_launches_and_deletes_share_one_refresh(backend, refreshes):
    for _ in range(3):
        backend.delete(ref(backend.create(launch())))
    assert len(refreshes) == 1


def test_files_that_libvirt_has_not_seen_are_still_found(host, backend):
    before = contents(host)
    made = backend.create(launch())
    (host.pool_directory / "copied.qcow2").hardlink_to(host.pool_directory / "tiny.qcow2")
    backend.delete(ref(backend.create(launch(group(image="copied.qcow2")))))

    (log,) = host.pool_directory.glob("*.console")
    log.with_name(f"{log.name}.0").write_text("rotated")
    backend.delete(ref(made))
    assert contents(host) == before | {"copied.qcow2"}


def test_a_pool_that_a_refresh_has_stopped_is_started_again(host, backend, monkeypatch):
    def fail(pool):
        pool.destroy()
        raise libvirt.libvirtError("a file vanished")

    monkeypatch.setattr(libvirt.virStoragePool, "refresh", fail)
    assert backend.create(launch()).state is MachineState.RUNNING


def test_a_pool_that_cannot_be_read_says_why(host, backend):
    away = host.pool_directory.with_name("away")
    host.pool_directory.rename(away)
    try:
        with pytest.raises(MisconfiguredError, match=r"libvirt stopped pool default.*No such file"):
            backend.create(launch())
    finally:
        away.rename(host.pool_directory)
        host.virsh("pool-start", POOL)
