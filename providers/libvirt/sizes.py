"""The sizes that a group's machines get, after rounding."""

from typing import Any

from cloudprovider.sdk import GiB, GroupSpec, MiB, ResizeMode, Size

MOST_VCPUS = 255
"""More would need an IOMMU."""
DIMM_SLOTS = 32
"""Half of the 64 memory regions that vhost-net allows by default."""
DEFAULT_ADDRESS_BITS = 40


def memory_step(initial_memory: int, cells: int) -> int:
    """One memory block for each cell. Linux drops a misaligned DIMM, and the next one too.

    Blocks grow, up to 2Gi, once boot memory ends at 64Gi, which includes a 2Gi hole below 4Gi.
    """
    return cells * (128 * MiB if initial_memory < 62 * GiB else 2 * GiB)


def is_ballooned(group: GroupSpec[Any]) -> bool:
    return group.resize is not None and group.resize.mode is ResizeMode.BALLOON


def initial_size(group: GroupSpec[Any]) -> Size:
    """Each cell has the same whole number of mebibytes."""
    assert group.size, "validate_group requires it"
    unit = group.numa_cells * MiB
    return Size(group.size.cpu, -(-group.size.memory // unit) * unit)


def ceiling(group: GroupSpec[Any]) -> Size:
    """The largest size that whole steps can reach."""
    initial = initial_size(group)
    if not group.resize:
        return initial
    most = initial.at_least(Size(group.resize.max_cpu or 0, group.resize.max_memory or 0))
    step = memory_step(initial.memory, group.numa_cells)
    return Size(most.cpu, most.memory - (most.memory - initial.memory) % step)


def address_bits(group: GroupSpec[Any]) -> int:
    return bits_to_address(ceiling(group).memory)


def bits_to_address(memory: int) -> int:
    """The width of a physical address that a guest with this ceiling needs."""
    # QEMU also maps the first 4Gi, a gibibyte for each memory slot, and 32Gi for PCI devices.
    end = memory + (4 + DIMM_SLOTS + 32) * GiB
    # AMD CPUs reserve the 12Gi below 1Ti. What does not fit under them starts above.
    return DEFAULT_ADDRESS_BITS if end <= 1012 * GiB else (1024 * GiB + end - 1).bit_length()


def boot_size(group: GroupSpec[Any]) -> Size:
    """What the guest sees when it first starts."""
    return ceiling(group) if is_ballooned(group) else initial_size(group)
