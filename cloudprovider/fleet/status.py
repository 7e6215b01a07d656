"""The fleet in words, for people."""

from collections import Counter

from cloudprovider.fleet.safety import doubted_backends
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.sdk import MachineState

STATES = (
    "held",
    "pending",
    "creating",
    "starting",
    "joining",
    "running",
    "resizing",
    "stopped",
    "unreachable",
    "missing",
    "draining",
    "deleting",
    "failed",
)


def state_of(fleet: Fleet, slot: Slot) -> str:
    listed_as = slot.machine.state if slot.machine else None
    first_that_holds = {
        "deleting": slot.deleting,
        "draining": slot.leaving,
        "failed": slot.failure,
        "held": slot.launch and slot.launch.held,
        "pending": slot.host is None,
        "unreachable": not fleet.host_of(slot).answering,
        "creating": not slot.is_made,
        "resizing": slot.record.resize,
        "stopped": listed_as is MachineState.STOPPED,
        "starting": listed_as is MachineState.STARTING,
        "joining": fleet.tracks_nodes and not slot.record.joined,
        "missing": slot.missing_at is not None,
    }
    return next((state for state, holds in first_that_holds.items() if holds), "running")


def last_error(fleet: Fleet, slot: Slot) -> str:
    if slot.deleting and slot.host and not fleet.may_delete(slot.record.group):
        return "deletions are paused"
    if slot.failure:
        return slot.failure.message
    if state_of(fleet, slot) == "unreachable":
        return slot.error or fleet.host_of(slot).error
    reason = slot.machine.reason if slot.machine and not slot.record.resize else ""
    return slot.error or (slot.outcome.error if slot.outcome else "") or reason


def is_outdated(fleet: Fleet, slot: Slot) -> bool:
    group = fleet.groups.get(slot.record.group)
    return bool(group and slot.machine and group.launch_digest != slot.record.digests.launch)


def warnings(fleet: Fleet) -> list[str]:
    orphans = Counter(
        s.record.group for s in fleet.slots.values() if s.record.group not in fleet.groups
    )
    rejected = f"the last good config stays in force: {fleet.config_error}"
    return [
        *[rejected] * bool(fleet.config_error),
        *(f"paused: {scope}" for scope in sorted(fleet.pauses)),
        *(
            f"backend {backend} has stopped listing {count} machines at once, so they are kept; "
            "if they are really gone, see hotnode host forget"
            for backend, count in sorted(doubted_backends(fleet.slots.values()).items())
        ),
        *(
            f"group {group} is not in the config; its {count} machine(s) are left alone"
            for group, count in sorted(orphans.items())
        ),
        *(
            f"{name} on {host} {why}; it is left alone"
            for (_, host), known in fleet.hosts.items()
            for name, why in known.ignored.items()
        ),
        *(
            f"a machine of {group} was resized outside hotnode, and the autoscaler may have copied "
            "it; that clears once the group has no machine of its initial size"
            for group in sorted(fleet.miscopied)
        ),
    ]


def is_up(fleet: Fleet, slot: Slot) -> bool:
    """Whether a slot has got past creation. A machine that stops later still has."""
    return slot.is_made and slot.failure is None and (slot.record.joined or not fleet.tracks_nodes)
