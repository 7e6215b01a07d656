"""Sees each pod that a growth is for through: to its room, or back to the autoscaler."""

from dataclasses import replace

import structlog

from cloudprovider.fleet.changes import Change
from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.slots import WHOLE_MACHINE, Reservation, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.fleet.status import is_up
from cloudprovider.growth import reservations
from cloudprovider.growth.snapshot import GrowthSnapshot
from cloudprovider.kube import Cluster
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller

log = structlog.get_logger()

# The scheduler backs off for up to 10 s. Kubelet retries a pending resize about once a minute.
_TIME_TO_BIND, _TIME_TO_APPLY = 45.0, 120.0
_LOOK_EVERY = 0.5


class ReservationKeeper(Controller):
    def __init__(self, context: Context, kube: Cluster) -> None:
        self._context, self._kube = context, kube
        self._kept_at: dict[str, int] = {}
        """For a pod that has its room, the Refresh count when it got it."""
        self._room_since: dict[str, float] = {}

    def is_woken_by(self, change: Change) -> bool:
        return "reservations" in change.fields

    def reconcile(self) -> float | None:
        context, fleet = self._context, self._context.fleet
        if not ((fleet.reservations or fleet.given_up) and self._kube.is_current):
            return None
        broken, kept = self._review(fleet)
        if broken:
            templates, pods = (
                GrowthSnapshot(context, self._kube, fleet).templates,
                [p for p, _ in broken],
            )
            context.state.commit(lambda f: reservations.give_up(f, pods, templates, context.now()))
        for pod, why in broken:
            log.warning(
                "growth did not help", pod=str(pod), machine=fleet.reservations[pod.uid].machine
            )
            self._kube.tell(pod, "GrowthFailed", f"left to the autoscaler: {why}", warning=True)
        if kept:
            context.state.commit(lambda fleet: reservations.close(fleet, kept))
        if broken or kept:
            _log_released(fleet, context.fleet)
        # The same pod may get another reservation, and must then start afresh.
        for uid in kept | {pod.uid for pod, _ in broken}:
            self._kept_at.pop(uid, None)
            self._room_since.pop(uid, None)
        if gone := fleet.given_up - {pod.uid for pod in self._kube.stuck_pods()}:
            context.state.update(lambda fleet: replace(fleet, given_up=fleet.given_up - gone))
        return _LOOK_EVERY if fleet.reservations else None

    def _review(self, fleet: Fleet) -> tuple[list[tuple[Pod, str]], set[str]]:
        refreshes, broken = self._context.refreshes, []
        kept_at, self._kept_at = self._kept_at, {}
        self._room_since = {u: at for u, at in self._room_since.items() if u in fleet.reservations}
        waiting = self._waiting(fleet)
        for uid, reservation in fleet.reservations.items():
            # A pod that had its room and is stuck anew is for the planner to look at afresh.
            if uid in kept_at or uid not in waiting:
                self._kept_at[uid] = kept_at.get(uid, refreshes.count)
            elif why := self._why_broken(fleet, waiting[uid], reservation):
                broken.append((waiting[uid], why))
        return broken, {uid for uid, count in self._kept_at.items() if refreshes.two_since(count)}

    def _waiting(self, fleet: Fleet) -> dict[str, Pod]:
        """The pods with a reservation that are still stuck, and have no other prospect.

        The scheduler may give the new room to a pod that a new node was launched for. The other
        pod then gets that node, which is as good as its reservation.
        """
        snapshot = GrowthSnapshot(self._context, self._kube, fleet)
        stuck = {pod.uid: pod for pod in snapshot.stuck if pod.uid in fleet.reservations}
        passed_over = [pod for uid, pod in stuck.items() if uid in self._room_since]
        if not passed_over:
            return stuck
        unserved = {pod.uid for pod in snapshot.unserved(also=passed_over)}
        return {
            uid: pod for uid, pod in stuck.items() if uid in unserved or uid not in self._room_since
        }

    def _why_broken(self, fleet: Fleet, pod: Pod, reservation: Reservation) -> str | None:
        slot, now = fleet.slots.get(reservation.machine), self._context.now()
        if slot is None or slot.leaving:
            return f"{reservation.machine} is being deleted"
        if slot.outcome and slot.outcome.id == reservation.resize and slot.outcome.error:
            return f"{slot.name} did not grow: {slot.outcome.error}"
        if slot.record.resize and slot.record.resize.id == reservation.resize:
            return None
        if reservation.resize == WHOLE_MACHINE:
            return self._why_not_arrived(fleet, pod, slot)
        if reservation.resize == reservations.EXISTING_ROOM:
            is_late = now > self._room_since.setdefault(pod.uid, now) + _TIME_TO_BIND
            return f"{slot.name} has room, but the pod is still waiting" if is_late else None
        group = fleet.groups.get(slot.record.group)
        limit = group.settings.resize.time_limit if group and group.settings.resize else 0
        patience = min(_TIME_TO_APPLY if pod.node else _TIME_TO_BIND, limit)
        if now > self._room_since.setdefault(pod.uid, now) + patience:
            return f"{slot.name} grew, but the pod is still waiting"
        return None

    def _why_not_arrived(self, fleet: Fleet, pod: Pod, slot: Slot) -> str | None:
        """A wake and a launch have deadlines of their own."""
        if slot.failure:
            return f"{slot.name} has failed: {slot.failure.message}"
        now = self._context.now()
        if is_up(fleet, slot) and now > self._room_since.setdefault(pod.uid, now) + _TIME_TO_BIND:
            return f"{slot.name} is up, but the pod is still waiting"
        return None


def _log_released(before: Fleet, after: Fleet) -> None:
    for held in reservations.held_slots(before):
        slot = after.slots.get(held.name)
        if slot is None or slot.deleting:
            log.info("withdrawn, because growth has made it needless", machine=held.name)
        elif slot.wants_launch:
            log.info("no longer held, because growth did not help", machine=held.name)
