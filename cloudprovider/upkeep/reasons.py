"""Why a machine is due to be disrupted. Whether it may be is for `planning`."""

from cloudprovider.fleet.disruptions import Reason
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.fleet.status import is_outdated, is_up

UNCONDITIONAL = (Reason.INTERRUPTION, Reason.REQUEST)
"""They wait for no budget, window, brake or annotation."""


def reasons_for(fleet: Fleet, slot: Slot, now: float) -> list[Reason]:
    """The most urgent first."""
    group = fleet.groups.get(slot.record.group)
    if not slot.is_kept or slot.record.standby:
        return []
    is_ours = group is not None and not slot.record.adopted and is_up(fleet, slot)
    is_settled = is_ours and slot.succession is None
    holds = {
        Reason.INTERRUPTION: is_ours and slot.interrupted and fleet.tracks_nodes,
        Reason.REPAIR: is_settled and group and group.settings.repair and slot.health.problem,
        Reason.HOST_DRAIN: slot.host_key in fleet.drains,
        Reason.OUTDATED: is_settled and group and _is_rolled(fleet, group, slot),
        Reason.EXPIRED: is_settled and (end := expiry(fleet, slot)) is not None and now >= end,
    }
    return [reason for reason, does in holds.items() if does]


def may_have_reason(fleet: Fleet, slot: Slot) -> bool:
    """A cheap test, for every change of every slot."""
    if slot.interrupted or slot.health.problem or (fleet.drains and slot.host_key in fleet.drains):
        return True
    group = fleet.groups.get(slot.record.group)
    return bool(group and (group.settings.rollout.max_age or _is_rolled(fleet, group, slot)))


def expiry(fleet: Fleet, slot: Slot) -> float | None:
    group = fleet.groups.get(slot.record.group)
    max_age = group.settings.rollout.max_age if group else None
    return slot.record.created + max_age if max_age else None


def _is_rolled(fleet: Fleet, group: Group, slot: Slot) -> bool:
    return group.settings.rollout.auto and is_outdated(fleet, slot)


def in_words(slot: Slot, reason: Reason) -> str:
    return {
        Reason.INTERRUPTION: "it is about to be taken away",
        Reason.REQUEST: "an operator asked",
        Reason.REPAIR: slot.health.problem,
        Reason.HOST_DRAIN: f"host {slot.host} is being drained",
        Reason.OUTDATED: "it is outdated",
        Reason.EXPIRED: "it is older than rollout.maxAge",
    }[reason]
