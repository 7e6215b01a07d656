"""Moves machines between hosts. Whatever comes of a migration, the other host is then cleared."""

from dataclasses import replace
from functools import partial
from typing import cast

from cloudprovider.fleet.disruptions import Stage
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import RETRY, Controller
from cloudprovider.sdk import BackendError, MachineState, Migration, TryAgainError

# For each stage, if its calls keep failing. A call that is under way is never given up.
_PATIENCE = 60 * 60
_LONGEST_WHY = 300


class Migrator(Controller):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._started = context.now()

    def wants(self, slot: Slot) -> bool:
        return slot.is_migrating

    def sync(self, slot: Slot) -> float:
        context, move = self._context, slot.disruption
        assert move
        # Just after a start no host is known, which must not pass for one that has left the config.
        knows_hosts = any(backend == slot.backend for backend, _ in context.fleet.hosts)
        is_overdue = context.now() > max(move.began, self._started) + _PATIENCE
        if context.jobs.is_busy(slot.name) or not (knows_hosts or is_overdue):
            return RETRY
        trouble = slot.problems.get(Owner.MIGRATE, "a host does not answer")
        if move.stage is Stage.MIGRATE:
            if is_overdue or not self._is_due(slot):
                self._end_migration(slot, trouble if is_overdue else "")
            else:
                context.jobs.submit(slot, Owner.MIGRATE, self._migrate)
        elif is_overdue or (slot.backend, _other_host(slot)) not in context.fleet.hosts:
            self._finish(slot, trouble)
        elif context.fleet.is_current(slot) or (slot.releasing and slot.missing_since):
            # No listing will bring one that has lost our mark, and its release waits for this.
            context.jobs.submit(slot, Owner.MIGRATE, self._clear)
        return RETRY

    def _is_due(self, slot: Slot) -> bool:
        fleet, move = self._context.fleet, slot.disruption
        if not (move and move.stage is Stage.MIGRATE and slot.host == move.source):
            return False
        target = slot.backend, move.target
        is_open = target in fleet.hosts and not fleet.hosts[target].silent
        wanted = slot.host_key in fleet.drains and target not in fleet.cordons
        return is_open and wanted and not slot.leaving and fleet.may_delete(slot.record.group)

    def _backend(self, slot: Slot) -> Migration:
        return cast(Migration, self._context.backends[slot.backend])

    def _migrate(self, slot: Slot) -> None:
        assert slot.machine
        assert slot.disruption
        migrate = partial(self._backend(slot).migrate, slot.machine, slot.disruption.target)
        try:
            self._context.call_with_retries(slot, "migrate", migrate, self._is_due)
        except TryAgainError:
            raise
        except BackendError as error:
            self._end_migration(slot, str(error))
        else:
            self._end_migration(slot, "", arrived=True)

    def _end_migration(self, slot: Slot, refusal: str, *, arrived: bool = False) -> None:
        context, move = self._context, slot.disruption
        assert move

        def clearing(now: Slot) -> Slot:
            if now.disruption != move:
                return now
            if arrived and now.machine:
                there = replace(now.machine, host=move.target)
                now = replace(now, machine=there, missing_since=None, missing_at=None)
            refused = ((move.target, refusal[:_LONGEST_WHY]),) if refusal else ()
            return replace(
                now.without_problem(Owner.MIGRATE).without_problem(Owner.LISTING),
                disruption=replace(move, stage=Stage.CLEAR, began=context.now()),
                refused_moves=now.refused_moves + refused,
                touched=context.state.tick(),
            )

        if context.state.update_slot(slot.name, clearing) and refusal:
            message = f"it cannot migrate to {move.target}: {refusal}"
            context.report(slot, "MigrationFailed", message, warning=True)

    def _clear(self, slot: Slot) -> None:
        assert slot.machine
        clear = partial(self._backend(slot).clear_after_migration, slot.machine, _other_host(slot))
        try:
            self._context.call_with_retries(slot, "clear", clear, lambda s: s.host == slot.host)
        except TryAgainError:
            raise
        except BackendError as error:
            if self._runs_on_other_host(slot):
                raise TryAgainError(f"it has arrived on {_other_host(slot)}") from error
            self._finish(slot, str(error))
        else:
            self._finish(slot, "")

    def _runs_on_other_host(self, slot: Slot) -> bool:
        """A migration that lost its caller may have got further than the listings have shown."""
        ask = partial(self._context.backends[slot.backend].list_machines, _other_host(slot))
        return any(
            (each.provider_id, each.state) == (slot.provider_id, MachineState.RUNNING)
            for each in self._context.call_once(slot.backend, "list", ask).machines
        )

    def _finish(self, slot: Slot, why_not_cleared: str) -> None:
        context, move = self._context, slot.disruption
        assert move
        has_moved = slot.host != move.source

        def ended(now: Slot) -> Slot:
            if now.disruption != move or now.host != slot.host:
                return now
            return replace(
                now.without_problem(Owner.MIGRATE),
                disruption=None,
                disrupted_at=context.now(),
                refused_moves=() if has_moved else now.refused_moves,
            )

        if not context.state.update_slot(slot.name, ended):
            return
        if has_moved:
            context.report(slot, "Migrated", f"it has moved from {move.source} to {slot.host}")
        if why_not_cleared:
            message = f"parts of it may be left on {_other_host(slot)}: {why_not_cleared}"
            context.report(slot, "MigrationLeftovers", message, warning=True)


def _other_host(slot: Slot) -> str:
    assert slot.disruption
    return slot.disruption.target if slot.host == slot.disruption.source else slot.disruption.source
