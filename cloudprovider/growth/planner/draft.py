"""The cluster as it would be, given the growths and placements decided so far."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.resources import Amounts, amounts_of, largest, total
from cloudprovider.fleet.k8s.volumes import Volumes
from cloudprovider.fleet.placement import NOTHING
from cloudprovider.fleet.slots import HostKey
from cloudprovider.growth.planner.filters.attach_limits import AttachLimits
from cloudprovider.growth.planner.filters.binding import Bindings
from cloudprovider.growth.planner.filters.matching import Matcher, Rule, passing_all
from cloudprovider.growth.planner.filters.topology import Topology, kind_of
from cloudprovider.growth.planner.model import Candidate, Surroundings
from cloudprovider.growth.planner.nodesets import EVERY_NODE, Gauge, NodeSet, node_set
from cloudprovider.growth.planner.space import Space, demand, weight
from cloudprovider.sdk import Size

GROWABLE = ("cpu", "memory")


def identity(pod: Pod) -> tuple[str, str, str]:
    return pod.namespace, pod.name, pod.uid


def why_closed(node: Node) -> str:
    if node.being_deleted:
        return "being deleted"
    if node.unschedulable:
        return "cordoned"
    return "" if node.ready else "not Ready"


class Draft:
    """Nodes go by position, and those with the most room come first.

    Those of the surroundings come last, and are never `open`.
    """

    def __init__(
        self,
        candidates: Iterable[Candidate],
        room: Mapping[HostKey, Size],
        pods: Sequence[Pod],
        volumes: Volumes,
        around: Surroundings,
    ) -> None:
        ranked = sorted(
            ((each, _free(each)) for each in candidates),
            key=lambda pair: (-weight(pair[1]), pair[0].machine),
        )
        self.candidates = [each for each, _ in ranked]
        self.sizes = [each.size for each in self.candidates]
        self.positions = {each.node.name: at for at, each in enumerate(self.candidates)}
        self.open = node_set(not why_closed(each.node) for each in self.candidates)
        self.matcher = Matcher([*(each.node for each in self.candidates), *around.nodes])
        pods_on = [*(each.pods for each in self.candidates), *around.pods_on]
        reserved = (pod for each in self.candidates for pod in each.reserved_for)
        coming = [pod for pod in (*pods, *reserved) if not pod.node]
        self._topology = Topology(self.matcher, pods_on, around.namespaces, coming)
        self._bindings = Bindings(self.matcher, pods_on, volumes)
        self._attach_limits = AttachLimits(self.candidates, volumes, pods)
        dependent = {kind_of(pod): pod for pod in coming if pod.depends_on_others}
        self._at_first = {kind: self._topology.allowed(pod) for kind, pod in dependent.items()}
        self.space = Space([free for _, free in ranked], pods)
        self.reservations: dict[tuple[str, str, str], int] = {}
        self._room = {host: left.at_least(NOTHING) for host, left in room.items()}
        self._admitted: set[tuple[str, str, str]] = set()
        self._newcomers: NodeSet = 0
        self._reach: dict[str, Gauge] = {}
        if any(pod.ports for pod in pods):
            for position, each in enumerate(self.candidates):
                self.space.take_ports(position, [port for pod in each.pods for port in pod.ports])
        for position, each in enumerate(self.candidates):
            if each.reserved_for:
                self._keep_reservations(position, each)
        reach = [self._reach_of(position) for position in range(len(ranked))]
        for name in GROWABLE:
            self._reach[name] = Gauge([each[name] for each in reach], self.space.asked[name])

    def rules(self, pod: Pod) -> Iterator[Rule]:
        """Those whose verdict changes as other pods are put on nodes."""
        yield from self._topology.rules(pod)
        if pod.claims:
            yield from self._bindings.rules(pod)
            yield from self._attach_limits.rules(pod)

    def admitting(self, pod: Pod, among: NodeSet) -> NodeSet:
        return among & passing_all(self.rules(pod)) if among and not pod.node else among

    def follows_others(self, pod: Pod, position: int) -> bool:
        """Whether it may go there only after pods that are not bound yet."""
        return not self._at_first.get(kind_of(pod), EVERY_NODE) >> position & 1

    def need(self, pod: Pod, position: int) -> Amounts:
        """The CPU and memory that must be free on a node. A resize may need less than nothing."""
        need = {name: pod.wanted[name] for name in GROWABLE if pod.wanted.get(name)}
        if pod.resize is None:
            return need
        # The scheduler already counts a Deferred resize, but kubelet gives that room to whichever
        # resize fits. Only a pod on its way here makes the scheduler's count matter.
        lent = [] if self._newcomers >> position & 1 else self._unadmitted(pod, position)
        counted = total([pod.requests, *lent])
        return {name: amount - counted.get(name, 0) for name, amount in need.items()}

    def shortfall(self, need: Amounts, position: int) -> Size:
        """The least growth, in whole CPUs and memory steps, after which `need` is free."""
        free, step = self.space.free[position], self.candidates[position].memory_step or 1
        cpu, memory = (max(need[n] - free[n], 0) if n in need else 0 for n in GROWABLE)
        return Size(-(-cpu // 1000), memory + -memory % step)

    def headroom(self, position: int) -> Size:
        """How much more a node may grow."""
        candidate = self.candidates[position]
        if candidate.obstacle:
            return NOTHING
        size, ceiling = self.sizes[position], candidate.largest
        cpu, memory = max(ceiling.cpu - size.cpu, 0), max(ceiling.memory - size.memory, 0)
        if (room := self._room.get(candidate.host)) is not None:
            cpu, memory = min(cpu, room.cpu), min(memory, room.memory)
        return Size(cpu, memory - memory % (candidate.memory_step or 1))

    def reaching(self, need: Amounts, among: NodeSet) -> NodeSet:
        """The nodes that could free `need` when last measured. Their hosts may since be fuller."""
        for name, amount in need.items():
            among &= self._reach[name].at_least(amount)
        return among

    def measure(self, position: int) -> None:
        reach = self._reach_of(position)
        for name, gauge in self._reach.items():
            gauge.set(position, reach[name])

    def grow(self, position: int, growth: Size) -> None:
        self.sizes[position] += growth
        self.space.add(position, amounts_of(growth))
        if (host := self.candidates[position].host) in self._room:
            self._room[host] -= growth

    def put(self, pod: Pod, position: int) -> None:
        if pod.resize:
            self._admitted.add(identity(pod))
            self.space.take(position, _less(largest(pod.wanted, pod.requests), pod.requests))
        else:
            self._newcomers |= 1 << position
            self.space.take(position, demand(pod))
            self.space.take_ports(position, pod.ports)
            self._topology.add(pod, position)
            if pod.claims:
                self._bindings.add(pod, position)
                self._attach_limits.add(pod, position)
        self.measure(position)

    def _keep_reservations(self, position: int, candidate: Candidate) -> None:
        # Readiness does not count, as a resize restarts kubelet.
        if candidate.node.being_deleted or candidate.node.unschedulable:
            return
        bound = {identity(pod): pod for pod in candidate.pods}
        for reserved_for in candidate.reserved_for:
            key = identity(reserved_for)
            self.reservations[key] = position
            pod = bound.get(key, reserved_for)
            if not pod.node or (pod.resize and key in bound):
                self.put(pod, position)

    def _unadmitted(self, pod: Pod, position: int) -> list[Amounts]:
        """What the scheduler counts for the node's other pending resizes, and kubelet does not."""
        return [
            _less(other.requests, other.resize.allocated)
            for other in self.candidates[position].pods
            if other.resize
            and identity(other) not in self._admitted
            and identity(other) != identity(pod)
        ]

    def _reach_of(self, position: int) -> Amounts:
        free, more = self.space.free[position], amounts_of(self.headroom(position))
        return {name: free[name] + more[name] for name in GROWABLE}


def _free(candidate: Candidate) -> Amounts:
    used = total([pod.requests for pod in candidate.pods])
    return _less(candidate.allocatable, {**used, "pods": len(candidate.pods)})


def _less(amounts: Amounts, taken: Amounts) -> Amounts:
    return {name: amount - taken.get(name, 0) for name, amount in amounts.items()}
