"""Why a resize is not done, and whether the guest has restarted during it."""

import zlib

from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.slots import Slot
from cloudprovider.sdk import Machine


def why_not_shown(slot: Slot, node: Node | None) -> str:
    machine = slot.machine
    if machine and machine.accepted and machine.accepted != slot.hardware:
        cause = f"; {machine.why_not_accepted}" if machine.why_not_accepted else ""
        return f"the guest has {machine.accepted} in use, not {slot.record.wanted}{cause}"
    if node is None:
        return f"nothing has confirmed {slot.record.wanted}"
    return slot.mode.why_not_shown(node)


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
