"""How far a grown node can step back without putting a pod at risk."""

from collections.abc import Sequence

from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.resources import largest, total
from cloudprovider.fleet.modes import JITTER
from cloudprovider.fleet.settings.kubelet import Kubelet
from cloudprovider.fleet.slots import Slot
from cloudprovider.resize.admission import aligned
from cloudprovider.sdk import ResizeLimits, Size


def needed_for_requests(slot: Slot, node: Node, pods: Sequence[Pod], limits: ResizeLimits) -> Size:
    """The smallest allowed size that holds the pods, also at kubelet's next start."""
    record = slot.record
    lowest = record.floor.at_least(record.initial).at_least(limits.smallest)
    requested = total(largest(pod.requests, pod.wanted) for pod in pods)
    offered = slot.mode.allocatable_at(record, node, lowest)
    cpu, memory = (max(requested.get(name, 0) - offered[name], 0) for name in ("cpu", "memory"))
    # Kubelet admits its pods again when it starts, against a MemTotal that may have moved.
    margin = JITTER + (lowest.memory + memory - record.initial.memory) // 50 if memory else 0
    size = aligned(slot, lowest + Size(-(-cpu // 1000), memory + margin), limits)
    return size.at_most(record.wanted)


def memory_needed_for_use(present: int, spare: int, kubelet: Kubelet) -> int:
    """What is in use, the eviction threshold, and a tenth more for use that is still rising."""
    threshold = kubelet.withheld("memory", present) - kubelet.reserved("memory")
    return (present - spare + threshold) * 11 // 10
