"""The taints, cordon, label and annotation that a Node should have for what is being done to it.

They follow from the slot's state alone, so a crash cannot leave one behind. An annotation lists
the marks that we set, so that we never lift someone else's cordon.
"""

from typing import Any

from cloudprovider.fleet.balloons import Balloon, is_sound
from cloudprovider.fleet.k8s.names import (
    BALLOON_TAINT,
    MARKS_ANNOTATION,
    NO_LOAD_BALANCER_LABEL,
    NO_SCALE_DOWN_ANNOTATION,
    RESIZING_TAINT,
    STANDBY_TAINT,
    SUSPENDED_CONDITION,
)
from cloudprovider.fleet.k8s.nodes import UNREACHABLE_TAINT, Node
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.slots import Slot
from cloudprovider.resize.steps import keeps_pods_off


def patch_for(slot: Slot, node: Node, balloon: Balloon | None) -> dict[str, Any] | None:
    """Return the merge patch that the Node needs, or None when it is right."""
    closed = keeps_pods_off(slot)
    restarting = closed and not slot.mode.is_live
    ours = set(filter(None, node.annotations.get(MARKS_ANNOTATION, "").split(",")))
    spec: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    annotations: dict[str, str | None] = {}

    cordon = restarting or slot.phase in (Phase.DRAINING, Phase.DELETING)
    if _toggle(ours, "cordon", wanted=cordon, present=node.unschedulable):
        spec["unschedulable"] = cordon
    if _toggle(ours, "unlist", wanted=cordon, present=NO_LOAD_BALANCER_LABEL in node.labels):
        metadata["labels"] = {NO_LOAD_BALANCER_LABEL: "hotnode" if cordon else None}
    # The autoscaler would take an empty successor for unneeded.
    needed = restarting or slot.succession is not None or slot.is_migrating
    shielded = node.annotations.get(NO_SCALE_DOWN_ANNOTATION) == "true"
    if _toggle(ours, "shield", wanted=needed, present=shielded):
        annotations[NO_SCALE_DOWN_ANNOTATION] = "true" if needed else None
    unsound = slot.mode.has_balloon and not is_sound(slot.record, balloon)
    taints = {
        RESIZING_TAINT: (closed and not restarting) or _is_oversold(slot, node),
        BALLOON_TAINT: unsound,
        # Until it is Ready, or a pod could be bound to a machine that never wakes.
        STANDBY_TAINT: slot.is_held_back or bool(slot.waking and not node.ready),
    }
    if slot.waking and slot.waking.returned and node.ready:
        # The node controller would take up to five seconds more to lift it.
        taints[UNREACHABLE_TAINT] = False
    if any(wanted != node.has_taint(key) for key, wanted in taints.items()):
        spec["taints"] = [taint.manifest for taint in node.taints if taint.key not in taints]
        spec["taints"] += [{"key": key, "effect": "NoSchedule"} for key in taints if taints[key]]
    if not (spec or metadata or annotations):
        return None
    annotations[MARKS_ANNOTATION] = ",".join(sorted(ours)) or None
    metadata |= {"resourceVersion": node.version, "annotations": annotations}
    return {"metadata": metadata, "spec": spec}


def suspension_for(slot: Slot, node: Node) -> dict[str, str] | None:
    """The condition that keeps the autoscaler from taking a sleeper for broken, if it is wrong."""
    if slot.record.adopted or slot.is_held_back == (SUSPENDED_CONDITION in node.conditions):
        return None
    status, reason = ("True", "Standby") if slot.is_held_back else ("False", "Woken")
    return {"type": SUSPENDED_CONDITION, "status": status, "reason": reason}


def _is_oversold(slot: Slot, node: Node) -> bool:
    record = slot.record
    settled = record.resized and not record.resize and slot.phase is not Phase.RELEASING
    return settled and slot.mode.is_oversold(record, node)


def _toggle(ours: set[str], mark: str, *, wanted: bool, present: bool) -> bool:
    """Say whether `mark` has to be written, and keep `ours` up to date."""
    if wanted and not present:
        ours.add(mark)
        return True
    if not wanted and mark in ours:
        ours.remove(mark)
        return True
    return False
