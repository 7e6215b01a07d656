"""Whether a machine is healthy, and since when it has not been."""

from dataclasses import replace

from cloudprovider.fleet.disruptions import Health
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.settings.upkeep import Repair
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.sdk import MachineState

_DEFAULT = Repair()
_HEALTHY = Health(proven=True)


def policy_of(fleet: Fleet, slot: Slot) -> Repair:
    """Health is judged also where nothing is repaired."""
    group = fleet.groups.get(slot.record.group)
    return (group and group.settings.repair) or _DEFAULT


def starting_until(fleet: Fleet, slot: Slot) -> float:
    group = fleet.groups.get(slot.record.group)
    if slot.health.proven or group is None:
        return 0
    return slot.launched_at + group.settings.join_timeout


def assess(fleet: Fleet, slot: Slot, node: Node | None, now: float) -> Health:
    was = slot.health
    problem, down = _symptom(fleet, slot, node)
    if not problem:
        return replace(_HEALTHY, restarted_at=was.restarted_at) if was.restarted_at else _HEALTHY
    if now < starting_until(fleet, slot):
        return was
    if not was.problem and (slot.record.resize or slot.is_migrating):
        # Both are expected to do this, and have a deadline. If they fail, it is down at once.
        return replace(was, down=down)
    since = (was.since or now) if fleet.host_of(slot).answering else None
    return replace(was, problem=problem, down=down, since=since)


def _symptom(fleet: Fleet, slot: Slot, node: Node | None) -> tuple[str, bool]:
    """Also says whether its pods are out of service."""
    if slot.machine and slot.machine.state is MachineState.STOPPED:
        return "the machine is stopped", not (node and node.ready)
    if node is None:
        has_had_one = fleet.tracks_nodes and slot.record.joined
        return ("its Node has been deleted", True) if has_had_one else ("", False)
    if not node.ready:
        return "its Node is not Ready", True
    bad = [each for each in node.conditions if each in policy_of(fleet, slot).conditions]
    return (f"its Node has {' and '.join(bad)}" if bad else ""), False
