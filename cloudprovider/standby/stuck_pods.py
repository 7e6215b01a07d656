"""Wakes standby machines for stuck pods, without waiting for the autoscaler to ask."""

from collections import Counter
from collections.abc import Sequence

from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.growth import reservations
from cloudprovider.growth.snapshot import GrowthSnapshot
from cloudprovider.kube import Cluster
from cloudprovider.runtime.context import Context
from cloudprovider.standby import waking


def wake_for_pods(
    context: Context, kube: Cluster, pods: Sequence[Pod], snapshot: GrowthSnapshot, planned: Fleet
) -> Sequence[Pod]:
    """Returns the pods that get no machine."""
    if not (pods and (sleepers := _within_max_size(planned, context))):
        return pods
    # Each needs a reservation, or the autoscaler's request for it would be met a second time.
    fits = snapshot.fitting_on(sleepers, pods)[: max(reservations.places_left(context.fleet), 0)]
    if not fits:
        return pods
    proposals = reservations.propose(planned, fits, snapshot.templates)
    chosen = [planned.slots[name] for name in dict.fromkeys(fit.machine for fit in fits)]

    def decide(fleet: Fleet) -> Fleet:
        is_same = fleet.slots.has_same_members(planned.slots) and fleet.pauses == planned.pauses
        if not (is_same and all(fleet.slots[s.name].phase is Phase.STANDBY for s in chosen)):
            return fleet
        now = context.now()
        woken = (waking.woken(fleet.slots[slot.name], now, for_pods=True) for slot in chosen)
        return reservations.reserve(fleet.with_slots(woken), proposals, now)

    if not context.state.commit(decide):
        return pods
    for pod, machine in fits:
        kube.tell(pod, *reservations.in_words(planned.slots[machine]))
    served = {fit.pod.uid for fit in fits}
    return [pod for pod in pods if pod.uid not in served]


def _within_max_size(fleet: Fleet, context: Context) -> list[Slot]:
    groups = sorted({slot.record.group for slot in fleet.slots.in_phase(Phase.STANDBY)})
    sizes = Counter({group: len(fleet.members(group)) for group in groups})
    allowed = []
    for slot in waking.wakeable(fleet, groups, context.node_of):
        sizes[group := slot.record.group] += 1
        if sizes[group] <= fleet.groups[group].settings.max_size:
            allowed.append(slot)
    return allowed
