"""The resources and host ports that are free on each node, as pods are put there."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from cloudprovider.fleet.k8s.pods import ANY_ADDRESS, HostPort, Pod
from cloudprovider.fleet.k8s.resources import Amounts
from cloudprovider.growth.planner.nodesets import Gauge, NodeSet
from cloudprovider.sdk import GiB


def demand(pod: Pod) -> Amounts:
    """A request of zero fits even on a node that is overcommitted."""
    return {name: amount for name, amount in pod.wanted.items() if amount} | {"pods": 1}


def weight(amounts: Amounts) -> float:
    """One scale for CPU and memory, at the 4 GiB to a CPU of general-purpose machines."""
    return amounts.get("cpu", 0) / 1000 + amounts.get("memory", 0) / (4 * GiB)


class Space:
    """Can be asked about the demands of `pods` only."""

    def __init__(self, free: Sequence[Amounts], pods: Iterable[Pod]) -> None:
        self.free = [defaultdict(int, amounts) for amounts in free]
        self.asked: dict[str, set[int]] = defaultdict(set)
        # A workload's pods share one object for their requests.
        for pod in {id(pod.wanted): pod for pod in pods}.values():
            for name, amount in demand(pod).items():
                self.asked[name].add(amount)
        self._gauges = {
            name: Gauge([amounts.get(name, 0) for amounts in free], asked)
            for name, asked in self.asked.items()
        }
        self._ports: dict[tuple[int, str], dict[str, NodeSet]] = defaultdict(dict)

    def having(self, amounts: Amounts, among: NodeSet) -> NodeSet:
        for name, amount in amounts.items():
            among &= self._gauges[name].at_least(amount)
        return among

    def with_ports_free(self, ports: Iterable[HostPort], among: NodeSet) -> NodeSet:
        for port in ports:
            for address, nodes in self._ports[port.number, port.protocol].items():
                if address == port.address or ANY_ADDRESS in (address, port.address):
                    among &= ~nodes
        return among

    def add(self, position: int, amounts: Amounts) -> None:
        free = self.free[position]
        for name, amount in amounts.items():
            free[name] += amount
            if name in self._gauges:
                self._gauges[name].set(position, free[name])

    def take(self, position: int, amounts: Amounts) -> None:
        self.add(position, {name: -amount for name, amount in amounts.items()})

    def take_ports(self, position: int, ports: Iterable[HostPort]) -> None:
        for port in ports:
            users = self._ports[port.number, port.protocol]
            users[port.address] = users.get(port.address, 0) | 1 << position
