"""Sees each wake through: to an open Node that the autoscaler has seen, or to a launch."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.settings.standby import Standby
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.kube import Cluster
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import RETRY, Controller
from cloudprovider.sdk import BackendError, MachineState, Sleep
from cloudprovider.standby import waking

_LOOK_EVERY = 0.5
_DEFAULT = Standby()


class Waker(Controller):
    def __init__(self, context: Context, kube: Cluster, new_suffix: Callable[[], str]) -> None:
        self._context, self._kube, self._new_suffix = context, kube, new_suffix
        self._waiting_since: dict[str, float] = {}
        """Time in a pause, or with the API out of sight, does not count."""
        self._opened_at: dict[str, int] = {}
        """The Refresh count when its Node was first seen open."""

    def wants(self, slot: Slot) -> bool:
        return slot.phase is Phase.WAKING

    def sync(self, slot: Slot) -> float | None:
        context, fleet = self._context, self._context.fleet
        if slot.is_held_back and fleet.is_paused(slot.record.group):
            self.forget(slot.name)
            return None
        if not self._kube.is_current:
            self.forget(slot.name)
        elif self._is_open(slot):
            self._await_autoscaler(slot)
            return _LOOK_EVERY
        elif why := self._why_failed(slot):
            self._give_up(slot, why)
            return _LOOK_EVERY
        self._opened_at.pop(slot.name, None)
        # A sleep that was under way when we crashed may have ended after the wake.
        if slot.is_held_back or (fleet.is_current(slot) and _is(slot, MachineState.STOPPED)):
            context.jobs.submit(slot, Owner.WAKE, self._wake)
        return _LOOK_EVERY

    def forget(self, name: str) -> None:
        self._waiting_since.pop(name, None)
        self._opened_at.pop(name, None)

    def _wake(self, slot: Slot) -> None:
        assert slot.machine
        context = self._context

        def still_wanted(current: Slot) -> bool:
            return self.wants(current) and not context.fleet.is_paused(slot.record.group)

        wake = partial(cast(Sleep, context.backends[slot.backend]).wake, slot.machine)
        try:
            context.call_with_retries(slot, "wake", wake, still_wanted)
        except BackendError as error:
            context.state.set_problem(slot.name, Owner.WAKE, str(error) or type(error).__name__)
        else:
            context.state.update_slot(slot.name, _returned)
        finally:
            context.jobs.rest(slot, Owner.WAKE, RETRY)

    def _is_open(self, slot: Slot) -> bool:
        node = self._context.node_of(slot)
        return bool(node and node.is_open and _is(slot, MachineState.RUNNING)) and (
            not slot.is_held_back and self._context.fleet.is_current(slot)
        )

    def _await_autoscaler(self, slot: Slot) -> None:
        context = self._context
        self._waiting_since.pop(slot.name, None)
        if slot.name not in self._opened_at:
            self._opened_at[slot.name] = context.refreshes.count
            context.launch_took(slot, "wake", since=slot.launched_at)
        if context.refreshes.two_since(self._opened_at[slot.name]):
            self._finish(slot, "woken from standby")

    def _why_failed(self, slot: Slot) -> str:
        fleet, now = self._context.fleet, self._context.now()
        if slot.is_held_back and Owner.WAKE in slot.problems:
            return slot.problems[Owner.WAKE]
        if slot.is_held_back and (host := fleet.host_of(slot)).silent:
            return f"host {slot.host} does not answer: {host.error}"
        group = fleet.groups.get(slot.record.group)
        timeout = (group.settings.standby if group else _DEFAULT).wake_timeout
        is_late = now > self._waiting_since.setdefault(slot.name, now) + timeout
        return "its Node was not Ready within standby.wakeTimeout" if is_late else ""

    def _give_up(self, slot: Slot, why: str) -> None:
        context, node = self._context, self._context.node_of(slot)
        if node and (node.is_open or self._kube.is_in_use(node, fetch=True)):
            self._finish(slot, f"it is in use, so it is kept, although {why}", warning=True)
            return

        def decide(fleet: Fleet) -> Fleet:
            if fleet.slots.get(slot.name) is not slot:
                return fleet
            return waking.launch_instead(fleet, slot, context.now(), self._new_suffix)

        if context.state.commit(decide):
            message = f"a new machine is launched instead: {why}"
            context.report(slot, "WakeFailed", message, warning=True)

    def _finish(self, slot: Slot, message: str, *, warning: bool = False) -> None:
        def decide(fleet: Fleet) -> list[Slot]:
            if not ((current := fleet.slots.get(slot.name)) and self.wants(current)):
                return []
            return [replace(current, waking=None).without_problem(Owner.WAKE)]

        # Journalled first: once in its group, its Node must not leave that again in a crash.
        if self._context.state.commit_slots(decide):
            self._context.report(slot, "Woken", message, warning=warning)


def _is(slot: Slot, state: MachineState) -> bool:
    return slot.machine is not None and slot.machine.state is state


def _returned(slot: Slot) -> Slot:
    if slot.waking is None:
        return slot
    return replace(slot, waking=replace(slot.waking, returned=True)).without_problem(Owner.WAKE)
