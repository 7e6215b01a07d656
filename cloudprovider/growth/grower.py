"""Grows nodes for stuck pods."""

from collections.abc import Sequence
from dataclasses import replace

import structlog

from cloudprovider.fleet.errors import RefusalError
from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.slots import Reservation, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.growth import planner, reservations
from cloudprovider.growth.snapshot import GrowthSnapshot
from cloudprovider.kube import Cluster
from cloudprovider.resize import admission
from cloudprovider.runtime.context import Context

log = structlog.get_logger()

# Pods arrive in bursts, and each resize costs a kubelet restart: wait for a lull, but not long.
_LULL, _LONGEST_WAIT = 0.15, 0.5
_PLAN_AGAIN = 2.0


class Grower:
    def __init__(self, context: Context, kube: Cluster) -> None:
        self._context, self._kube = context, kube
        self._known: set[str] = set()
        self._burst: tuple[float, float] | None = None
        """When the first and the latest pod of the present burst were seen."""
        self._planned: tuple[object, float] = (None, 0)

    def reconcile(self) -> bool:
        context, fleet = self._context, self._context.fleet
        in_use = any(group.settings.grows for group in fleet.groups.values())
        context.runtime.stalls.note("growth", self._kube.volume_failure if in_use else None)
        if not in_use:
            return False
        volumes = self._kube.volumes()
        if not (volumes and self._kube.is_current):
            return True
        if not self._is_time(fleet):
            return self._burst is not None
        snapshot = GrowthSnapshot(context, self._kube, fleet)
        plan = snapshot.plan(volumes) if snapshot.wanting_growth else planner.Plan()
        self._carry_out(plan, snapshot, fleet)
        if reservations.held_slots(fleet):
            self._release_for(snapshot.left_out_of(plan), snapshot, fleet)
        return False

    def _is_time(self, fleet: Fleet) -> bool:
        now, stuck = self._context.now(), {pod.uid for pod in self._kube.stuck_pods()}
        if stuck - self._known:
            self._burst = (self._burst[0] if self._burst else now), now
        self._known = stuck
        if self._burst:
            first, latest = self._burst
            due = now >= min(latest + _LULL, first + _LONGEST_WAIT)
        else:
            slots, at = self._planned
            due = bool(stuck) and (slots is not fleet.slots or now >= at + _PLAN_AGAIN)
        if due:
            self._burst, self._planned = None, (fleet.slots, now)
        return due

    def _carry_out(self, plan: planner.Plan, snapshot: GrowthSnapshot, planned: Fleet) -> None:
        context, served = self._context, list[tuple[Slot, Pod]]()
        begun: list[Slot] = []

        def decide(fleet: Fleet) -> Fleet:
            if fleet.slots.keys() != planned.slots.keys():
                # The autoscaler may just have added nodes for these very pods.
                return fleet
            for growth in plan.growths:
                if slot := self._begin(fleet, growth):
                    fleet = fleet.with_slots([slot])
                    begun.append(slot)
                    served.extend((slot, pod) for pod in growth.pods)
            for pod, machine in plan.fitting:
                if (
                    slot := fleet.slots[machine]
                ).record.resize and pod.uid not in fleet.reservations:
                    served.append((slot, pod))
            made = {pod.uid: self._reserve(slot, pod, snapshot) for slot, pod in served}
            return replace(fleet, reservations={**fleet.reservations, **made}) if made else fleet

        if plan.growths or any(planned.slots[fit.machine].record.resize for fit in plan.fitting):
            context.state.commit(decide)
        for slot in begun:
            pods = [str(pod) for on, pod in served if on.name == slot.name]
            more = f" and {len(pods) - 1} more" if len(pods) > 1 else ""
            context.report(
                slot, "Growing", f"growing to {slot.record.wanted} for pod {pods[0]}{more}"
            )
        for slot, pod in served:
            self._kube.tell(pod, "GrowingNode", f"{slot.name} is growing to {slot.record.wanted}")

    def _release_for(self, pods: Sequence[Pod], snapshot: GrowthSnapshot, planned: Fleet) -> None:
        """The autoscaler counts on held slots for pods that it saw before we did, or after."""
        context = self._context

        def decide(fleet: Fleet) -> list[Slot]:
            if fleet.slots.keys() != planned.slots.keys():
                return []
            return reservations.release(fleet, pods, snapshot.templates, context.now())

        for slot in context.state.commit_slots(decide) if pods else ():
            log.info("no longer held, because other pods need it", machine=slot.name)

    def _begin(self, fleet: Fleet, growth: planner.Growth) -> Slot | None:
        slot, now = fleet.slots[growth.machine], self._context.now()
        try:
            node = self._context.node_of(slot)
            return admission.begin_live(fleet, slot, growth.size, node, now, by_hand=False)
        except RefusalError as refusal:
            log.info("a growth was overtaken", machine=slot.name, reason=str(refusal))
            return None

    def _reserve(self, slot: Slot, pod: Pod, snapshot: GrowthSnapshot) -> Reservation:
        assert slot.record.resize
        return Reservation(
            pod=str(pod),
            machine=slot.name,
            resize=slot.record.resize.id,
            groups=reservations.groups_asked_for(pod, slot, snapshot.templates),
            made=int(self._context.now()),
        )
