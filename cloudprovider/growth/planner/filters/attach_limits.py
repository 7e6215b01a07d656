"""How many more volumes each CSI driver can attach to each node."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.volumes import Attachment, Volumes
from cloudprovider.growth.planner.filters.matching import Rule
from cloudprovider.growth.planner.model import Candidate
from cloudprovider.growth.planner.nodesets import Gauge, Layers, NodeSet

_NO_LIMIT = 2**31


class _Driver:
    def __init__(self, limits: list[int], most_asked: int) -> None:
        self._free = limits
        self._gauge = Gauge(limits, range(most_asked + 1))
        self._attached: dict[str, set[int]] = defaultdict(set)

    def attach(self, handle: str, position: int) -> None:
        if position not in self._attached[handle]:
            self._attached[handle].add(position)
            self.occupy(position)

    def occupy(self, position: int) -> None:
        self._free[position] -= 1
        self._gauge.set(position, self._free[position])

    def has(self, handle: str, position: int) -> bool:
        return position in self._attached.get(handle, ())

    def taking(self, handles: Sequence[str]) -> NodeSet:
        """A volume that another pod on the node uses takes no second place."""
        there = Layers(sum(1 << at for at in self._attached.get(each, ())) for each in handles)
        nodes = there.at_least(len(handles))
        for shared in range(len(handles)):
            nodes |= there.at_least(shared) & self._gauge.at_least(len(handles) - shared)
        return nodes


class AttachLimits:
    """Can be asked about `pods` only."""

    def __init__(
        self, candidates: Sequence[Candidate], volumes: Volumes, pods: Iterable[Pod]
    ) -> None:
        self._candidates, self._volumes = candidates, volumes
        self._most_asked = max((len(pod.claims) for pod in pods), default=0)

    def rules(self, pod: Pod) -> Iterator[Rule]:
        handles: dict[str, list[str]] = defaultdict(list)
        for driver, handle in self._attachments(pod) if self._drivers else ():
            handles[driver].append(handle)
        for name in sorted(handles.keys() & self._drivers.keys()):
            yield self._drivers[name].taking(handles[name]), f"{name} can attach no more volumes"

    def add(self, pod: Pod, position: int) -> None:
        if self._most_asked:
            self._attach(self._drivers, pod, position)

    @cached_property
    def _drivers(self) -> dict[str, _Driver]:
        """Those that have a limit on some node."""
        limits = [self._volumes.attach_limits(each.node.name) or {} for each in self._candidates]
        drivers = {
            name: _Driver([each.get(name, _NO_LIMIT) for each in limits], self._most_asked)
            for name in {name for each in limits for name in each}
        }
        for position, candidate in enumerate(self._candidates):
            if limits[position]:
                for pod in candidate.pods:
                    self._attach(drivers, pod, position)
                # The scheduler counts what is yet to be detached, even against a pod that wants it.
                for name, handle in self._attached_to(candidate):
                    if name in drivers and not drivers[name].has(handle, position):
                        drivers[name].occupy(position)
        return drivers

    def _attach(self, drivers: dict[str, _Driver], pod: Pod, position: int) -> None:
        for name, handle in self._attachments(pod) if pod.claims else ():
            if name in drivers:
                drivers[name].attach(handle, position)

    def _attachments(self, pod: Pod) -> set[Attachment]:
        return set(filter(None, map(self._volumes.attachment, pod.claim_keys)))

    def _attached_to(self, candidate: Candidate) -> set[Attachment]:
        names = (each.volume for each in self._volumes.attached(candidate.node.name))
        return {v.attachment for v in map(self._volumes.volume, names) if v and v.attachment}
