"""Grows nodes for stuck pods."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import structlog

from cloudprovider.fleet.changes import Change
from cloudprovider.fleet.errors import RefusalError
from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.growth import bursts, limits, planner, reservations
from cloudprovider.growth.planner import Fit
from cloudprovider.growth.snapshot import GrowthSnapshot
from cloudprovider.kube import Cluster
from cloudprovider.resize import admission
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import SOON, Controller

log = structlog.get_logger()

_PLAN_AGAIN = 2.0

WakeFor = Callable[[Sequence[Pod], GrowthSnapshot, Fleet], Sequence[Pod]]
"""Offers standby nodes to the pods that growth does not serve, and returns those still left."""


class Grower(Controller):
    def __init__(self, context: Context, kube: Cluster, wake_for: WakeFor) -> None:
        self._context, self._kube, self._wake_for = context, kube, wake_for
        self._known: set[str] = set()
        self._burst: bursts.Burst | None = None
        self._planned: tuple[object, float] = (None, 0)

    def is_woken_by(self, change: Change) -> bool:
        return bool(self._known and (change.names or "reservations" in change.fields))

    def reconcile(self) -> float | None:
        context, fleet = self._context, self._context.fleet
        in_use = any(group.settings.grows or group.spec.standby for group in fleet.groups.values())
        context.runtime.stalls.note("growth", self._kube.volume_failure if in_use else None)
        if not in_use:
            return None
        self._kube.extras.start()
        volumes = self._kube.volumes()
        if not (volumes and self._kube.is_current and self._kube.extras.is_settled):
            return SOON
        if (wait := self._time_left(fleet)) != 0:
            return wait
        snapshot = GrowthSnapshot(context, self._kube, fleet)
        plan = snapshot.plan(volumes) if snapshot.wanting_growth else planner.Plan()
        self._carry_out(plan, snapshot, fleet)
        left = self._wake_for(snapshot.left_out_of(plan), snapshot, fleet)
        if reservations.held_slots(fleet):
            self._release_for(left, snapshot, fleet)
        return None

    def _time_left(self, fleet: Fleet) -> float | None:
        """Until the next plan: 0 if it is due, and None if nothing calls for one."""
        now, stuck = self._context.now(), {pod.uid for pod in self._kube.stuck_pods()}
        if new := stuck - self._known:
            self._burst = bursts.extended(self._burst, len(new), now)
        self._known = stuck
        slots, at = self._planned
        if self._burst:
            if now < (end := self._burst.ends(more_are_coming=self._scheduler_is_behind())):
                return end - now
        elif not (stuck and (slots is not fleet.slots or now >= at + _PLAN_AGAIN)):
            return None
        self._burst, self._planned = None, (fleet.slots, now)
        return 0

    def _scheduler_is_behind(self) -> bool:
        return not all(p.unschedulable or p.needs.unmodelled for p in self._kube.unbound_pods())

    def _carry_out(self, plan: planner.Plan, snapshot: GrowthSnapshot, planned: Fleet) -> None:
        served = [Fit(pod, growth.machine) for growth in plan.growths for pod in growth.pods]
        served += [fit for fit in plan.fitting if reservations.awaits(planned, plan, fit)]
        if not served:
            return
        proposals = reservations.propose(planned, served, snapshot.templates)

        def decide(fleet: Fleet) -> Fleet:
            if not fleet.slots.has_same_members(planned.slots):
                # The autoscaler may just have added nodes for these very pods.
                return fleet
            now, begun = self._context.now(), []
            for growth in plan.growths:
                if slot := self._begin(fleet, growth):
                    fleet = fleet.with_slots([slot])
                    begun.append(slot)
            overtaken = {each.machine for each in plan.growths} - {slot.name for slot in begun}
            following = frozenset() if overtaken else plan.following
            if begun:
                fleet = limits.note(fleet, begun, now)
            standing = [
                each
                for each in proposals
                if each.machine not in overtaken
                if reservations.is_coming(fleet.slots[each.machine]) or each.pod.uid in following
            ]
            return reservations.reserve(fleet, standing, now)

        self._tell_of(self._context.state.commit(decide), served)

    def _tell_of(self, made: Change, served: Sequence[Fit]) -> None:
        pods: dict[str, list[Pod]] = defaultdict(list)
        for pod, machine in served:
            was, now = (fleet.reservations.get(pod.uid) for fleet in (made.before, made.after))
            # It may have gone while the journal took the write.
            if now is not was and (slot := made.after.slots.get(machine)):
                pods[machine].append(pod)
                self._kube.tell(pod, *reservations.in_words(slot))
        for slot in made.slots:
            first, *others = pods[slot.name]
            more = f" and {len(others)} more" if others else ""
            message = f"growing to {slot.record.wanted} for pod {first}{more}"
            self._context.report(slot, "Growing", message)

    def _release_for(self, pods: Sequence[Pod], snapshot: GrowthSnapshot, planned: Fleet) -> None:
        """The autoscaler counts on held slots for pods that it saw before we did, or after."""
        needed = reservations.release(planned, pods, snapshot.templates, self._context.now())

        def decide(fleet: Fleet) -> list[Slot]:
            if not fleet.slots.has_same_members(planned.slots):
                return []
            return [slot for slot in needed if fleet.slots[slot.name] is planned.slots[slot.name]]

        for slot in self._context.state.commit_slots(decide) if needed else ():
            log.info("no longer held, because other pods need it", machine=slot.name)

    def _begin(self, fleet: Fleet, growth: planner.Growth) -> Slot | None:
        slot, now = fleet.slots[growth.machine], self._context.now()
        try:
            node = self._context.node_of(slot)
            return admission.begin_live(fleet, slot, growth.size, node, now, by_hand=False)
        except RefusalError as refusal:
            log.info("a growth was overtaken", machine=slot.name, reason=str(refusal))
            return None
