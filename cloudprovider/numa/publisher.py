"""Keeps a NodeResourceTopology for each node of the groups that ask for one."""

import structlog

from cloudprovider.fleet.k8s.names import GROUP_LABEL
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.slots import Slot
from cloudprovider.kube import Cluster, KubeError
from cloudprovider.numa.kubelets import KubeletSettings
from cloudprovider.numa.objects import Published, Topologies
from cloudprovider.numa.zones import Topology, mistakes, presumed_attributes, zones_of
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import SOON, Controller

log = structlog.get_logger()

# On a Node that may have an object of ours. It tells us, with no request, that a group opted out
# while we were down.
_MARK = "hotnode/topology"
# Our own writes keep the copy current. Listing again finds what others have done.
_LIST_EVERY = 30.0
_FIRST_RETRY = 0.5
_WORK = "NUMA topology"
_NO_CRD = "the NodeResourceTopology CRD (v1alpha2) is not installed"
_NOT_OURS = "someone else has written its NodeResourceTopology, so that is left alone"


class TopologyPublisher(Controller):
    def __init__(self, context: Context, kube: Cluster) -> None:
        self._context, self._kube = context, kube
        self._cluster = context.fleet.cluster
        self._topologies = Topologies(kube.api, self._cluster)
        self._kubelets = KubeletSettings(context, kube.api)
        self._objects: dict[str, Published] = {}
        self._list_at = self._retry_at = 0.0
        self._backoff, self._problem = _FIRST_RETRY, ""
        self._warned: dict[str, list[str]] = {}

    def wants(self, slot: Slot) -> bool:
        group = self._context.fleet.groups.get(slot.record.group)
        return group is not None and group.settings.numa.publish_topology

    def reconcile(self) -> float | None:
        now, groups = self._context.now(), self._context.fleet.groups
        if not self._kube.nodes.is_current or now < self._retry_at:
            return None
        opted_in = {name: g for name, g in groups.items() if g.settings.numa.publish_topology}
        marked = [n for n in self._kube.nodes.all() if n.annotations.get(_MARK) == self._cluster]
        if not (opted_in or marked or any(old.topology for old in self._objects.values())):
            self._objects, self._list_at = {}, 0
            self._context.runtime.stalls.note(_WORK, None)
            return None
        try:
            if now >= self._list_at:
                found = self._topologies.all()
                self._objects, self._list_at = found or {}, now + _LIST_EVERY
                if found is None and opted_in:
                    raise KubeError(_NO_CRD)
            self._sync(opted_in, marked)
        except KubeError as error:
            self._rest_after(error)
            return self._retry_at - self._context.now()
        self._backoff, self._problem = _FIRST_RETRY, ""
        self._context.runtime.stalls.note(_WORK, None)
        return SOON if self._kubelets.is_busy else None

    def _rest_after(self, error: KubeError) -> None:
        lost_a_race = error.status in (404, 409)
        self._context.runtime.stalls.note(_WORK, None if lost_a_race else error)
        if not lost_a_race and str(error) != self._problem:
            self._problem = str(error)
            log.warning("cannot publish NUMA topology", error=self._problem)
        self._list_at, self._retry_at = 0, self._context.now() + self._backoff
        self._backoff = min(2 * self._backoff, _LIST_EVERY)

    def _sync(self, opted_in: dict[str, Group], marked: list[Node]) -> None:
        members = [
            (slot, node)
            for group in opted_in
            for slot in self._context.fleet.members(group)
            if (node := self._context.node_of(slot))
        ]
        for old in list(self._objects.values()):
            if old.topology and not self._is_wanted(self._kube.nodes.get(old.name), opted_in):
                self._topologies.delete(old)
                del self._objects[old.name]
        for node in marked:
            if not self._is_wanted(node, opted_in):
                self._mark(node, None)
        self._warned = {node.uid: self._warn(slot, node) for slot, node in members}
        ours = [(slot, node) for slot, node in members if not self._is_foreign(node)]
        self._kubelets.follow([node for _, node in ours])
        for slot, node in ours:
            self._publish(slot, opted_in[slot.record.group], node)

    def _is_wanted(self, node: Node | None, opted_in: dict[str, Group]) -> bool:
        if node is None:
            return False
        slot = self._context.fleet.slots.with_id(node.provider_id)
        return (slot.record.group if slot else node.labels.get(GROUP_LABEL)) in opted_in

    def _is_foreign(self, node: Node) -> bool:
        return node.name in self._objects and self._objects[node.name].topology is None

    def _warn(self, slot: Slot, node: Node) -> list[str]:
        problems = [_NOT_OURS] if self._is_foreign(node) else mistakes(node)
        for problem in problems:
            if problem not in self._warned.get(node.uid, ()):
                self._context.report(slot, "TopologyProblem", problem, warning=True)
        return problems

    def _publish(self, slot: Slot, group: Group, node: Node) -> None:
        old = self._objects.get(node.name)
        before = old.topology if old and old.node_uid == node.uid else None
        wanted = self._describe(slot, group, node, before)
        if wanted and node.annotations.get(_MARK) != self._cluster:
            self._mark(node, self._cluster)
        if wanted and wanted != before:
            self._objects[node.name] = self._topologies.save(node, wanted, old)

    def _describe(
        self, slot: Slot, group: Group, node: Node, before: Topology | None
    ) -> Topology | None:
        """What is not known just now stays as it was published."""
        zones = zones_of(slot, node, self._context.balloon_of(slot))
        zones = zones or (before.zones if before else None)
        if zones is None or self._kubelets.is_awaited(node):
            return None
        if (said := self._kubelets.of(node)) is not None:
            return Topology(zones, said, from_kubelet=True)
        if before and before.from_kubelet and self._kubelets.permitted:
            return Topology(zones, before.attributes, from_kubelet=True)
        published = before.attributes if before else {}
        return Topology(zones, presumed_attributes(slot, group, node, published))

    def _mark(self, node: Node, value: str | None) -> None:
        self._kube.patch_node(node, {"metadata": {"annotations": {_MARK: value}}})
