from dataclasses import replace

import libvirt
import pytest

from cloudprovider.sdk import MiB, RefusedError, Size, TryAgainError
from tests.support.libvirt_hosts import GROWS, group, launch, listed
from tests.support.tiny_guest import report
from tests.support.waiting import until


def with_cells(count, size, **settings):
    return replace(group(size, resize=GROWS, **settings), numa_cells=count)


def test_a_guest_with_nine_cells_sees_growth_spread_over_them(host, backend):
    made = backend.create(launch(with_cells(9, Size(1, 576 * MiB), boots=True)))
    assert made.cells == (Size(1, 64 * MiB), *[Size(0, 64 * MiB)] * 8)
    assert made.limits.memory_step == 9 * 128 * MiB
    first = report(host, made.name)

    backend.resize(made, Size(2, 9 * 192 * MiB))
    growth = [Size(0, 128 * MiB), Size(1, 128 * MiB), *[Size(0, 128 * MiB)] * 7]
    expected = tuple(cell + more for cell, more in zip(first.cells, growth, strict=True))
    report(host, made.name, lambda now: now.cells == expected)
    cells = (*[Size(1, 192 * MiB)] * 2, *[Size(0, 192 * MiB)] * 7)
    until(lambda: listed(backend, made.name).cells == cells)


@pytest.mark.parametrize(
    ("memory_hotplug", "call"), [("dimm", "attachDeviceFlags"), ("virtio-mem", "updateDeviceFlags")]
)
def test_growth_that_stopped_between_two_cells_is_evened_out_and_saved(
    host, backend, memory_hotplug, call
):
    made = backend.create(launch(with_cells(2, Size(1, 256 * MiB), memoryHotplug=memory_hotplug)))
    with pytest.raises(RefusedError, match="steps of 256Mi"):
        backend.resize(made, Size(1, 384 * MiB))
    original = getattr(libvirt.virDomain, call)

    def first_cell_only(domain, xml, flags):
        return original(domain, xml if "<node>0<" in xml else "<broken", flags)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(libvirt.virDomain, call, first_cell_only)
        with pytest.raises(TryAgainError):
            backend.resize(made, Size(3, 768 * MiB))
    assert listed(backend, made.name).size == Size(1, 512 * MiB)
    backend.resize(made, Size(3, 768 * MiB))
    assert listed(backend, made.name).size == Size(3, 768 * MiB)
    host.virsh("destroy", made.name)
    assert listed(backend, made.name).cells == (Size(2, 384 * MiB), Size(1, 384 * MiB))


def test_memory_is_rounded_up_so_that_cells_are_equal(backend):
    spec = replace(group(), numa_cells=3)
    assert backend.describe(spec).size == backend.create(launch(spec)).size == Size(1, 258 * MiB)
