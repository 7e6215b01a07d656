"""The room that growth has reserved for stuck pods, and the launches that are held back for it."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import replace

from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.slots import Reservation, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.growth import planner
from cloudprovider.growth.planner import NewNode

MOST_PODS = 1000
"""The journal names each pod that has a reservation or was given up on."""


def within_bounds(fleet: Fleet, plan: planner.Plan) -> planner.Plan:
    """The part of a plan for whose pods the journal has room. The autoscaler sees to the rest."""
    room, growths = MOST_PODS - len(fleet.reservations) - len(fleet.given_up), []
    for growth in plan.growths:
        if len(growth.pods) <= room:
            growths.append(growth)
            room -= len(growth.pods)
    awaiting = [
        fit.pod.uid
        for fit in plan.fitting
        if fleet.slots[fit.machine].record.resize and fit.pod.uid not in fleet.reservations
    ]
    beyond = set(awaiting[max(room, 0) :])
    return planner.Plan(tuple(growths), tuple(f for f in plan.fitting if f.pod.uid not in beyond))


def groups_asked_for(pod: Pod, grown: Slot, templates: Mapping[str, NewNode]) -> tuple[str, ...]:
    """Where the autoscaler may ask for a node for a pod that a machine is growing for.

    It plans the machine's own group from a copy of a live node, with labels that no new node gets.
    """
    return tuple(
        name
        for name, template in templates.items()
        if planner.fits(pod, template)
        or (name == grown.record.group and not pod.node and planner.is_large_enough(template, pod))
    )


def hold(
    fleet: Fleet, added: Sequence[Slot], others: Sequence[Pod], template: NewNode, upcoming: int
) -> list[Slot]:
    """Of the autoscaler's new slots, hold those that the pods with no reservation do not need."""
    group = fleet.groups[added[0].record.group]
    if not any(group.name in reservation.groups for reservation in fleet.reservations.values()):
        return list(added)
    for_others = planner.nodes_needed(others, template) - upcoming
    for_minimum = group.settings.min_size - len(fleet.members(group.name))
    launched = max(for_others, for_minimum, 0)
    return [*added[:launched], *(slot.with_launch(held=True) for slot in added[launched:])]


def not_awaiting_nodes(pods: Sequence[Pod], upcoming: Sequence[tuple[NewNode, int]]) -> list[Pod]:
    """Leave out the first pods that nodes on their way will take: growing too would serve twice."""
    left = list(pods)
    for template, count in upcoming:
        fitting = [pod for pod in left if planner.fits(pod, template)]
        taken = {pod.uid for pod in fitting[: _how_many_fit(fitting, template, count)]}
        left = [pod for pod in left if pod.uid not in taken]
    return left


def _how_many_fit(pods: Sequence[Pod], template: NewNode, nodes: int) -> int:
    lengths = range(1, len(pods) + 1)
    return bisect.bisect(lengths, nodes, key=lambda n: planner.nodes_needed(pods[:n], template))


def give_up(
    fleet: Fleet, broken: Sequence[Pod], templates: Mapping[str, NewNode], now: float
) -> Fleet:
    """Leave these pods to the autoscaler for good, and launch what was held back for them."""
    uids = {pod.uid for pod in broken}
    fleet = fleet.with_slots(release(fleet, broken, templates, now))
    return close(replace(fleet, given_up=fleet.given_up | uids), uids)


def release(
    fleet: Fleet, pods: Sequence[Pod], templates: Mapping[str, NewNode], now: float
) -> list[Slot]:
    """The held slots that these pods need, now free to launch."""
    held, needed = held_slots(fleet), list[Slot]()
    for name, template in templates.items():
        if in_group := [slot for slot in held if slot.record.group == name]:
            taken = in_group[: planner.nodes_needed(pods, template)]
            pods = not_awaiting_nodes(pods, [(template, len(taken))])
            needed += taken
    fresh = (replace(slot, record=replace(slot.record, created=int(now))) for slot in needed)
    return [slot.with_launch(held=False) for slot in fresh]


def close(fleet: Fleet, uids: set[str]) -> Fleet:
    """Forget these reservations, and withdraw the held slots that waited only for them."""
    left = {uid: reservation for uid, reservation in fleet.reservations.items() if uid not in uids}
    needless = [s for s in held_slots(fleet) if not any(_waits_for(s, p) for p in left.values())]
    return replace(fleet, reservations=left).with_slots(replace(s, deleting=True) for s in needless)


def held_slots(fleet: Fleet) -> list[Slot]:
    return [s for s in fleet.slots.values() if s.launch and s.launch.held and not s.deleting]


def _waits_for(slot: Slot, reservation: Reservation) -> bool:
    """Not for later reservations, or a steady trickle of pods would hold a slot for ever."""
    return slot.record.group in reservation.groups and reservation.made <= slot.record.created
