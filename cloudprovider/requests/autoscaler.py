"""What the autoscaler reads and asks for. Nothing here waits for a backend."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import structlog

from cloudprovider.fleet.k8s.names import GROUP_LABEL
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.growth.snapshot import GrowthSnapshot
from cloudprovider.requests import scaling
from cloudprovider.requests.views import View
from cloudprovider.runtime.context import Context
from cloudprovider.standby import waking

log = structlog.get_logger()

_LOOPS_TO_HIDE = 2


class AutoscalerRequests:
    """Each Refresh fixes the view, so that one loop of the autoscaler sees one world."""

    def __init__(self, context: Context, new_suffix: Callable[[], str]) -> None:
        self._context, self._new_suffix = context, new_suffix
        self._lock = threading.Lock()
        self._view = View(context.fleet)
        self._hidden_for: dict[str, int] = {}

    def view(self) -> View:
        if self._context.refreshes.autoscaler_present:
            return self._view
        with self._lock:
            stale = self._view.fleet is not self._context.fleet or self._view.hidden
            if stale and not self._context.refreshes.autoscaler_present:
                self._view = View(self._context.fleet)
            return self._view

    def refresh(self) -> None:
        with self._lock:
            view = View(self._context.fleet)
            hidden = self._hide(view)
            self._view = View(view.fleet, hidden) if hidden else view
            self._context.refreshes.note()

    def increase(self, group_id: str, delta: int) -> None:
        context = self._context

        def decide(fleet: Fleet) -> list[Slot]:
            now, unseen = context.now(), len(waking.woken_for_pods(fleet, group_id))
            slots = scaling.increase(fleet, group_id, delta, now, self._new_suffix, surge=unseen)
            if context.kube is None:
                return slots
            slots = GrowthSnapshot(context, context.kube, fleet).holding(slots)
            return waking.sleepers_first(fleet, slots, context.node_of, now)

        added = context.state.commit_slots(decide)
        held = sum(slot.phase is Phase.HELD for slot in added)
        woken = sum(slot.waking is not None for slot in added)
        log.info(
            "the autoscaler adds machines", group=group_id, count=delta, held=held, woken=woken
        )
        self._show(lambda view: (slot for slot in added if not view.slot_of("", slot.name)))

    def decrease(self, group_id: str, delta: int) -> None:
        def decide(fleet: Fleet) -> list[Slot]:
            # Where the backend picks the provider ID, only a listing can say whose such a Node is.
            has_stray = self._may_have_stray_node(fleet, group_id)

            def may_have_node(slot: Slot) -> bool:
                return self._has_node(slot.id) or (has_stray and slot.may_have_been_made)

            return scaling.decrease(fleet, group_id, delta, may_have_node)

        withdrawn = self._context.state.commit_slots(decide)
        log.info("the autoscaler withdraws launches", group=group_id, count=len(withdrawn))
        self._show_deleting(lambda view: (view.fleet.slots.get(slot.name) for slot in withdrawn))

    def delete_nodes(self, group_id: str, nodes: Sequence[scaling.NodeRef]) -> None:
        nodes = [replace(n, provider_id=n.provider_id or self._id_of(n.name)) for n in nodes]
        for slot in self._context.state.commit_slots(
            lambda fleet: scaling.delete_nodes(fleet, group_id, nodes, self._has_node)
        ):
            log.info("the autoscaler deletes it", machine=slot.name)
        self._show_deleting(lambda view: (view.slot_of(n.provider_id, n.name) for n in nodes))

    def _has_node(self, provider_id: str) -> bool:
        kube = self._context.kube
        return bool(kube and kube.node_with_id(provider_id))

    def _may_have_stray_node(self, fleet: Fleet, group: str) -> bool:
        if (kube := self._context.kube) is None:
            return False
        return not kube.nodes.is_current or any(
            node.labels.get(GROUP_LABEL) == group and not fleet.slots.with_id(node.provider_id)
            for node in kube.nodes.all()
        )

    def _id_of(self, node_name: str) -> str:
        kube = self._context.kube
        return node.provider_id if kube and (node := kube.nodes.get(node_name)) else ""

    def _show_deleting(self, find: Callable[[View], Iterable[Slot | None]]) -> None:
        self._show(lambda view: (replace(slot, deleting=True) for slot in find(view) if slot))

    def _show(self, changes: Callable[[View], Iterable[Slot]]) -> None:
        """Apply the autoscaler's own write to its view, and nothing else that has happened."""
        with self._lock:
            view = self._view
            self._view = View(view.fleet.with_slots(changes(view)), view.hidden)

    def _hide(self, view: View) -> frozenset[str]:
        """Leave out the empty groups whose cached template may be wrong, which clears it.

        That may send a pending pod to another group. After a change of the config it is done even
        so, because the change may have been made for that very pod.
        """
        kube, fleet = self._context.kube, view.fleet
        quiet = kube is None or (kube.is_current and not kube.unbound_pods())
        changed = {
            name
            for name, digest in fleet.copied.items()
            if name in fleet.groups and fleet.groups[name].launch_digest != digest
        }
        self._hidden_for = {
            name: self._hidden_for.get(name, 0) + 1
            for name in (changed | fleet.miscopied if quiet else changed)
            if not view.has_base_slots(name)
        }
        if done := {name for name, loops in self._hidden_for.items() if loops > _LOOPS_TO_HIDE}:
            self._context.runtime.spawn("forget", lambda: self._forget(done))
        return frozenset(self._hidden_for.keys() - done)

    def _forget(self, groups: set[str]) -> None:
        """Not inside Refresh, which must never wait for the state."""

        def cleared(fleet: Fleet) -> Fleet:
            copied = {name: digest for name, digest in fleet.copied.items() if name not in groups}
            return replace(fleet, miscopied=fleet.miscopied - groups, copied=copied)

        self._context.state.update(cleared)
