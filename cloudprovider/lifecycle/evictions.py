"""What a drain does between the cordon and the machine's end."""

from dataclasses import dataclass, field

from cloudprovider import clock
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.slots import Slot
from cloudprovider.kube import Cluster, KubeError
from cloudprovider.runtime.context import Context

EVICT_EVERY = 1.0
# The scheduler may still bind a pod that it placed just before it saw our cordon or taint.
BINDINGS_SETTLE = 2.0
# As kubectl does, where a refusal names no time.
_AFTER_REFUSAL = 5
# A dead kubelet never confirms that a pod has stopped.
_BEYOND_GRACE = 30
_WAIT_FOR_DETACH = 2 * 60


@dataclass
class Evictions:
    """One drain of one node. After a restart a new one starts over, which does no harm."""

    _context: Context
    _doomed: set[str] = field(default_factory=set)
    """The UIDs of the pods that have to go."""
    _evicted: set[str] = field(default_factory=set)
    """The workloads that have lost a pod here."""
    _refusals: dict[str, tuple[float, str]] = field(default_factory=dict)
    _cordoned_at: float | None = None
    _emptied_at: float | None = None

    def advance(self, slot: Slot, deadline: float) -> str | None:
        """Make one round. Return what the drain waits for, or None once it is done."""
        kube, node = self._context.kube, self._context.node_of(slot)
        if kube and not kube.is_current:
            return kube.why_not_current
        if kube and node is None and kube.nodes.get(slot.name):
            return f"Node {slot.name} has another provider ID; drain it yourself, and use --force"
        if kube is None or node is None:
            return None
        # The watch may still show the cordon of an earlier drain, which has been lifted since.
        if not (node.unschedulable and (node := kube.fetch_node(node)) and node.unschedulable):
            self._cordoned_at = None
            return "the Node is not cordoned yet"
        now = self._context.now()
        self._cordoned_at = self._cordoned_at or now
        is_settled = now >= min(self._cordoned_at + BINDINGS_SETTLE, deadline - EVICT_EVERY)
        pods = kube.fetch_pods_on(node)
        # One that ignores the cordon comes back as often as it is evicted.
        self._doomed |= {
            pod.uid for pod in pods if not (pod.stays_with_node or pod.workload in self._evicted)
        }
        if going := [pod for pod in pods if pod.uid in self._doomed and not self._is_lost(pod)]:
            return self._evict(kube, going)
        return self._detaching(node, pods, deadline) if is_settled else "pods may still arrive"

    def _is_lost(self, pod: Pod) -> bool:
        end = pod.deleted_by
        return end is not None and self._context.now() >= clock.from_wall(end) + _BEYOND_GRACE

    def _evict(self, kube: Cluster, going: list[Pod]) -> str:
        """Critical pods go last, because the others may need them in order to stop."""
        waits: list[str] = []
        for pod in [pod for pod in going if not pod.critical] or going:
            if pod.deleted_by is None and (refusal := self._try(kube, pod)):
                waits.insert(0, f"pod {pod}: {refusal}")
            else:
                waits.append(f"pod {pod} is stopping")
        return waits[0] + (f" (and {len(going) - 1} more)" if len(going) > 1 else "")

    def _try(self, kube: Cluster, pod: Pod) -> str:
        """A refusal, by a budget, a webhook or a terminating namespace, holds up no other pod."""
        now = self._context.now()
        again_at, refusal = self._refusals.get(pod.uid, (now, ""))
        if now < again_at:
            return refusal
        try:
            kube.evict(pod)
        except KubeError as error:
            if not error.status:
                raise
            self._refusals[pod.uid] = now + (error.retry_after or _AFTER_REFUSAL), str(error)
            return str(error)
        self._evicted.add(pod.workload)
        return ""

    def _detaching(self, node: Node, left: list[Pod], deadline: float) -> str | None:
        """A volume that goes down with its machine is kept from its next pod for six minutes."""
        now = self._context.now()
        self._emptied_at = self._emptied_at or now
        if not node.ready or now > min(self._emptied_at + _WAIT_FOR_DETACH, deadline):
            return None
        staying = min(sum(pod.claim_count for pod in left), node.volumes_in_use)
        count = node.volumes_attached - staying
        return f"{count} volume(s) are being detached" if count > 0 else None
