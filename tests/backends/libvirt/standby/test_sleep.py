"""Real domains that sleep and wake, and what happens to their hosts meanwhile."""

from dataclasses import replace

import pytest

from cloudprovider.sdk import (
    BackendError,
    MachineState,
    MiB,
    NoCapacityError,
    RefusedError,
    ResizeMode,
    ResizeSpec,
    Size,
    SleepMode,
)
from providers.libvirt import LibvirtBackend
from providers.libvirt.storage.saves import DIRECTORY
from tests.backends.libvirt.faults import crash, fail, interrupting
from tests.support.libvirt_hosts import (
    GROWS,
    SMALL,
    UNRESERVED,
    contents,
    group,
    launch,
    listed,
    ref,
)
from tests.support.tiny_guest import report

SAVED, PAUSED = SleepMode.SAVED, SleepMode.PAUSED


def state(host, machine):
    return host.virsh("domstate", "--reason", machine.name).strip()


def autostarts(host):
    return set(host.virsh("list", "--all", "--autostart", "--name").split())


def room(backend):
    return backend.list_machines("a").room


def sleeper(backend, mode, spec=None):
    made = backend.create(launch(spec))
    backend.sleep(made, mode)
    return made


def test_a_guest_goes_on_where_it_was_and_can_grow_again(host, backend):
    made = backend.create(launch(group(boots=True, resize=GROWS)))
    first = report(host, made.name)
    backend.resize(made, Size(1, 384 * MiB))
    report(host, made.name, lambda now: now.memory > first.memory)
    for mode in SleepMode:
        backend.sleep(made, mode)
        backend.wake(made)
    backend.resize(made, Size(2, 512 * MiB))
    grown = report(host, made.name, lambda now: now.cpus == 2 and now.memory > 400 * MiB)
    assert (grown.boot, grown.address) == (first.boot, first.address)
    assert listed(backend, made.name).boot_id == made.boot_id


def test_only_a_saved_sleeper_gives_its_room_back(host, backend, connect):
    empty = room(backend)
    made = backend.create(launch())
    for mode, left in ((PAUSED, empty - SMALL), (SAVED, empty)):
        backend.sleep(made, mode)
        assert room(backend) == room(connect(host.uri, cluster="other")) == left
        backend.wake(made)
    for by_hand in ("suspend", "managedsave"):
        host.virsh(by_hand, made.name)
        with pytest.raises(RefusedError, match="is not running"):
            backend.sleep(made, SAVED)
        assert listed(backend, made.name).takes_room
        assert room(backend) == empty - SMALL


def test_a_sleeper_whose_room_has_gone_stays_asleep(host, connect):
    spare = room(connect(host.uri, overcommit={"cpu": 64})).memory - SMALL.memory
    tight = connect(host.uri, overcommit={"cpu": 64}, reserved=UNRESERVED | {"memory": spare})
    made = sleeper(tight, SAVED)
    other = tight.create(launch())
    with pytest.raises(NoCapacityError, match="no room"):
        tight.wake(made)
    assert (state(host, made), autostarts(host)) == ("shut off (saved)", {other.name})
    tight.delete(ref(other))
    tight.wake(made)
    assert state(host, made) == "running (restored)"


def test_a_save_that_could_fill_its_disk_is_refused(host, backend):
    made = backend.create(launch())
    host.mount_small_disk(DIRECTORY, 200 * MiB)
    try:
        with pytest.raises(NoCapacityError, match="has 200Mi free"):
            backend.sleep(made, SAVED)
        (finding,) = backend.check([replace(group(), standby=SAVED)])
        assert "can be saved" in finding.problem
        assert not backend.check([replace(group(), standby=PAUSED)])
    finally:
        host.unmount(DIRECTORY)
    assert (state(host, made), autostarts(host)) == ("running (booted)", {made.name})
    assert host.virsh("pool-list", "--all", "--name").split() == ["default"]


def test_a_hosts_reboot_wakes_no_sleeper(host, backend, connect):
    saved, paused, woken = (sleeper(backend, mode) for mode in (SAVED, PAUSED, SAVED))
    backend.wake(woken)
    assert not backend.check([])
    host.stop()
    host.start()
    backend = connect(host.uri)
    assert host.virsh("list", "--name").split() == [woken.name]
    assert [listed(backend, each.name).takes_room for each in (saved, paused)] == [False, True]

    host.virsh("autostart", saved.name)
    assert [each.fix for each in backend.check([])] == [f"virsh autostart --disable {saved.name}"]
    for each in saved, paused:
        backend.wake(each)
    assert (state(host, saved), state(host, paused)) == ("running (restored)", "running (booted)")
    assert autostarts(host) == {saved.name, paused.name, woken.name}


def test_a_paused_sleeper_that_libvirt_guests_has_kept_is_woken_or_deleted(host, backend):
    before, made = contents(host), backend.create(launch())
    for steps in (["managedsave"], ["managedsave", "start"]):
        backend.sleep(made, PAUSED)
        for step in steps:
            host.virsh(step, made.name)
        backend.wake(made)
        assert listed(backend, made.name).state is MachineState.RUNNING
    backend.sleep(made, PAUSED)
    host.virsh(f"managedsave {made.name}; start {made.name}")
    backend.delete(ref(made))
    assert contents(host) == before


def test_a_sleeper_whose_file_cannot_be_loaded_boots(host, backend):
    made = sleeper(backend, SAVED)
    (file,) = host.directory.glob("lib/qemu/save/*")
    file.write_bytes(file.read_bytes().replace(b"QEVM", b"????"))
    backend.wake(made)
    assert state(host, made) == "running (booted)"
    assert not file.exists()


def test_a_ballooned_sleeper_keeps_its_size_and_a_record_from_its_sleep(host, backend):
    balloon = ResizeSpec(mode=ResizeMode.BALLOON, max_cpu=2, max_memory=512 * MiB)
    made = sleeper(backend, SAVED, group(resize=balloon))
    backend.save_record(made, {"group": "written-asleep"})
    backend.wake(made)
    running = host.virsh("dumpxml", made.name)
    assert "written-asleep" in running
    assert "asleep=" not in running
    assert listed(backend, made.name).size == SMALL
    backend.balloon(made, Size(2, 384 * MiB))
    assert listed(backend, made.name).size == Size(2, 384 * MiB)


def test_a_save_that_fails_leaves_an_ordinary_machine(host, backend):
    made = backend.create(launch())
    with interrupting(3, fail) as tried, pytest.raises(BackendError):
        backend.sleep(made, SAVED)
    assert tried[2] == "managedSave"
    assert autostarts(host) == {made.name}
    host.virsh("destroy", made.name)
    assert listed(backend, made.name).takes_room


def test_either_call_is_finished_after_a_crash_at_any_step(host, backend):
    made = backend.create(launch())
    for step in (1, 2, 3):
        with interrupting(step, crash):
            backend.sleep(made, SAVED)
        backend.sleep(made, SAVED)
        assert (state(host, made), autostarts(host)) == ("shut off (saved)", set())
        with interrupting(step, crash):
            backend.wake(made)
        backend.wake(made)
        assert (state(host, made), autostarts(host)) == ("running (restored)", {made.name})


def test_what_libvirt_cannot_save_is_refused_with_the_config(tmp_path):
    shared = tmp_path / "extra.xml"
    shared.write_text("<domain><devices><shmem name='ring'/></devices></domain>")
    for spec in group(devices=[{"pci": "10de:2236"}]), group(domainXml=shared):
        LibvirtBackend.validate_group(replace(spec, standby=PAUSED))
        with pytest.raises(ValueError, match=r"cannot save .* standby.mode: paused"):
            LibvirtBackend.validate_group(replace(spec, standby=SAVED))
