"""The least change to a definition that lets hot-plug take it as far as a group allows.

Nothing is ever lowered, and the size that the domain starts with stays as it is.
"""

from copy import deepcopy
from xml.etree.ElementTree import Element, SubElement

from cloudprovider.sdk import GroupSpec, KiB, RefusedError, ResizeMode, Size, format_bytes
from providers.libvirt.elements import attribute, element, parse_verbatim, render
from providers.libvirt.hardware import Hardware, bytes_at
from providers.libvirt.making.definition import amount, virtio_mem
from providers.libvirt.settings import MachineSettings
from providers.libvirt.sizes import (
    DEFAULT_ADDRESS_BITS,
    DIMM_SLOTS,
    MOST_VCPUS,
    bits_to_address,
    memory_step,
)

Group = GroupSpec[MachineSettings]

# All that `add` can change, with the PCIe ports that libvirt adds for it. None holds a secret.
_PARTS = {".": ("maxMemory", "memory", "vcpu", "vcpus", "cpu"), "devices": ("memory", "controller")}
_NO_MEMORY_GROWTH = "adopt it into a group without resize.maxMemory"


def add(domain: Element, group: Group) -> list[str]:
    """Change the definition, and return the changes in words. Raises RefusedError."""
    if not group.resize:
        return []
    have = Hardware.read(domain)
    step = memory_step(have.boot_memory, len(have.cells))
    steps = max((group.resize.max_memory or 0) - have.size.memory, 0) // step
    most = Size(max(group.resize.max_cpu or 0, have.size.cpu), have.size.memory + steps * step)
    obstacle = _obstacle(domain, group) or _uneven(domain, have)
    if steps:
        obstacle = obstacle or _obstacle_to_memory(domain, have, group, most.memory)
    if obstacle:
        raise _refusal(domain, obstacle)
    changes = _add_vcpus(domain, have, most.cpu)
    if steps:
        changes += _add_cell(domain, have)
        if _uses_virtio_mem(have, group):
            changes += _add_virtio_mem(domain, most.memory)
        else:
            changes += _add_slots(domain, len(have.cells), steps, most.memory)
        changes += _add_address_bits(domain)
    return changes


def missing(domain: Element, group: Group) -> list[str]:
    return add(deepcopy(domain), group)


def undo_for(domain: Element) -> str:
    """What `take_back` needs to make the definition as it is now."""
    own, devices = (
        [part for tag in tags for part in domain.findall(f"{path}/{tag}")]
        for path, tags in _PARTS.items()
    )
    return render(element("domain", *own, element("devices", *devices)))


def take_back(domain: Element, undo: str) -> None:
    before = parse_verbatim(undo)
    for path, tags in _PARTS.items():
        for parent in domain.findall(path):
            parent[:] = [child for child in parent if child.tag not in tags]
            parent.extend(part for tag in tags for part in before.findall(f"{path}/{tag}"))


def _refusal(domain: Element, why: str) -> RefusedError:
    return RefusedError(f"{domain.findtext('name')} cannot be given room to grow: {why}")


def _obstacle(domain: Element, group: Group) -> str | None:
    assert group.resize
    if group.resize.mode is not ResizeMode.HOTPLUG:
        return "an adopted machine grows by hot-plug, so pick a group with resize.mode: hotplug"
    is_x86 = attribute(domain, "os/type", "arch") == "x86_64"
    is_pc = attribute(domain, "os/type", "machine") not in ("microvm", "isapc")
    if domain.get("type") not in ("kvm", "qemu") or not is_x86 or not is_pc:
        return "only x86-64 QEMU guests of type i440fx or q35 can"
    if domain.find("features/acpi") is None:
        return "hot-plug needs ACPI, so add <acpi/> to its <features> and restart it"
    if domain.find("launchSecurity") is not None:
        return "its memory is encrypted, which rules out hot-plug"
    return None


def _uneven(domain: Element, have: Hardware) -> str | None:
    """A resize gives every cell the same, in whole blocks."""
    models = [device.get("model", "") for device in domain.iterfind("devices/memory")]
    if others := sorted(set(models) - {"dimm", "virtio-mem"}):
        return f"it has a memory device of model {others[0]}, which would be counted as RAM"
    elastic = [cell.virtio_mem for cell in have.cells if cell.virtio_mem is not None]
    if elastic and not len(elastic) == len(have.cells) == models.count("virtio-mem"):
        return "give it one virtio-mem device in each NUMA cell, or none"
    block = memory_step(have.boot_memory, 1)
    if any(block % (bytes_at(device, "target/block") or block) for device in elastic):
        return f"lower the block size of its virtio-mem device to {format_bytes(block)} or less"
    dimms = {cell.in_dimms for cell in have.cells}
    if len(dimms) > 1 or dimms.pop() % block:
        return f"make its DIMMs add up to the same multiple of {format_bytes(block)} in each cell"
    return None


def _obstacle_to_memory(domain: Element, have: Hardware, group: Group, most: int) -> str | None:
    if domain.find("memoryBacking/hugepages") is not None:
        return f"it lives on huge pages, which hotnode does not hand out, so {_NO_MEMORY_GROWTH}"
    if domain.find("memoryBacking/locked") is not None and _uses_virtio_mem(have, group):
        return "virtio-mem does not work with locked memory, so set machine.memoryHotplug: dimm"
    if 0 < (limit := bytes_at(domain, "memtune/hard_limit")) <= most:
        return (
            f"the host would kill it at its hard_limit of {format_bytes(limit)}, "
            "so raise that with `virsh memtune` or lower resize.maxMemory"
        )
    return None


def _uses_virtio_mem(have: Hardware, group: Group) -> bool:
    """A domain that has the device already cannot take DIMMs from us."""
    return group.machine.memory_hotplug == "virtio-mem" or have.cells[0].virtio_mem is not None


def _child(parent: Element, tag: str) -> Element:
    found = parent.find(tag)
    return SubElement(parent, tag) if found is None else found


def _add_vcpus(domain: Element, have: Hardware, wanted: int) -> list[str]:
    """By whole sockets, so that the vCPUs that it has keep their places."""
    if wanted <= (old := have.largest.cpu):
        return []
    topology = domain.find("cpu/topology")
    socket = 1 if topology is None else old // int(topology.attrib["sockets"])
    most = -(-wanted // socket) * socket
    if most > MOST_VCPUS:
        raise _refusal(domain, f"{most} vCPUs are more than {MOST_VCPUS}, so lower resize.maxCpu")
    vcpu = _child(domain, "vcpu")
    vcpu.text = str(most)
    vcpu.set("current", str(have.size.cpu))
    changes = [f"raise the vCPU maximum from {old} to {most}"]
    if topology is not None:
        changes.append(f"raise the CPU sockets from {old // socket} to {most // socket}")
        topology.set("sockets", str(most // socket))
    if cells := domain.findall("cpu/numa/cell[@cpus]"):
        for turn, first in enumerate(range(old, most, socket)):
            cells[turn % len(cells)].attrib["cpus"] += f",{first}-{first + socket - 1}"
    return changes


def _add_cell(domain: Element, have: Hardware) -> list[str]:
    if domain.find("cpu/numa/cell") is not None:
        return []
    cpus = f"0-{int(domain.findtext('vcpu') or 1) - 1}"
    cell = element("cell", id=0, cpus=cpus, memory=have.boot_memory // KiB, unit="KiB")
    _child(_child(domain, "cpu"), "numa").append(cell)
    return ["put its vCPUs and memory in one NUMA cell"]


def _add_virtio_mem(domain: Element, most: int) -> list[str]:
    have, changes = Hardware.read(domain), []
    share = (most - have.boot_memory) // len(have.cells) - have.cells[0].in_dimms
    share -= share % memory_step(have.boot_memory, 1)
    whole = bytes_at(domain, "memory")
    for number, cell in enumerate(have.cells):
        where = f" in cell {number}" if len(have.cells) > 1 else ""
        if cell.virtio_mem is None:
            _child(domain, "devices").append(virtio_mem(share, number))
            changes.append(f"add an empty virtio-mem device of {format_bytes(share)}{where}")
            whole += share
        elif (old := bytes_at(cell.virtio_mem, "target/size")) < share:
            _child(_child(cell.virtio_mem, "target"), "size").text = str(share // KiB)
            changes.append(f"enlarge the virtio-mem device{where} to {format_bytes(share)}")
            whole += share - old
    # <currentMemory> stays: it is the balloon's target, which leaves virtio-mem out.
    _child(domain, "memory").text = str(whole // KiB)
    slots = len(domain.findall("devices/memory"))
    return _raise_max_memory(domain, max(whole, most), slots) + changes if changes else []


def _add_slots(domain: Element, cells: int, steps: int, most: int) -> list[str]:
    used = len(domain.findall("devices/memory"))
    slots = min(used + cells * steps, DIMM_SLOTS)
    if max(slots, int(attribute(domain, "maxMemory", "slots") or 0)) < used + cells:
        raise _refusal(domain, f"it has {used} DIMMs, so set machine.memoryHotplug: virtio-mem")
    return _raise_max_memory(domain, most, slots)


def _raise_max_memory(domain: Element, most: int, slots: int) -> list[str]:
    old = bytes_at(domain, "maxMemory"), int(attribute(domain, "maxMemory", "slots") or 0)
    most, slots = max(most, old[0]), max(slots, old[1])
    if (most, slots) == old:
        return []
    domain[:] = [child for child in domain if child.tag != "maxMemory"]
    domain.append(amount("maxMemory", most, slots=slots))
    return [f"set maxMemory to {format_bytes(most)}, with {slots} slot{'s' * (slots > 1)}"]


def _add_address_bits(domain: Element) -> list[str]:
    bits, cpu = bits_to_address(bytes_at(domain, "maxMemory")), _child(domain, "cpu")
    mode = attribute(cpu, "maxphysaddr", "mode")
    has_the_hosts = mode == "passthrough" or (not mode and cpu.get("mode") == "host-passthrough")
    if has_the_hosts or bits <= int(attribute(cpu, "maxphysaddr", "bits") or DEFAULT_ADDRESS_BITS):
        return []
    _child(cpu, "maxphysaddr").attrib.update(mode="emulate", bits=str(bits))
    return [f"give its CPU {bits} address bits"]
