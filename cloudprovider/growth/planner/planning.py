"""Choosing a node for each stuck pod: room that exists first, then few resizes, then small ones."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.resources import Amounts, amounts_of
from cloudprovider.fleet.k8s.volumes import Volumes
from cloudprovider.fleet.placement import NOTHING
from cloudprovider.fleet.slots import HostKey
from cloudprovider.growth.planner.draft import GROWABLE, Draft, identity
from cloudprovider.growth.planner.filters.screening import Screen
from cloudprovider.growth.planner.lookahead import Burst, bursts
from cloudprovider.growth.planner.model import (
    ALONE,
    UNLIMITED,
    Allowance,
    Candidate,
    Fit,
    Growth,
    Plan,
    Surroundings,
)
from cloudprovider.growth.planner.nodesets import NodeSet, members
from cloudprovider.growth.planner.space import demand, weight
from cloudprovider.sdk import Size

# How many nodes of a kind are compared for one pod. Those with the most room come first.
_SHORTLIST = 8


class _Case(NamedTuple):
    pod: Pod
    allowed: NodeSet
    growable: Amounts
    fixed: Amounts
    """The part of its demand that no growth provides."""


def plan(
    stuck: Iterable[Pod],
    candidates: Iterable[Candidate],
    room: Mapping[HostKey, Size],
    volumes: Volumes,
    around: Surroundings = ALONE,
    allowance: Allowance = UNLIMITED,
) -> Plan:
    """Pods that the plan does not mention are left to the autoscaler.

    A host that is missing from `room` has no limit.
    """
    pods = sorted((pod for pod in stuck if pod.stuck), key=identity)
    if not pods:
        return Plan()
    draft = Draft(candidates, room, pods, volumes, around)
    placed = [
        (pod, draft.reservations[identity(pod)]) for pod in pods if _has_reservation(pod, draft)
    ]
    cases = sorted(_cases(pods, draft, Screen(volumes, around.namespaces)), key=_urgency)
    # The scheduler fills room as soon as it sees it, whatever waits for a growth.
    lacking = [case for case in cases if not _settle(case, draft.open, draft, placed)]
    growths = _growths(lacking, draft, allowance, placed)
    return Plan(
        growths,
        fitting=tuple(Fit(pod, draft.candidates[position].machine) for pod, position in placed),
        following=frozenset(pod.uid for pod, at in placed if draft.follows_others(pod, at)),
    )


def _has_reservation(pod: Pod, draft: Draft) -> bool:
    return identity(pod) in draft.reservations


def _cases(pods: Iterable[Pod], draft: Draft, screen: Screen) -> Iterator[_Case]:
    # A workload's pods share their requests and needs, and are worked out once.
    alike: dict[Hashable, tuple[NodeSet, Amounts, Amounts]] = {}
    for pod in pods:
        doubts, volumes = screen.examine(pod)
        if doubts or _has_reservation(pod, draft):
            continue
        if not pod.resize:
            places = [volume.reachable_from for volume in volumes.values()] if volumes else ()
            if (kind := (id(pod.requests), id(pod.needs), *places)) not in alike:
                fixed = dict(demand(pod))
                growable = {name: fixed.pop(name) for name in GROWABLE if name in fixed}
                alike[kind] = draft.open & draft.matcher.allowed(pod, volumes), growable, fixed
            yield _Case(pod, *alike[kind])
        elif pod.node in draft.positions:
            yield _Case(pod, draft.open & 1 << draft.positions[pod.node], {}, {})


def _urgency(case: _Case) -> tuple[int, bool, int, float]:
    """Pods with little choice go first, so that the others can share their resizes."""
    pod = case.pod
    return -pod.priority, not pod.resize, case.allowed.bit_count(), -weight(pod.wanted)


def _options(case: _Case, among: NodeSet, draft: Draft) -> NodeSet:
    """The nodes that lack nothing but CPU and memory."""
    if not (among := among & case.allowed):
        return 0
    ports = () if case.pod.resize else case.pod.ports
    free = draft.space.with_ports_free(ports, draft.space.having(case.fixed, among))
    return draft.admitting(case.pod, free)


def _settle(case: _Case, among: NodeSet, draft: Draft, placed: list[tuple[Pod, int]]) -> bool:
    """Put a pod in room that there is, if there is any."""
    for position in members(_options(case, draft.space.having(case.growable, among), draft)):
        if draft.shortfall(draft.need(case.pod, position), position) == NOTHING:
            draft.put(case.pod, position)
            placed.append((case.pod, position))
            return True
    return False


def _growths(
    cases: Sequence[_Case], draft: Draft, allowance: Allowance, placed: list[tuple[Pod, int]]
) -> tuple[Growth, ...]:
    cases = [case for case in cases if draft.reaching(case.growable, case.allowed)]
    served: dict[int, list[Pod]] = defaultdict(list)
    growing, places = 0, allowance.pods
    ahead = bursts((case.allowed, case.growable) for case in cases)
    for case, burst in zip(cases, ahead, strict=True):
        if places <= 0:
            break
        # The pods before it may have opened a node to it that has room already.
        if case.pod.depends_on_others and _settle(case, draft.open & ~growing, draft, placed):
            continue
        among = case.allowed if len(served) < allowance.nodes else case.allowed & growing
        if not (among and allowance.serves(case.pod.namespace)):
            continue
        if (position := _to_grow(case, burst, among, growing, draft)) is not None:
            draft.grow(position, draft.shortfall(draft.need(case.pod, position), position))
            draft.put(case.pod, position)
            served[position].append(case.pod)
            growing, places = growing | 1 << position, places - 1
    return tuple(
        Growth(draft.candidates[position].machine, draft.sizes[position], tuple(pods))
        for position, pods in served.items()
    )


def _to_grow(
    case: _Case, burst: Burst, among: NodeSet, growing: NodeSet, draft: Draft
) -> int | None:
    if not (options := _options(case, draft.reaching(case.growable, among), draft)):
        return None
    position = _cheapest(case, case.growable, options & growing, draft)
    return _first_of_burst(case, burst, options & ~growing, draft) if position is None else position


def _first_of_burst(case: _Case, burst: Burst, options: NodeSet, draft: Draft) -> int | None:
    """Start a growth on a node that can go on to take as much of the burst as any."""

    def able(pods: int) -> NodeSet:
        roomy = draft.reaching(burst.need(pods), options)
        return draft.space.having({"pods": pods}, roomy) if pods > 1 else roomy

    while options := draft.reaching(case.growable, options):
        most = 1 + bisect_left(range(2, burst.pods + 1), True, key=lambda pods: not able(pods))
        best = able(most)
        if (position := _cheapest(case, burst.need(most), best, draft)) is not None:
            return position
        options &= ~best
    return None


def _cheapest(case: _Case, need: Amounts, options: NodeSet, draft: Draft) -> int | None:
    """Of the nodes that can grow for this pod, the one that frees `need` with the least growth."""
    # A node that lacks only CPU, or only memory, may be best without having the most room.
    kinds = [draft.space.having({name: amount}, options) for name, amount in need.items()]
    shortlist: set[int] = set()
    for nodes in {options, *kinds}:
        able = (each for each in members(nodes) if _can_grow(case.pod, each, draft))
        shortlist.update(islice(able, _SHORTLIST))
    costs = ((weight(amounts_of(draft.shortfall(need, each))), each) for each in shortlist)
    return min(costs)[1] if shortlist else None


def _can_grow(pod: Pod, position: int, draft: Draft) -> bool:
    if draft.shortfall(draft.need(pod, position), position).fits_in(draft.headroom(position)):
        return True
    draft.measure(position)
    return False
