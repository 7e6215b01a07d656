"""How many new nodes some pending pods would take. Where in doubt, more."""

import heapq
from bisect import bisect
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence
from itertools import groupby
from typing import NamedTuple

from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.resources import Amounts
from cloudprovider.growth.planner.new_nodes import NewNodes
from cloudprovider.growth.planner.nodesets import NodeSet, members
from cloudprovider.growth.planner.separation import Separation, Separations
from cloudprovider.growth.planner.space import Space, demand


class _Waiting(NamedTuple):
    turn: int
    pod: Pod
    choice: NodeSet


class _Parcel(NamedTuple):
    """Sorts in the order of packing: the largest first."""

    smallness: float
    name: str
    turn: int
    demand: Amounts
    separation: Separation
    pod: Pod


def nodes_for(pods: Sequence[Pod], templates: NewNodes, group: str, most: int) -> int:
    """Of a group's nodes, for the pods that are small enough, whatever else they ask of a node."""
    fitting = [pod for pod in pods if templates.large_enough(pod) & templates.only(group)]
    offered = templates[group].node.resources.allocatable
    packer = _Packer(fitting, offered, Separations(fitting, templates.namespaces))
    return packer.nodes(len(fitting), most)


class Backlog:
    """Pods in order, of which new nodes take the first.

    A question about some nodes costs the pods that those could hold, however many more wait.
    """

    def __init__(self, pods: Sequence[Pod], templates: NewNodes) -> None:
        self._templates = templates
        self._separations = Separations(pods, templates.namespaces)
        self._queues: dict[NodeSet, deque[_Waiting]] = defaultdict(deque)
        for turn, pod in enumerate(pods):
            choice = templates.taking(pod)
            self._queues[choice].append(_Waiting(turn, pod, choice))

    @property
    def left(self) -> list[Pod]:
        return [each.pod for each in heapq.merge(*self._queues.values())]

    def nodes_needed(self, group: str, most: int) -> int:
        """For all the pods that the group's nodes would take, counting no further than `most`."""
        head, fitting = self._head(group, most)
        return most if len(head) < fitting else self._packer(group, head).nodes(len(head), most)

    def serve(self, group: str, nodes: int) -> None:
        """Leave out the first pods, as many as so many of the group's nodes hold."""
        head, fitting = self._head(group, nodes)
        packer = self._packer(group, head)

        def needed(pods: int) -> int:
            return nodes + 1 if pods > len(head) else packer.nodes(pods, nodes + 1)

        for each in head[: bisect(range(1, fitting + 1), nodes, key=needed)]:
            self._queues[each.choice].popleft()

    def _packer(self, group: str, head: Sequence[_Waiting]) -> "_Packer":
        return _Packer([each.pod for each in head], self._offered(group), self._separations)

    def _offered(self, group: str) -> Amounts:
        return self._templates[group].node.resources.allocatable

    def _head(self, group: str, nodes: int) -> tuple[list[_Waiting], int]:
        """The first pods that fit, until no packing could hold them; and how many fit in all."""
        node, offered = self._templates.only(group), self._offered(group)
        queues = [queue for choice, queue in self._queues.items() if choice & node and queue]
        head, used = list[_Waiting](), Counter[Hashable]()
        for each in heapq.merge(*queues):
            taken = offered if _takes_a_node(each.pod) else demand(each.pod)
            for name, amount in taken.items():
                used[name] += amount
            if any(used[name] > max(nodes * offered[name], 0) for name in taken):
                break
            scarce = self._most_on_a_node(each.pod)
            used.update(scarce.keys())
            if any(used[what] > nodes * most for what, most in scarce.items()):
                break
            head.append(each)
        return head, sum(map(len, queues))

    def _most_on_a_node(self, pod: Pod) -> dict[Hashable, int]:
        """Its host ports, and the rules by which it keeps away from its like."""
        traits, limits = self._separations.of(pod)
        scarce: dict[Hashable, int] = dict.fromkeys(pod.ports, 1)
        scarce.update(((trait, most), most) for trait, most in limits.items() if trait in traits)
        return scarce


def _takes_a_node(pod: Pod) -> bool:
    return bool(pod.needs.unmodelled)


class _Packer:
    """First fit, largest first. A pod with unmodelled rules takes a node."""

    def __init__(self, pods: Sequence[Pod], offered: Amounts, separations: Separations) -> None:
        self._offered, self._separations = offered, separations
        self._parcels = sorted(
            self._parcel(turn, pod) for turn, pod in enumerate(pods) if not _takes_a_node(pod)
        )

    def _parcel(self, turn: int, pod: Pod) -> _Parcel:
        needed = demand(pod)
        share = max(amount / self._offered[name] for name, amount in needed.items())
        return _Parcel(-share, str(pod), turn, needed, self._separations.of(pod), pod)

    def nodes(self, pods: int, most: int) -> int:
        """For the first so many pods, counting no further than `most`."""
        parcels = [each for each in self._parcels if each.turn < pods]
        alone = pods - len(parcels)
        if (nodes := min(most - alone, len(parcels))) <= 0:
            return min(alone, most)
        alike = groupby(parcels, lambda each: (each.demand, each.pod.ports, each.separation))
        runs = [list(run) for _, run in alike]
        space, used = Space([self._offered] * nodes, (run[0].pod for run in runs)), 0
        traits_on = defaultdict[int, Counter[Hashable]](Counter)
        for run in runs:
            needed, ports, left = run[0].demand, run[0].pod.ports, len(run)
            separation = run[0].separation
            options = members(space.with_ports_free(ports, space.having(needed, (1 << nodes) - 1)))
            while left:
                if (position := next(options, None)) is None:
                    return most
                if not (places := separation.places(traits_on[position], 1 if ports else left)):
                    continue
                free = space.free[position]
                count = min(places, *(free[name] // each for name, each in needed.items()))
                space.take(position, {name: count * each for name, each in needed.items()})
                space.take_ports(position, ports)
                traits_on[position].update(dict.fromkeys(separation.traits, count))
                left, used = left - count, max(used, position + 1)
        return used + alone
