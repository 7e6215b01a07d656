"""When a resize is done, and why it is not."""

import zlib

from cloudprovider.fleet import balloons
from cloudprovider.fleet.balloons import Balloon
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.resources import amounts_of
from cloudprovider.fleet.records import MachineRecord
from cloudprovider.fleet.slots import Slot
from cloudprovider.sdk import Machine, MiB, format_bytes

# MemTotal moves a little from boot to boot. This is well under any memory step.
JITTER = 48 * MiB


def shows_wanted(record: MachineRecord, node: Node, balloon: Balloon | None) -> bool:
    if record.balloon:
        return balloons.is_settled(record, balloon)
    return node_shows_wanted(record, node)


def node_shows_wanted(record: MachineRecord, node: Node) -> bool:
    resize, wanted = record.resize, record.wanted
    cpu, memory = node.shown
    if resize and resize.types:
        new = node.shown != resize.shown or wanted == resize.previous
        return node.ready and new and cpu == wanted.cpu * 1000 and memory <= wanted.memory
    if record.initial_resources is None:
        return False
    growth = wanted - record.initial
    expected = record.initial_resources.plus(amounts_of(growth)).capacity
    shortfall = expected["memory"] - memory
    # Plugged memory counts in full until a reboot, after which the kernel keeps its share of it.
    still_old = resize and resize.previous.memory != wanted.memory and memory == resize.shown[1]
    allowance = 0 if still_old else max(growth.memory, 0) // 50
    return cpu == expected["cpu"] and -JITTER <= shortfall <= JITTER + allowance


def why_not_shown(slot: Slot, node: Node | None) -> str:
    machine = slot.machine
    if machine and machine.accepted and machine.accepted != slot.record.hardware:
        cause = f"; {machine.why_not_accepted}" if machine.why_not_accepted else ""
        return f"the guest has {machine.accepted} in use, not {slot.record.wanted}{cause}"
    if node is None:
        return f"nothing has confirmed {slot.record.wanted}"
    if slot.record.balloon:
        return "kubelet has not applied the balloon's new size"
    cpu, memory = node.shown
    return (
        f"the Node still shows {cpu // 1000} CPU, {format_bytes(memory)}; check that the guest "
        "brings new CPUs and memory online and restarts kubelet"
    )


def boot_digests(slot: Slot, node: Node | None) -> tuple[str, str]:
    def digest(source: Node | Machine | None) -> str:
        return f"{zlib.crc32(source.boot_id.encode()):x}" if source and source.boot_id else ""

    return digest(node), digest(slot.machine)


def has_restarted(slot: Slot, node: Node | None) -> bool:
    """Whether the guest has booted again since its live resize began."""
    if not (slot.record.resize and (before := slot.record.resize.boots)):
        return False
    return any(
        now not in ("", then) for now, then in zip(boot_digests(slot, node), before, strict=True)
    )
