"""Real hosts with one directory between them, where a volume is the only one."""

import errno
from contextlib import ExitStack

import libvirt
import pytest

from cloudprovider.sdk import GroupSpec, MachineState, RefusedError, TryAgainError
from providers.libvirt import MachineSettings
from tests.backends.libvirt.migration.steps import LIB, autostarts, files_in, made_in, move
from tests.support.libvirt_hosts import (
    BRIDGE,
    contents,
    define,
    group,
    host_entry,
    launch,
    libvirt_error,
    listed,
    plain_domain,
    ref,
    short_directory,
)

WHOLE = {"qcow2", "seed", "console"}
OLD = GroupSpec(name="old", machine=MachineSettings.model_construct())


def adopt(host, backend, disk):
    nic = f"<interface type='bridge'><source bridge='{BRIDGE}'/></interface>"
    vnc = "<graphics type='vnc' passwd='hunter2'><listen type='none'/></graphics>"
    define(host, plain_domain("pet", devices=disk + nic + vnc))
    host.virsh("start pet; autostart pet")
    backend.adopt(backend.find_adoptee("a", "pet", OLD).machine, {"group": "old"})
    return listed(backend, "pet")


@pytest.mark.parametrize(("pool", "path"), [("nfs", "nfs"), ("filer", "elsewhere")])
def test_nothing_is_copied_or_removed_wherever_it_is_mounted(a, b, connect, storage, pool, path):
    shared = storage((a, "nfs", f"{LIB}/nfs"), (b, pool, f"{LIB}/{path}"))
    backend = connect(hosts=[host_entry("a", a.uri, pool="nfs"), host_entry("b", b.uri, pool=pool)])
    made = backend.create(launch())
    before = {file.name: file.stat().st_ino for file in shared.iterdir()}

    moved = move(backend, made, "b")

    assert {file.name: file.stat().st_ino for file in shared.iterdir()} == before
    assert (a.domains(), autostarts(b), backend.check([group()])) == ([], [made.name], [])
    # A new QEMU has to find the image, whose path in the disk's header is the first host's.
    b.virsh("destroy", made.name)
    backend.reboot(moved)
    back = move(backend, moved, "a")
    assert (back.state, made_in(shared)) == (MachineState.RUNNING, WHOLE)
    backend.delete(ref(back))
    assert made_in(shared) == set()


def test_a_shared_extra_disk_stays_while_the_root_disk_is_copied(a, b, backend, storage):
    shared = storage((a, "nfs", f"{LIB}/nfs"), (b, "nfs", f"{LIB}/nfs"))
    made = backend.create(launch(group(disks=[{"size": "1Gi", "pool": "nfs"}])))
    moved = move(backend, made, "b")
    directories = a.pool_directory, shared, b.pool_directory
    assert [made_in(each) for each in directories] == [set(), {"disk1.qcow2"}, WHOLE]
    backend.delete(ref(moved))
    assert [made_in(each) for each in directories] == [set()] * 3


def test_the_proof_is_made_anew_before_a_volume_goes(a, b, backend):
    made = backend.create(launch())
    backend.migrate(made, "b")
    # Somebody has since given the old host the new one's storage, under the old pool's name.
    a.mount(b.pool_directory, f"{LIB}/images")
    try:
        backend.clear_after_migration(listed(backend, made.name, "b"), "a")
    finally:
        a.unmount(f"{LIB}/images")
    assert made_in(b.pool_directory) == WHOLE


def test_a_probe_that_fails_proves_nothing(a, b, backend, monkeypatch):
    made = backend.create(launch())
    backend.migrate(made, "b")
    moved, create = listed(backend, made.name, "b"), libvirt.virStoragePool.createXML

    def full_on_a(pool, xml):
        if pool.connect().getHostname() == a.virsh("hostname").strip():
            raise libvirt_error("No space left on device", libvirt.VIR_FROM_STORAGE, errno.ENOSPC)
        return create(pool, xml)

    monkeypatch.setattr(libvirt.virStoragePool, "createXML", full_on_a)
    with pytest.raises(TryAgainError, match="cannot tell"):
        backend.clear_after_migration(moved, "a")
    monkeypatch.undo()
    assert made_in(a.pool_directory) == made_in(b.pool_directory) == WHOLE
    backend.clear_after_migration(moved, "a")
    assert made_in(a.pool_directory) == set()


def test_uefi_variables_in_a_shared_directory_stay(a, b, backend):
    nvram = f"{LIB}/qemu/nvram"
    with short_directory() as shared, ExitStack() as stack:
        shared.chmod(0o755)
        for host in a, b:
            host.mount(shared, nvram)
            stack.callback(host.unmount, nvram)
        made = backend.create(launch(group(firmware="uefi")))
        move(backend, made, "b")
        assert files_in(shared) == {f"{made.name}_VARS.fd"}


@pytest.mark.parametrize(
    "source",
    [
        "type='file'><source file='{}/nfs/pet.img'/>",
        "type='volume'><source pool='nfs' volume='pet.img'/>",
    ],
    ids=["by path", "by volume"],
)
def test_an_adopted_machine_moves_with_all_that_its_owner_gave_it(a, b, connect, storage, source):
    shared = storage((a, "nfs", f"{LIB}/nfs"), (b, "filer", f"{LIB}/elsewhere"))
    backend = connect(hosts=[host_entry("a", a.uri), host_entry("b", b.uri, pool="filer")])
    a.virsh("vol-create-as nfs pet.img 1M")
    pet = adopt(a, backend, f"<disk {source.format(LIB)}<target dev='vda' bus='virtio'/></disk>")
    before = files_in(shared)

    moved = move(backend, pet, "b")

    assert (moved.provider_id, moved.record) == (pet.provider_id, pet.record)
    assert (files_in(shared), a.domains(), autostarts(b)) == (before, [], ["pet"])
    assert "hunter2" in b.virsh("dumpxml", "--inactive", "--security-info", "pet")
    with pytest.raises(RefusedError):
        backend.delete(ref(moved))
    backend.release(moved)
    b.virsh("destroy pet; start pet")


def test_an_adopted_machine_stays_if_the_target_only_has_a_file_at_the_same_path(a, b, backend):
    for host in a, b:
        host.virsh("vol-create-as default pet.img 1M")
    disk = f"<disk type='file'><source file='{LIB}/images/pet.img'/><target dev='vda'/></disk>"
    pet, before = adopt(a, backend, disk), (contents(a), contents(b))
    with pytest.raises(RefusedError, match=r"not on storage that the hosts share.*adopted"):
        backend.migrate(pet, "b")
    backend.clear_after_migration(pet, "b")
    assert (listed(backend, "pet"), contents(a), contents(b)) == (pet, *before)
