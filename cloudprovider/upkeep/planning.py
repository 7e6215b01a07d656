"""Decides, for one group, which disruptions begin, go on to their drain, wait or are called off."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple, Protocol

from cloudprovider.fleet.disruptions import Disruption, Progress, Reason, Stage, Wait
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.slot_map import Trait
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.fleet.status import is_up
from cloudprovider.sdk import MachineState
from cloudprovider.upkeep import health, replacement, targets
from cloudprovider.upkeep.budget import Budget, why_braked, why_closed
from cloudprovider.upkeep.reasons import UNCONDITIONAL, in_words, reasons_for

# So that one write of the journal stays small.
_MOST_STARTS = 50
# A successor is not kept idle for ever, as through a closed window.
_LONGEST_HOLD = 60 * 60
_RESTART_AGAIN_AFTER = 60 * 60
_MOST_REFUSED_MOVES = 3
_URGENCY = list(Reason)
_PAUSED = "deletions are paused"
_BRAKED = "the repair brake holds"


class Hold(NamedTuple):
    why: str
    stuck: bool = False


class Sight(Protocol):
    """What the rules need to know beyond the fleet."""

    now: float
    wall_time: float

    def why_blind(self) -> str: ...

    def trusted_since(self, group: str) -> float:
        """Since when the API has been in sight, and the group's brake has been off."""

    def can_restart(self, slot: Slot) -> bool: ...

    def can_migrate(self, slot: Slot) -> bool: ...

    def shield(self, slot: Slot) -> Hold | None:
        """Against any disruption."""

    def anchor(self, slot: Slot) -> Hold | None:
        """Against a replacement."""


class Report(NamedTuple):
    slot: Slot
    reason: str
    message: str
    warning: bool = False


class Plan:
    """Made at once. `fleet` is the outcome."""

    def __init__(
        self,
        fleet: Fleet,
        group: Group,
        names: Iterable[str],
        sight: Sight,
        new_suffix: replacement.NewSuffix,
    ) -> None:
        self.fleet = fleet
        self.reports: list[Report] = []
        self._group, self._sight, self._now, self._new_suffix = group, sight, sight.now, new_suffix
        self._budget = Budget(fleet, group)
        self._brake = why_braked(fleet, group, self._budget.size)
        self._closed = why_closed(group.settings.disruption.windows, sight.wall_time)
        self._waits: dict[str, Wait] = {}
        self._starts = 0
        slots = [slot for name in sorted(names) if (slot := fleet.slots.get(name)) and slot.is_kept]
        for slot in slots:
            if slot.disruption:
                self._review(self.fleet.slots[slot.name])
        due = [(found[0], s) for s in slots if (found := reasons_for(fleet, s, self._now))]
        # One that has just failed goes last, so that it holds up no other.
        due.sort(key=lambda d: (_URGENCY.index(d[0]), d[1].disrupted_at, d[1].record.created))
        for reason, slot in due:
            if self.fleet.slots[slot.name] is slot:
                self._consider(slot, reason)

    @property
    def progress(self) -> Progress:
        is_braked = any(wait.why == _BRAKED for wait in self._waits.values())
        return Progress(waits=self._waits, brake=self._brake if is_braked else "")

    @property
    def is_braked(self) -> bool:
        return bool(self._brake)

    # Beginning

    def _consider(self, slot: Slot, reason: Reason) -> None:
        hastens = reason is Reason.INTERRUPTION and slot.disruption and not slot.is_migrating
        if slot.disruption and (slot.disruption.reason is reason or not hastens):
            return
        if hold := self._why_not_now(slot, reason) or self._begin(slot, reason):
            self._waits[slot.name] = Wait(reason, *hold)
        else:
            self._starts += 1

    def _why_not_now(self, slot: Slot, reason: Reason) -> Hold | None:
        if self._starts >= _MOST_STARTS:
            return Hold("others go first")
        if not self.fleet.may_delete(self._group.name):
            return Hold(_PAUSED)
        if slot.leaving and not slot.disruption:
            return Hold("it is being deleted")
        if reason in UNCONDITIONAL:
            return None
        if slot.failure:
            return Hold("its launch has failed; see hotnode delete", stuck=True)
        is_new = slot.succession or not (slot.health.proven or slot.health.problem)
        if is_new or slot.record.resize or not is_up(self.fleet, slot):
            return Hold("it is starting, or being resized")
        why = self._why_unplanned(slot, reason, Budget.why_not_begin) or self._why_unsafe(slot)
        return Hold(why) if why else self._sight.shield(slot)

    def _why_unsafe(self, slot: Slot) -> str:
        """What looks broken may be our own sight."""
        if blind := self._sight.why_blind():
            return blind
        if not self.fleet.host_of(slot).answering:
            return f"host {slot.host} does not answer"
        if slot.missing_since:
            return f"host {slot.host} has not listed it"
        if not slot.health.problem:
            return ""
        if self._brake:
            return _BRAKED
        since = max(slot.health.since or self._now, self._sight.trusted_since(self._group.name))
        is_early = self._now < since + health.policy_of(self.fleet, slot).after
        return "it is unhealthy, and has until repair.after to recover" if is_early else ""

    def _why_unplanned(self, slot: Slot, reason: Reason, ask: Callable[[Budget], str]) -> str:
        if reason is Reason.REPAIR:
            return ""
        # One that is unhealthy has its share of the budget already.
        return self._closed or (
            self._budget.why_none() if slot.health.problem else ask(self._budget)
        )

    def _begin(self, slot: Slot, reason: Reason) -> Hold | None:
        if reason is Reason.REPAIR and self._deserves_restart(slot):
            restart = Disruption(reason=reason, stage=Stage.RESTART, began=self._now)
            return self._start(slot, restart, "Restarting", "restarting it")
        if reason is Reason.HOST_DRAIN:
            return self._evacuate(slot)
        return self._replace(slot, reason)

    def _deserves_restart(self, slot: Slot) -> bool:
        """Never under pods that are in service, since nothing is drained for it."""
        policy, last = health.policy_of(self.fleet, slot), slot.health.restarted_at
        tried = last is not None and self._now < last + policy.after + _RESTART_AGAIN_AFTER
        wanted = policy.restart_first and slot.health.down and not tried
        return wanted and self._sight.can_restart(slot)

    def _evacuate(self, slot: Slot) -> Hold | None:
        assert slot.machine
        assert slot.host
        if not (near := targets.neighbours(self.fleet, self._group, slot)):
            return Hold("its group has no other host in its zone", stuck=True)
        if not (hosts := targets.open_hosts(self.fleet, self._group, slot, near)):
            return Hold(f"no other host of its zone is open and has room for {slot.hardware}")
        refusals = dict(slot.refused_moves)
        untried = [host for host in hosts if host not in refusals]
        if not self._sight.can_migrate(slot):
            why_not = "its backend cannot migrate"
        elif slot.machine.state is not MachineState.RUNNING:
            why_not = "it is not running"
        elif not untried or len(refusals) >= _MOST_REFUSED_MOVES:
            why_not = "it cannot migrate to {}: {}".format(*slot.refused_moves[-1])
        elif self._is_host_busy(slot):
            return Hold("its host is migrating another machine")
        else:
            move = Disruption(
                reason=Reason.HOST_DRAIN,
                stage=Stage.MIGRATE,
                began=self._now,
                source=slot.host,
                target=untried[0],
            )
            return self._start(slot, move, "Migrating", f"migrating it to {move.target}")
        hold = self._replace(slot, Reason.HOST_DRAIN)
        return hold and Hold(f"{why_not}; {hold.why}", hold.stuck)

    def _is_host_busy(self, slot: Slot) -> bool:
        moving = self.fleet.slots.having(Trait.MIGRATING)
        return any(each.host_key == slot.host_key for each in moving)

    def _start(self, slot: Slot, disruption: Disruption, event: str, doing: str) -> Hold | None:
        begun = replace(slot, disruption=disruption).without_problem(Owner.REPLACEMENT)
        self.fleet = self.fleet.with_slots([begun])
        self._budget.take(slot.name, down=True)
        self._report(slot, event, f"{doing}, because {in_words(slot, disruption.reason)}")
        return None

    def _replace(self, slot: Slot, reason: Reason) -> Hold | None:
        if slot.record.adopted:
            return Hold("it was adopted, and is never replaced", stuck=True)
        if not self._group.launches:
            return Hold("its group launches no machines", stuck=True)
        if not self.fleet.tracks_nodes:
            return Hold("with no Kubernetes connection, use hotnode replace --force", stuck=True)
        if reason not in UNCONDITIONAL:
            if anchor := self._sight.anchor(slot):
                return anchor
            if why := replacement.why_backing_off(self.fleet, slot, reason, self._now):
                return Hold(why)
        timeout = self._group.settings.disruption.drain_timeout
        self.fleet = replacement.begin(
            self.fleet, slot, reason, timeout, self._now, self._new_suffix
        )
        self._budget.take(slot.name, down=False)
        self._report(slot, "Replacing", f"replacing it, because {in_words(slot, reason)}")
        self._review(self.fleet.slots[slot.name])
        return None

    # Going on

    def _review(self, slot: Slot) -> None:
        disruption = slot.disruption
        if disruption is None or disruption.is_migration:
            return None
        if not self._is_still_due(slot, disruption):
            return self._cancel(slot, "there is no more need for it")
        hold = self._why_not_go_on(slot, disruption)
        if disruption.stage is Stage.ADD:
            return self._review_wait(slot, disruption, hold)
        if hold and disruption.stage is Stage.RESTART:
            return self._cancel(slot, hold.why)
        if hold:
            self.fleet = replacement.suspend_drain(self.fleet, slot, self._now)
            self._waits[slot.name] = Wait(disruption.reason, *hold)
        return None

    def _is_still_due(self, slot: Slot, disruption: Disruption) -> bool:
        if disruption.reason is Reason.REPAIR and disruption.stage is Stage.DRAIN:
            # A node that is ailing may well recover as it is emptied.
            return self._group.settings.repair is not None
        due = (*UNCONDITIONAL, *reasons_for(self.fleet, slot, self._now))
        return disruption.reason in due

    def _why_not_go_on(self, slot: Slot, disruption: Disruption) -> Hold | None:
        if not self.fleet.may_delete(self._group.name):
            return Hold(_PAUSED)
        if disruption.reason in UNCONDITIONAL:
            return None
        if disruption.stage is Stage.DRAIN:
            if self._sight.why_blind():
                # The drain stands still by itself, and we could not lift the cordon.
                return None
            if not self.fleet.host_of(slot).answering:
                return Hold(self._why_unsafe(slot))
            return (
                Hold(_BRAKED) if self._brake and slot.health.problem else self._sight.shield(slot)
            )
        why = self._why_unsafe(slot)
        why = why or self._why_unplanned(slot, disruption.reason, Budget.why_not_drain)
        if why:
            return Hold(why)
        anchor = self._sight.anchor(slot) if disruption.stage is Stage.ADD else None
        return self._sight.shield(slot) or anchor

    def _review_wait(self, slot: Slot, disruption: Disruption, hold: Hold | None) -> None:
        if disruption.successor and disruption.reason is not Reason.INTERRUPTION:
            new = self.fleet.slots.get(disruption.successor)
            if new is None or new.succession is None:
                why = f"its successor {disruption.successor} has gone"
                self.fleet = replacement.fail(self.fleet, slot, why, self._now)
                return self._report(slot, "ReplacementFailed", why, warning=True)
            if not (hold or _can_take_over(new)):
                hold = Hold(f"its successor {new.name} is not ready")
        if hold is None:
            self.fleet = replacement.open_drain(self.fleet, slot, self._now, self._new_suffix)
            return self._budget.take(slot.name, down=True)
        patience = _LONGEST_HOLD + 2 * self._group.settings.join_timeout
        is_over = hold.stuck or self._now > disruption.began + patience
        if is_over and disruption.reason not in UNCONDITIONAL:
            return self._cancel(slot, hold.why)
        self._waits[slot.name] = Wait(disruption.reason, *hold)
        return None

    def _cancel(self, slot: Slot, why: str) -> None:
        self.fleet = replacement.cancel(self.fleet, slot, self._now)
        self._report(slot, "DisruptionCancelled", f"it is left as it is: {why}")

    def _report(self, slot: Slot, event: str, message: str, *, warning: bool = False) -> None:
        self.reports.append(Report(slot, event, message, warning))


def _can_take_over(new: Slot) -> bool:
    is_ready = new.succession is not None and new.succession.ready
    return is_ready and not (new.leaving or new.health.problem or new.disruption)
