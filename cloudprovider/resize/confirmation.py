"""Why a resize is not done, and whether the guest has restarted during it."""

from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.records import boot_digest
from cloudprovider.fleet.slots import Slot


def why_not_shown(slot: Slot, node: Node | None) -> str:
    machine = slot.machine
    if machine and machine.accepted and machine.accepted != slot.hardware:
        cause = f"; {machine.why_not_accepted}" if machine.why_not_accepted else ""
        return f"the guest has {machine.accepted} in use, not {slot.record.wanted}{cause}"
    if node is None:
        return f"nothing has confirmed {slot.record.wanted}"
    return slot.mode.why_not_shown(node)


def boot_digests(slot: Slot, node: Node | None) -> tuple[str, str]:
    machine = slot.machine
    return boot_digest(node.boot_id if node else ""), boot_digest(
        machine.boot_id if machine else ""
    )


def has_restarted(slot: Slot, node: Node | None) -> bool:
    """Whether the guest has booted again since its live resize began."""
    if not (slot.mode.is_live and slot.record.resize and (before := slot.record.resize.boots)):
        return False
    return any(
        now not in ("", then) for now, then in zip(boot_digests(slot, node), before, strict=True)
    )
