"""Prometheus metrics. Gauges are worked out from the state at each scrape."""

from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from cloudprovider.fleet import status
from cloudprovider.fleet.placement import free_room
from cloudprovider.fleet.slot_map import Trait
from cloudprovider.fleet.state import Fleet
from cloudprovider.kube import Cluster
from cloudprovider.runtime.stalls import Stalls
from cloudprovider.runtime.store import StateStore

_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640)
# A counter that is born at 3 has not increased, so those that alerts watch start at 0.
_ALERTED = ("LaunchFailed", "ResizeFailed", "ReplacementFailed")


class Metrics(Collector):
    def __init__(self, state: StateStore, kube: Cluster | None, stalls: Stalls) -> None:
        self._state, self._kube, self._stalls = state, kube, stalls
        self.calls: dict[tuple[str, str], int] = defaultdict(int)
        """By method and status. A plain dict, because a Counter's lock would tax every read."""
        self.registry = registry = CollectorRegistry()
        # First, because collecting adds series to `events`.
        registry.register(self)
        self.launch_seconds = Histogram(
            "hotnode_launch_phase_seconds",
            "Time that a launch spent in each phase: queue, create and join.",
            ["group", "phase"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.resize_seconds = Histogram(
            "hotnode_resize_phase_seconds",
            "Time that a resize spent in each step.",
            ["group", "phase"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.backend_errors = Counter(
            "hotnode_backend_errors",
            "Backend calls that failed.",
            ["backend", "operation", "kind"],
            registry=registry,
        )
        self.events = Counter(
            "hotnode_events",
            "Things that happened to machines, by the reason of their Event.",
            ["group", "reason"],
            registry=registry,
        )
        ProcessCollector(registry=registry)

    def collect(self) -> Iterator[Metric]:
        calls = CounterMetricFamily("hotnode_calls", "gRPC calls.", labels=["method", "code"])
        for labels, count in list(self.calls.items()):
            calls.add_metric(labels, count)
        yield calls
        fleet = self._state.fleet
        for group, reason in product(fleet.groups, _ALERTED):
            self.events.labels(group, reason)
        yield from _groups(fleet)
        yield from _upkeep(fleet)
        yield from _hosts(fleet)
        yield _gauge("paused", "1 for each pause.", ["scope"], (([s], 1) for s in fleet.pauses))
        rejected = [((), bool(fleet.config_error))]
        yield _gauge("config_rejected", "1 while the config file is not in force.", [], rejected)
        stalled = [((), len(self._stalls.all()))]
        yield _gauge("stalled", "Kinds of background work that cannot go on.", [], stalled)
        if self._kube:
            current = [((), self._kube.is_current)]
            yield _gauge("kubernetes_up", "1 while Nodes and Pods are being watched.", [], current)


def _groups(fleet: Fleet) -> Iterator[Metric]:
    slots = Tally({(group, state): 0 for group in fleet.groups for state in status.STATES})
    adopted: Tally[tuple[str, str]] = Tally()
    for slot in fleet.slots.values():
        tally = adopted if slot.record.adopted else slots
        tally[slot.record.group, status.state_of(fleet, slot)] += 1
    yield _gauge("slots", "Slots by state.", ["group", "state"], slots.items())
    yield _gauge("adopted", "Adopted machines by state.", ["group", "state"], adopted.items())
    groups = [([name], group.settings) for name, group in fleet.groups.items()]
    yield _gauge("group_max_size", "maxSize.", ["group"], ((g, s.max_size) for g, s in groups))
    capacities = [([name], fleet.capacity(name)) for name in fleet.groups]
    minimums = ((group, capacity.min_size) for group, capacity in capacities)
    yield _gauge("group_min_size", "minSize, as a schedule has it now.", ["group"], minimums)
    pools = ((group, capacity.standby) for group, capacity in capacities)
    yield _gauge("group_standby_wanted", "Standby nodes to keep now.", ["group"], pools)
    cells = ((g, s.numa.cells) for g, s in groups)
    yield _gauge("group_numa_cells", "NUMA cells of a new machine.", ["group"], cells)
    limits = ((g, s.kubelet.max_allowable_numa_nodes) for g, s in groups)
    yield _gauge("group_numa_limit", "Kubelet's max-allowable-numa-nodes.", ["group"], limits)


def _upkeep(fleet: Fleet) -> Iterator[Metric]:
    ailing = Tally(s.record.group for s in fleet.slots.having(Trait.UNHEALTHY) if s.is_kept)
    unhealthy = (([group], ailing[group]) for group in fleet.groups)
    yield _gauge("unhealthy", "Machines that are unhealthy.", ["group"], unhealthy)
    held = {group for group, progress in fleet.upkeep.items() if progress.brake}
    braked = (([group], group in held) for group in fleet.groups)
    yield _gauge("repair_braked", "1 while the repair brake holds.", ["group"], braked)
    stages = Tally(
        (slot.record.group, due.reason.value, due.stage or ("stuck" if due.stuck else "waiting"))
        for slot in fleet.slots.values()
        if (due := status.upkeep_of(fleet, slot))
    )
    labels = ["group", "reason", "stage"]
    yield _gauge("upkeep", "Machines that are due for upkeep.", labels, stages.items())


def _hosts(fleet: Fleet) -> Iterator[Metric]:
    labels, room = ["backend", "host"], free_room(fleet).items()
    answering = ((key, host.answering) for key, host in fleet.hosts.items())
    yield _gauge("host_up", "1 while the host answers.", labels, answering)
    yield _gauge("host_free_cpus", "vCPUs left to give.", labels, ((k, r.cpu) for k, r in room))
    memory = ((key, free.memory) for key, free in room)
    yield _gauge("host_free_memory_bytes", "Memory left to give.", labels, memory)
    disk = (
        (key, host.free_disk) for key, host in fleet.hosts.items() if host.free_disk is not None
    )
    yield _gauge("host_free_disk_bytes", "Space left in its pool.", labels, disk)


def _gauge(
    name: str, text: str, labels: list[str], samples: Iterable[tuple[Iterable[str], float]]
) -> Metric:
    gauge = GaugeMetricFamily(f"hotnode_{name}", text, labels=labels)
    for values, value in samples:
        gauge.add_metric(list(values), value)
    return gauge
