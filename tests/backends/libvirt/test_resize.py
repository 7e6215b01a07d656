"""Hot-plug, as real guests see it."""

from dataclasses import replace

import pytest

from cloudprovider.sdk import GiB, MiB, RefusedError, ResizeLimits, Size
from providers.libvirt.making import definition
from providers.libvirt.sizes import ceiling
from tests.support.libvirt_hosts import GROWS, SMALL, contents, group, launch, listed, ref
from tests.support.tiny_guest import report
from tests.support.waiting import until


def shows(host, name, first, cpus, more_memory):
    """Wait for the guest to report this growth over its first report, without a reboot."""
    expected = replace(first, cpus=cpus, memory=first.memory + more_memory)
    report(host, name, lambda now: now == expected)


def test_a_uefi_guest_grows_and_shrinks_by_virtio_mem_and_leaves_no_nvram(host, backend):
    before = contents(host)
    made = backend.create(launch(group(boots=True, resize=GROWS, firmware="uefi", disk=GiB)))
    first = report(host, made.name)
    assert (first.firmware, first.disk) == ("uefi", GiB)
    for size in (Size(2, GiB), Size(2, 384 * MiB), Size(2, SMALL.memory)):
        backend.resize(made, size)
        assert listed(backend, made.name).size == size
        shows(host, made.name, first, size.cpu, size.memory - SMALL.memory)
        host.restart_libvirtd()
        until(lambda size=size: listed(backend, made.name).accepted == size)
    assert listed(backend, made.name).limits == ResizeLimits(
        smallest=Size(2, SMALL.memory), largest=Size(4, 2 * GiB), memory_step=128 * MiB
    )
    assert any(host.directory.glob("lib/qemu/nvram/*"))
    backend.delete(ref(made))
    assert contents(host) == before


def test_a_machine_with_a_ceiling_of_1ti_boots_and_grows(host, backend):
    spec = group(boots=True, resize=replace(GROWS, max_memory=1024 * GiB))
    assert backend.check([spec]) == []
    made = backend.create(launch(spec))
    first = report(host, made.name)
    backend.resize(made, Size(1, 512 * MiB))
    shows(host, made.name, first, 1, 256 * MiB)


def test_memory_that_is_never_taken_comes_with_the_likely_cause(backend):
    made = backend.create(launch(group(resize=GROWS)))
    assert listed(backend, made.name).why_not_accepted == ""
    backend.resize(made, Size(1, GiB))
    assert "machine.machineType: pc-q35-8.0" in listed(backend, made.name).why_not_accepted


def test_the_boot_id_changes_with_each_reset_or_stop_and_not_with_a_pause(host, backend):
    name = backend.create(launch()).name
    seen = [listed(backend, name).boot_id]
    for command in (f"reset {name}", f"destroy {name}; start {name}"):
        host.virsh(command)
        until(lambda: listed(backend, name).boot_id not in seen)
        seen.append(listed(backend, name).boot_id)
    host.virsh(f"suspend {name}; resume {name}; managedsave {name}; start {name}")
    assert listed(backend, name).boot_id == seen[-1]


def test_dimms_are_added_once_and_kept_across_a_restart(host, backend):
    made = backend.create(launch(group(boots=True, resize=GROWS, memoryHotplug="dimm")))
    first = report(host, made.name)
    for memory in (384, 384, 768):
        backend.resize(made, Size(1, memory * MiB))
    shows(host, made.name, first, 1, 512 * MiB)
    with pytest.raises(RefusedError, match="cannot shrink below 1 CPU, 768Mi"):
        backend.resize(made, Size(1, 384 * MiB))

    host.virsh("destroy", made.name)
    host.virsh("start", made.name)
    assert report(host, made.name, lambda now: now.boot != first.boot).memory > 600 * MiB
    assert listed(backend, made.name).size == Size(1, 768 * MiB)


def test_memory_that_the_guest_does_not_take_is_not_reported_as_accepted(backend):
    made = backend.create(launch(group(resize=GROWS)))
    backend.resize(made, Size(1, GiB))
    machine = listed(backend, made.name)
    assert (machine.size, machine.accepted) == (Size(1, GiB), SMALL)


def test_a_size_outside_the_limits_is_refused_and_changes_nothing(host, backend):
    made = backend.create(launch(group(resize=GROWS, removeCpus=True)))
    backend.resize(made, grown := Size(2, 512 * MiB))
    for size, message in [
        (Size(1, GiB), "under TCG"),
        (Size(5, GiB), "cannot grow beyond 4 CPU, 2Gi"),
        (Size(3, 3 * GiB), "cannot grow beyond"),
        (Size(3, 128 * MiB), "cannot shrink below 2 CPU, 256Mi"),
        (Size(3, 600 * MiB), "steps of 128Mi"),
    ]:
        with pytest.raises(RefusedError, match=message):
            backend.resize(made, size)
    host.virsh("destroy", made.name)
    with pytest.raises(RefusedError, match="not running"):
        backend.resize(made, Size(3, GiB))
    assert listed(backend, made.name).size == grown


def test_a_machine_out_of_dimm_slots_says_that_it_cannot_grow(backend, monkeypatch):
    monkeypatch.setattr(definition, "DIMM_SLOTS", 1)
    made = backend.create(launch(group(resize=GROWS, memoryHotplug="dimm")))
    backend.resize(made, Size(1, 512 * MiB))
    assert listed(backend, made.name).limits.largest == Size(4, 512 * MiB)
    with pytest.raises(RefusedError, match="cannot grow beyond"):
        backend.resize(made, Size(1, GiB))


@pytest.mark.parametrize("memory_hotplug", ["virtio-mem", "dimm"])
def test_a_resize_also_saves_what_only_the_running_domain_had(host, backend, memory_hotplug):
    made = backend.create(launch(group(resize=GROWS, memoryHotplug=memory_hotplug)))
    host.virsh("setvcpus", made.name, "2", "--live")
    if memory_hotplug == "dimm":
        file = host.directory / "dimm.xml"
        file.write_text(definition.render(definition.dimm(128 * MiB, 0)))
        host.virsh("attach-device", made.name, str(file), "--live")
    else:
        host.virsh("update-memory-device", made.name, "--live", "--requested-size", "128MiB")
    assert listed(backend, made.name).size == Size(2, 384 * MiB)
    backend.resize(made, Size(2, 512 * MiB))
    assert listed(backend, made.name).size == Size(2, 512 * MiB)
    host.virsh("destroy", made.name)
    assert listed(backend, made.name).size == Size(2, 512 * MiB)


@pytest.mark.parametrize(
    ("resize", "largest"),
    [
        (None, SMALL),
        (replace(GROWS, max_memory=None), Size(4, SMALL.memory)),
        (replace(GROWS, max_cpu=None, max_memory=10**9), Size(1, 896 * MiB)),
    ],
)
def test_the_ceiling_is_what_whole_steps_reach_of_the_groups(backend, resize, largest):
    assert backend.create(launch(group(resize=resize))).limits.largest == largest


def test_large_machines_grow_in_larger_steps():
    spec = group(Size(4, 64 * GiB), resize=replace(GROWS, max_memory=69 * GiB))
    assert ceiling(spec).memory == 68 * GiB
