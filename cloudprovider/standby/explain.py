"""Why no standby node is woken for a stuck pod."""

from collections import Counter

from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.growth.snapshot import GrowthSnapshot
from cloudprovider.runtime.context import Context
from cloudprovider.standby import waking


def explain_standby(context: Context, snapshot: GrowthSnapshot, pod: Pod) -> list[str]:
    fleet = context.fleet
    if not (groups := [name for name in fleet.groups if fleet.capacity(name).standby]):
        return []
    if not snapshot.wants_growth(pod):
        return ["A new or waking node is on its way, and has room for it."]
    if not (pool := [slot for group in groups for slot in fleet.pool(group)]):
        return ["No standby node can wake for it: there is none at present."]
    able = waking.wakeable(fleet, groups, context.node_of)

    def why_not(slot: Slot) -> str:
        if reason := waking.obstacle(fleet, slot, context.node_of) or _why_full(fleet, slot, able):
            return reason
        fits = snapshot.fitting_on([slot], [pod])
        return "" if fits else "the pod is too large for it, or its rules keep it off"

    reasons = Counter(map(why_not, pool))
    if "" in reasons:
        return ["A standby node has room for it, and will be woken."]
    lines = (f"  {n} node{'s' * (n > 1)}: {reason}" for reason, n in reasons.most_common())
    return ["No standby node can wake for it:", *lines]


def _why_full(fleet: Fleet, slot: Slot, able: list[Slot]) -> str:
    group = fleet.groups[slot.record.group]
    if len(fleet.members(group.name)) >= group.settings.max_size:
        return f"group {group.name} is at its maxSize"
    return "" if slot in able else "its host has no room to wake it"
