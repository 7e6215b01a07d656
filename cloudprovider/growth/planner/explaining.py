"""Why the planner does nothing for a pod."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.volumes import Volume, Volumes
from cloudprovider.fleet.slots import HostKey
from cloudprovider.growth.planner.draft import GROWABLE, Draft, identity, why_closed
from cloudprovider.growth.planner.filters.matching import Rule
from cloudprovider.growth.planner.filters.screening import Screen
from cloudprovider.growth.planner.model import ALONE, Candidate, Surroundings
from cloudprovider.growth.planner.nodesets import members
from cloudprovider.growth.planner.space import demand
from cloudprovider.sdk import Size


def explain(
    pod: Pod,
    candidates: Iterable[Candidate],
    room: Mapping[HostKey, Size],
    volumes: Volumes,
    around: Surroundings = ALONE,
) -> list[str]:
    """Takes what `plan` takes. Empty if `plan` would serve this pod, were it the only one."""
    draft = Draft(candidates, room, [pod], volumes, around)
    if pod.stuck and identity(pod) in draft.reservations:
        return []
    doubts, its_volumes = Screen(volumes, around.namespaces).examine(pod)
    if not pod.stuck and (pod.node or pod.deleted_by or not doubts):
        return [_why_not_stuck(pod)]
    if doubts:
        return [doubt if pod.node else f"left to the autoscaler: {doubt}" for doubt in doubts]
    if pod.node and pod.node not in draft.positions:
        return [f"its node {pod.node} does not grow automatically"]
    verdicts = list(_verdicts(pod, its_volumes, draft))
    if not all(verdicts):
        return []
    counts = sorted(Counter(verdicts).items(), key=lambda pair: (-pair[1], pair[0]))
    lines = [f"{count} node{'s' * (count > 1)}: {reason}" for reason, count in counts]
    return lines or ["no node grows automatically"]


def _why_not_stuck(pod: Pod) -> str:
    if pod.deleted_by is not None:
        return "it is being deleted"
    if pod.node:
        return f"it is bound to {pod.node}, and no resize of it waits for room"
    return "the scheduler has not found it unschedulable"


def _verdicts(pod: Pod, volumes: Mapping[str, Volume], draft: Draft) -> Iterator[str]:
    """For each node, the first thing that is in the way, if any."""
    left = 1 << draft.positions[pod.node] if pod.node else (1 << len(draft.candidates)) - 1
    yield from (why_closed(draft.candidates[each].node) for each in members(left & ~draft.open))
    left &= draft.open
    for passing, reason in () if pod.node else _rules(pod, volumes, draft):
        yield from [reason] * (left & ~passing).bit_count()
        left &= passing
    yield from (_why_not_grown(pod, each, draft) for each in members(left))


def _rules(pod: Pod, volumes: Mapping[str, Volume], draft: Draft) -> Iterator[Rule]:
    yield from draft.matcher.rules(pod, volumes)
    yield from draft.rules(pod)
    for port in pod.ports:
        free = draft.space.with_ports_free([port], draft.open)
        yield free, f"host port {port.number}/{port.protocol} is in use"
    for name, amount in demand(pod).items():
        if name not in GROWABLE:
            reason = "too many pods" if name == "pods" else f"not enough {name}"
            yield draft.space.having({name: amount}, draft.open), reason


def _why_not_grown(pod: Pod, position: int, draft: Draft) -> str:
    candidate = draft.candidates[position]
    growth = draft.shortfall(draft.need(pod, position), position)
    if growth.fits_in(draft.headroom(position)):
        return ""
    if not (candidate.size + growth).fits_in(candidate.largest.at_least(candidate.size)):
        return candidate.obstacle or f"it would not fit at the ceiling of {candidate.largest}"
    return candidate.obstacle or "the host has no room for the growth"
