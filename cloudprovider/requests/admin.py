"""What people ask for through the admin service. Each request records an intent and returns."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import structlog

from cloudprovider.fleet import safety
from cloudprovider.fleet.errors import InvalidRequestError, RefusalError
from cloudprovider.fleet.slots import HostKey, Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.requests import scaling
from cloudprovider.resize import admission, steps
from cloudprovider.resize.machine_types import types_for
from cloudprovider.runtime.context import Context
from cloudprovider.sdk import Size
from cloudprovider.standby import waking
from cloudprovider.upkeep import replacement

log = structlog.get_logger()


class AdminRequests:
    def __init__(self, context: Context, new_suffix: Callable[[], str]) -> None:
        self._context, self._new_suffix = context, new_suffix

    def add(self, group: str, count: int, replaces: str = "") -> list[Slot]:
        now = self._context.now()

        def decide(fleet: Fleet) -> list[Slot]:
            if not replaces:
                new = scaling.increase(fleet, group, count, now, self._new_suffix)
                return waking.sleepers_first(fleet, new, self._context.node_of, now)
            old = self.find(fleet, replaces)
            if (old.record.group, count) != (group, 1):
                raise InvalidRequestError(f"{old.name} is replaced by one of {old.record.group}")
            return [scaling.successor(fleet, old, now, self._new_suffix)]

        added = self._context.state.commit_slots(decide)
        log.info("an operator adds machines", group=group, count=count)
        return added

    def delete(self, machines: Sequence[str], *, force: bool, timeout: float) -> list[Slot]:
        """Drain first, unless forced. If one machine cannot go, none does."""
        deadline = self._context.now() + timeout

        def decide(fleet: Fleet) -> list[Slot]:
            slots = [self.find(fleet, machine) for machine in machines]
            scaling.check_removal(fleet, slots)
            return [self._leaving(slot, force, deadline) for slot in slots]

        slots = self._context.state.commit_slots(decide)
        for slot in slots:
            log.info("an operator deletes it", machine=slot.name, force=force)
        return slots

    def _leaving(self, slot: Slot, force: bool, deadline: float) -> Slot:
        if not slot.is_migrating:
            slot = replace(slot, disruption=None)
        if force or not slot.is_kept or not slot.is_made or slot.is_asleep:
            return replace(slot, deleting=True)
        self._require_kubernetes(f"{slot.name} cannot be drained")
        return replace(slot, drain_deadline=deadline).without_problem(Owner.DRAIN)

    def replace(self, machine: str, *, force: bool, timeout: float) -> Slot:
        """Asked again, it carries on with the same successor."""
        now, name = self._context.now(), self.find(self._context.fleet, machine).name
        if not force:
            self._require_kubernetes(f"{name} cannot be drained")

        def decide(fleet: Fleet) -> Fleet:
            old = fleet.find(name)
            scaling.check_replacement(fleet, old)
            return replacement.request(
                fleet, old, None if force else timeout, now, self._new_suffix
            )

        slot = self._context.state.commit(decide).after.slots[name]
        self._context.report(slot, "Replacing", "replacing it, as an operator asked")
        return slot

    def resize(self, machine: str, cpu: int | None, memory: int | None, *, force: bool) -> Slot:
        if cpu is None and memory is None:
            raise InvalidRequestError("give a CPU count, an amount of memory, or both")
        context = self._context
        found = self.find(context.fleet, machine)
        if context.kube and not context.kube.nodes.is_current:
            self._require_kubernetes(f"{found.name} cannot be resized")
        types = types_for(context, found)

        def decide(fleet: Fleet) -> list[Slot]:
            slot = self.find(fleet, machine)
            node, present = context.node_of(slot), slot.record.wanted
            size = Size(
                present.cpu if cpu is None else cpu, present.memory if memory is None else memory
            )
            if types is None:
                begun = admission.begin_live(fleet, slot, size, node, context.now(), by_hand=True)
            else:
                begun = admission.begin_restart(fleet, slot, size, node, context.now(), types)
            if steps.takes_room_away(begun) and not (force and context.kube is None):
                self._require_kubernetes(f"the pods on {slot.name} cannot be checked")
            if context.kube and node and types is None:
                admission.check_requests(begun.record, node, context.kube.pods_on(node))
            return [begun]

        (slot,) = context.state.commit_slots(decide)
        context.report(slot, "Resizing", f"resizing to {slot.record.wanted}, as an operator asked")
        return slot

    def pause(self, group: str, *, deletions: bool, paused: bool) -> None:
        change = safety.pause if paused else safety.resume
        self._context.state.commit(lambda fleet: change(fleet, group, deletions))
        log.warning("paused" if paused else "resumed", scope=safety.scope(group, deletions))

    def cordon(self, host: str, *, cordoned: bool) -> None:
        self._context.state.commit(lambda fleet: safety.cordon(fleet, host, cordoned))
        log.info(
            "an operator cordons a host" if cordoned else "an operator uncordons a host", host=host
        )

    def drain_host(self, host: str) -> HostKey:
        made = self._context.state.commit(lambda fleet: safety.drain(fleet, host))
        log.info("an operator drains a host", host=host)
        return safety.find_host(made.after, host)

    def forget(self, host: str, *, dry_run: bool) -> list[Slot]:
        if dry_run:
            return safety.machines_to_forget(self._context.fleet, host)
        now = self._context.now()
        made = self._context.state.commit(lambda fleet: safety.forget(fleet, host, now))
        slots = [made.before.slots[name] for name in made.names]
        for slot in slots:
            self._context.report(slot, "Forgotten", f"declared gone from host {host}", warning=True)
        return slots

    def _require_kubernetes(self, otherwise: str) -> None:
        kube = self._context.kube
        if kube is None:
            raise RefusalError(
                f"{otherwise} with no Kubernetes connection; use --force to go ahead"
            )
        if not kube.is_current:
            raise RefusalError(f"{otherwise}: {kube.why_not_current}")

    def find(self, fleet: Fleet, machine: str) -> Slot:
        """By name or provider ID, or by the name of its Node where that differs."""
        kube = self._context.kube
        node = kube.nodes.get(machine) if kube and machine not in fleet.slots else None
        return (node and fleet.slots.of_node(node)) or fleet.find(machine)
