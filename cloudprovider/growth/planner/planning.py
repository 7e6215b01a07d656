"""Choosing a node for each stuck pod: room that exists first, then few resizes, then small ones."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.resources import Amounts, amounts_of, total
from cloudprovider.fleet.k8s.volumes import Volumes
from cloudprovider.fleet.placement import NOTHING
from cloudprovider.fleet.slots import HostKey
from cloudprovider.growth.planner.draft import GROWABLE, Draft, identity
from cloudprovider.growth.planner.model import Candidate, Fit, Growth, Plan
from cloudprovider.growth.planner.nodesets import NodeSet, members
from cloudprovider.growth.planner.screening import Screen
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
    repellers: Iterable[Pod] = (),
    *,
    may_grow: bool = True,
) -> Plan:
    """Pods that the plan does not mention are left to the autoscaler.

    A host that is missing from `room` has no limit. `repellers` are all the pods in the cluster
    whose `repels` is not empty.
    """
    pods = sorted((pod for pod in stuck if pod.stuck), key=identity)
    if not pods:
        return Plan()
    draft = Draft(candidates, room, pods)
    placed = [
        (pod, draft.reservations[identity(pod)]) for pod in pods if _has_reservation(pod, draft)
    ]
    lacking = []
    # The scheduler fills room as soon as it sees it, whatever waits for a growth.
    for case in sorted(_cases(pods, draft, Screen(volumes, repellers)), key=_urgency):
        if (position := _with_room(case, draft)) is None:
            lacking.append(case)
        else:
            draft.put(case.pod, position)
            placed.append((case.pod, position))
    fitting = tuple(Fit(pod, draft.candidates[position].machine) for pod, position in placed)
    return Plan(_growths(lacking, draft) if may_grow else (), fitting)


def _has_reservation(pod: Pod, draft: Draft) -> bool:
    return identity(pod) in draft.reservations


def _cases(pods: Iterable[Pod], draft: Draft, screen: Screen) -> Iterator[_Case]:
    for pod in pods:
        doubts, volumes = screen.examine(pod)
        if doubts or _has_reservation(pod, draft):
            continue
        if not pod.resize:
            fixed = dict(demand(pod))
            growable = {name: fixed.pop(name) for name in GROWABLE if name in fixed}
            yield _Case(pod, draft.open & draft.matcher.allowed(pod, volumes), growable, fixed)
        elif pod.node in draft.positions:
            yield _Case(pod, draft.open & 1 << draft.positions[pod.node], {}, {})


def _urgency(case: _Case) -> tuple[int, bool, int, float]:
    """Pods with little choice go first, so that the others can share their resizes."""
    pod = case.pod
    return -pod.priority, not pod.resize, case.allowed.bit_count(), -weight(pod.wanted)


def _options(case: _Case, draft: Draft) -> NodeSet:
    """The nodes that lack nothing but CPU and memory."""
    ports = () if case.pod.resize else case.pod.ports
    return draft.space.with_ports_free(ports, draft.space.having(case.fixed, case.allowed))


def _with_room(case: _Case, draft: Draft) -> int | None:
    for position in members(draft.space.having(case.growable, _options(case, draft))):
        if draft.shortfall(draft.need(case.pod, position), position) == NOTHING:
            return position
    return None


def _growths(cases: Sequence[_Case], draft: Draft) -> tuple[Growth, ...]:
    cases = [case for case in cases if draft.reaching(case.growable, _options(case, draft))]
    served: dict[int, list[Pod]] = defaultdict(list)
    growing: NodeSet = 0
    for case, burst in zip(cases, _bursts(cases), strict=True):
        options = draft.reaching(case.growable, _options(case, draft))
        position = _cheapest(case, case.growable, options & growing, draft)
        if position is None:
            position = _first_of_burst(case, burst, options & ~growing, draft)
        if position is not None:
            draft.grow(position, draft.shortfall(draft.need(case.pod, position), position))
            draft.put(case.pod, position)
            served[position].append(case.pod)
            growing |= 1 << position
    growths = (
        Growth(draft.candidates[position].machine, draft.sizes[position], tuple(pods))
        for position, pods in served.items()
    )
    return tuple(growths)


class _Burst(NamedTuple):
    """A pod, and those after it that have the same choice of nodes."""

    running_totals: Sequence[Amounts]
    start: int

    @property
    def pods(self) -> int:
        return len(self.running_totals) - 1 - self.start

    def need(self, pods: int) -> Amounts:
        before, after = self.running_totals[self.start], self.running_totals[self.start + pods]
        return {n: more for n, amount in after.items() if (more := amount - before.get(n, 0))}


def _bursts(cases: Sequence[_Case]) -> Iterator[_Burst]:
    alike: dict[NodeSet, list[Amounts]] = defaultdict(lambda: [{}])
    starts = []
    for case in cases:
        starts.append(len(alike[case.allowed]) - 1)
        alike[case.allowed].append(case.growable)
    totals = {
        allowed: list(accumulate(needs, lambda a, b: total([a, b])))
        for allowed, needs in alike.items()
    }
    return (_Burst(totals[case.allowed], at) for case, at in zip(cases, starts, strict=True))


def _first_of_burst(case: _Case, burst: _Burst, options: NodeSet, draft: Draft) -> int | None:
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
