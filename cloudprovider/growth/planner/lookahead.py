"""What the pods that follow a pod will need, so that one resize can be chosen to serve them all."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from cloudprovider.fleet.k8s.resources import Amounts, total
from cloudprovider.growth.planner.nodesets import NodeSet


class _Queue:
    """The needs of the pods that have the same choice of nodes. Most queues are never asked."""

    def __init__(self) -> None:
        self.needs: list[Amounts] = []

    @cached_property
    def running_totals(self) -> list[Amounts]:
        return list(accumulate([{}, *self.needs], lambda a, b: total([a, b])))


class Burst(NamedTuple):
    """A pod, and those after it in its queue."""

    queue: _Queue
    start: int

    @property
    def pods(self) -> int:
        return len(self.queue.needs) - self.start

    def need(self, pods: int) -> Amounts:
        totals = self.queue.running_totals
        before, after = totals[self.start], totals[self.start + pods]
        return {n: more for n, amount in after.items() if (more := amount - before.get(n, 0))}


def bursts(pods: Iterable[tuple[NodeSet, Amounts]]) -> list[Burst]:
    """For each pod, which is given as its choice of nodes and its need."""
    queues, found = defaultdict[NodeSet, _Queue](_Queue), []
    for choice, need in pods:
        queue = queues[choice]
        found.append(Burst(queue, len(queue.needs)))
        queue.needs.append(need)
    return found
