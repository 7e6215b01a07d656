"""The room that growth has reserved for stuck pods, and the launches that are held back for it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.slots import WHOLE_MACHINE, Reservation, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.growth import planner
from cloudprovider.growth.planner import Backlog, NewNodes

MOST_PODS = 1000
"""The journal names each pod that has a reservation or was given up on."""
MOST_GROUPS, ANY_GROUP = 32, "*"
"""It also names a reservation's groups, but stands for more than so many with a wildcard."""
EXISTING_ROOM = -2
"""In place of a resize, for a pod whose affinity or spread is met once other pods are bound."""


def places_left(fleet: Fleet) -> int:
    return MOST_PODS - len(fleet.reservations) - len(fleet.given_up)


def is_coming(slot: Slot) -> bool:
    """Whether it has room on its way that the scheduler cannot see yet."""
    return bool(slot.record.resize or slot.waking)


def awaits(fleet: Fleet, plan: planner.Plan, fit: planner.Fit) -> bool:
    """Whether a pod that fits needs a reservation, as the scheduler cannot bind it yet."""
    is_early = is_coming(fleet.slots[fit.machine]) or fit.pod.uid in plan.following
    return is_early and fit.pod.uid not in fleet.reservations


class Proposal(NamedTuple):
    """A pod's place on a machine, before it is reserved."""

    pod: Pod
    machine: str
    groups: tuple[str, ...]


def propose(fleet: Fleet, fits: Iterable[planner.Fit], templates: NewNodes) -> list[Proposal]:
    return [
        Proposal(pod, machine, groups_asked_for(pod, fleet.slots[machine], templates))
        for pod, machine in fits
    ]


def reserve(fleet: Fleet, proposals: Iterable[Proposal], now: float) -> Fleet:
    made = {
        pod.uid: _reservation(fleet.slots[machine], pod, groups, now)
        for pod, machine, groups in proposals
    }
    return replace(fleet, reservations={**fleet.reservations, **made}) if made else fleet


def _reservation(slot: Slot, pod: Pod, groups: tuple[str, ...], now: float) -> Reservation:
    resize = WHOLE_MACHINE if slot.waking else EXISTING_ROOM
    if slot.record.resize:
        resize = slot.record.resize.id
    return Reservation(pod=str(pod), machine=slot.name, resize=resize, groups=groups, made=int(now))


def in_words(slot: Slot) -> tuple[str, str]:
    """The reason and the message of an Event, for a pod that has a reservation here."""
    if slot.record.resize:
        return "GrowingNode", f"{slot.name} is growing to {slot.record.wanted}"
    if slot.waking or slot.record.standby:
        return "WakingNode", f"{slot.name} is being woken from standby"
    return "AwaitingPods", f"{slot.name} has room, and will suit once other pods are bound"


def within_bounds(fleet: Fleet, plan: planner.Plan) -> planner.Plan:
    """The part of a plan for whose pods the journal has room. The autoscaler sees to the rest."""
    room, growths = places_left(fleet), []
    for growth in plan.growths:
        if len(growth.pods) <= room:
            growths.append(growth)
            room -= len(growth.pods)
    awaiting = [fit.pod.uid for fit in plan.fitting if awaits(fleet, plan, fit)]
    beyond = set(awaiting[max(room, 0) :])
    fitting = tuple(fit for fit in plan.fitting if fit.pod.uid not in beyond)
    return plan._replace(growths=tuple(growths), fitting=fitting)


def groups_asked_for(pod: Pod, grown: Slot, templates: NewNodes) -> tuple[str, ...]:
    """Where the autoscaler may ask for a node for a pod that a machine is growing for.

    It plans the machine's own group from a copy of a live node, with labels that no new node gets.
    """
    own = 0 if pod.node else templates.only(grown.record.group) & templates.large_enough(pod)
    asked = templates.taking(pod) | own
    return (ANY_GROUP,) if asked.bit_count() > MOST_GROUPS else templates.names(asked)


def naming(fleet: Fleet, group: str) -> dict[str, Reservation]:
    """The reservations of the pods that the autoscaler may ask this group for."""
    every = fleet.reservations.items()
    return {uid: r for uid, r in every if group in r.groups or ANY_GROUP in r.groups}


def hold(fleet: Fleet, added: Sequence[Slot], *, for_reserved: int, for_others: int) -> list[Slot]:
    """Of the autoscaler's new slots, hold those that only the pods with a reservation account for.

    It also asks for nodes on behalf of no pod that we see, as for a ProvisioningRequest.
    """
    group = added[0].record.group
    members = fleet.members(group)
    needless = for_reserved - sum(slot.phase is Phase.HELD for slot in members)
    for_minimum = fleet.capacity(group).min_size - len(members)
    launched = max(len(added) - needless, for_others, for_minimum, 0)
    return [*added[:launched], *(slot.with_launch(held=True) for slot in added[launched:])]


def hold_in_a_flood(fleet: Fleet, added: Sequence[Slot]) -> list[Slot]:
    """With no look at the pods: each reservation makes one slot needless at most.

    A slot that another pod needs is released later, but not for a pod that was given up on.
    """
    reserved = len(naming(fleet, added[0].record.group))
    return hold(fleet, added, for_reserved=reserved - len(fleet.given_up), for_others=0)


def not_awaiting_nodes(
    pods: Sequence[Pod], templates: NewNodes, upcoming: Mapping[str, int]
) -> list[Pod]:
    """Leave out the first pods that nodes on their way will take: growing too would serve twice."""
    backlog = Backlog(pods, templates)
    for group in templates:
        if count := upcoming.get(group):
            backlog.serve(group, count)
    return backlog.left


def give_up(fleet: Fleet, broken: Sequence[Pod], templates: NewNodes, now: float) -> Fleet:
    """Leave these pods to the autoscaler for good, and launch what was held back for them."""
    uids = {pod.uid for pod in broken}
    fleet = fleet.with_slots(release(fleet, broken, templates, now))
    return close(replace(fleet, given_up=fleet.given_up | uids), uids)


def release(fleet: Fleet, pods: Sequence[Pod], templates: NewNodes, now: float) -> list[Slot]:
    """The held slots that these pods need, now free to launch."""
    held, needed = defaultdict[str, list[Slot]](list), list[Slot]()
    for slot in sorted(held_slots(fleet), key=lambda slot: (slot.record.created, slot.name)):
        held[slot.record.group].append(slot)
    backlog = Backlog(pods if held else (), templates)
    for group in filter(held.__contains__, templates):
        taken = held[group][: backlog.nodes_needed(group, len(held[group]))]
        backlog.serve(group, len(taken))
        needed += taken
    fresh = (replace(slot, record=replace(slot.record, created=int(now))) for slot in needed)
    return [slot.with_launch(held=False) for slot in fresh]


def close(fleet: Fleet, uids: set[str]) -> Fleet:
    """Forget these reservations, and withdraw the held slots that waited only for them."""
    left = {uid: reservation for uid, reservation in fleet.reservations.items() if uid not in uids}
    held = held_slots(fleet)
    earliest = _earliest(left.values()) if held else {}
    for_any = earliest.get(ANY_GROUP, math.inf)
    # Not for later reservations, or a steady trickle of pods would hold a slot for ever.
    needless = [
        s for s in held if min(earliest.get(s.record.group, math.inf), for_any) > s.record.created
    ]
    # One from a backup may have been launched since. It is only dropped, so a listing finds it.
    dropped = {slot.name: None for slot in needless if slot.may_have_been_made}
    fleet = replace(fleet, reservations=left, slots=fleet.slots.updated(dropped))
    return fleet.with_slots(replace(s, deleting=True) for s in needless if s.name not in dropped)


def held_slots(fleet: Fleet) -> list[Slot]:
    return fleet.slots.in_phase(Phase.HELD)


def _earliest(reservations: Iterable[Reservation]) -> dict[str, int]:
    """For each group, when the first of the reservations that name it was made."""
    latest_first = sorted({(each.made, each.groups) for each in reservations}, reverse=True)
    return {group: made for made, groups in latest_first for group in groups}
