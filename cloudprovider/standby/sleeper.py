"""Puts each standby machine to sleep once it has settled, and again if someone starts it."""

from functools import partial
from typing import cast

from cloudprovider.fleet.k8s.names import STANDBY_TAINT, STARTUP_TAINT_PREFIX
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.kube import Cluster
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import RETRY, Controller
from cloudprovider.sdk import BackendError, MachineState, Sleep
from cloudprovider.standby import waking

_REST_AFTER_REFUSAL = 60


class Sleeper(Controller):
    def __init__(self, context: Context, kube: Cluster) -> None:
        self._context, self._kube = context, kube
        self._ready_since: dict[str, float] = {}

    def wants(self, slot: Slot) -> bool:
        return slot.phase is Phase.STANDBY

    def sync(self, slot: Slot) -> float:
        """It always comes back, because a pod that is bound to its Node wakes no loop."""
        context, node = self._context, self._context.node_of(slot)
        group = context.fleet.groups.get(slot.record.group)
        if not (group and node and self._kube.is_current) or context.fleet.is_paused(group.name):
            self.forget(slot.name)
        elif self._kube.is_in_use(node):
            context.state.commit_slots(partial(self._claimed, slot))
        elif slot.is_asleep:
            self.forget(slot.name)
            context.clear_problem(slot, Owner.SLEEP)
        elif not self._is_ready(slot, node):
            self.forget(slot.name)
        else:
            since = self._ready_since.setdefault(slot.name, context.now())
            if (left := since + group.settings.standby.settle - context.now()) > 0:
                return min(left, RETRY)
            context.jobs.submit(slot, Owner.SLEEP, self._sleep)
        return RETRY

    def forget(self, name: str) -> None:
        self._ready_since.pop(name, None)

    def _claimed(self, slot: Slot, fleet: Fleet) -> list[Slot]:
        """By a pod that tolerates every taint, or names its node. It could never run otherwise."""
        is_same = fleet.slots.get(slot.name) is slot
        return [waking.woken(slot, self._context.now(), for_pods=True)] if is_same else []

    def _is_ready(self, slot: Slot, node: Node) -> bool:
        runs = slot.machine is not None and slot.machine.state is MachineState.RUNNING
        is_saved = slot.saved_revision == slot.record.revision
        is_starting = any(taint.key.startswith(STARTUP_TAINT_PREFIX) for taint in node.taints)
        is_closed = node.has_taint(STANDBY_TAINT) and node.has_started and not is_starting
        return runs and is_saved and is_closed and self._context.fleet.is_current(slot)

    def _sleep(self, slot: Slot) -> None:
        assert slot.machine
        assert slot.record.standby
        context, node = self._context, self._context.node_of(slot)
        if node is None or self._kube.is_in_use(node, fetch=True):
            context.jobs.rest(slot, Owner.SLEEP)
            return

        def still_wanted(current: Slot) -> bool:
            return self.wants(current) and not context.fleet.is_paused(slot.record.group)

        backend = cast(Sleep, context.backends[slot.backend])
        sleep = partial(backend.sleep, slot.machine, slot.record.standby)
        try:
            context.call_with_retries(slot, "sleep", sleep, still_wanted)
        except BackendError as error:
            context.jobs.rest(slot, Owner.SLEEP, _REST_AFTER_REFUSAL)
            why = f"it cannot be put to sleep, and stands by awake: {error}"
            if context.state.update_slot(slot.name, partial(_refused, why)):
                context.report(slot, "SleepFailed", why, warning=True)
        else:
            context.report(slot, "Sleeping", f"{slot.record.standby}, until it is asked for")


def _refused(why: str, slot: Slot) -> Slot:
    return slot.with_problem(Owner.SLEEP, why) if slot.record.standby else slot
