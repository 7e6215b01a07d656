"""Tells each loop of the changes that concern it."""

from collections.abc import Iterable

from cloudprovider.fleet.balloons import Balloon
from cloudprovider.fleet.changes import Change
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.kube import Cluster
from cloudprovider.runtime.loops import Loop
from cloudprovider.runtime.store import StateStore


class Dispatcher:
    def __init__(self, state: StateStore) -> None:
        self._state = state
        self.loops: list[Loop] = []

    def slots_changed(self, names: Iterable[str]) -> None:
        slots = self._state.fleet.slots
        if offered := [(name, slots.get(name)) for name in names]:
            for loop in self.loops:
                loop.offer(offered)

    def fleet_changed(self, change: Change) -> None:
        self.slots_changed(change.affected())
        for loop in self.loops:
            if loop.controller.is_woken_by(change):
                loop.queue.wake()

    def node_changed(self, node: Node | None) -> None:
        """None says that any may have. By name too, for a Node with the wrong provider ID."""
        slots = self._state.fleet.slots
        if node is None:
            self.slots_changed(slots)
        else:
            found = *map(slots.with_id, node.identities), slots.get(node.name)
            self.slots_changed({slot.name for slot in found if slot})

    def balloon_changed(self, kube: Cluster, balloon: Balloon | None) -> None:
        if balloon is None:
            self.node_changed(None)
        elif node := kube.nodes.get(balloon.node):
            self.node_changed(node)
