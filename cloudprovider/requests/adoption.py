"""`hotnode adopt` and `hotnode release`.

The intent to adopt is the record on the machine itself, which a listing finds after any crash.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial

from cloudprovider.fleet import records
from cloudprovider.fleet.errors import RefusalError, UnknownError
from cloudprovider.fleet.k8s.nodes import Node, identities
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.lifecycle import adoption
from cloudprovider.resize import admission
from cloudprovider.runtime.context import Context
from cloudprovider.sdk import (
    Adoptee,
    Adoption,
    BackendError,
    Headroom,
    MachineState,
    RefusedError,
    TryAgainError,
)

_WAIT_FOR_HOSTS = 20
_HOSTS_AT_ONCE = 32


@dataclass(frozen=True, kw_only=True)
class Wish:
    vm: str
    group: str
    node: str = ""
    host: str = ""
    provider_id: str = ""
    """Of the machine that its owner was shown, if they were."""
    restart: bool = False
    force: bool = False
    timeout: float


@dataclass(frozen=True)
class Plan:
    slot: Slot
    changes: list[str]
    warnings: list[str]


class AdoptionRequests:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = threading.Lock()

    def adopt(self, wish: Wish, *, dry_run: bool) -> Plan:
        context = self._context
        group = context.fleet.group(wish.group)
        backend = context.backends[group.settings.backend]
        if not isinstance(backend, Adoption):
            raise RefusalError(f"backend {group.settings.backend} cannot adopt machines")
        adoption.check_group(group)
        if context.kube and not context.kube.nodes.is_current:
            raise RefusalError(f"its Node cannot be looked for: {context.kube.why_not_current}")
        adoptee, unasked = self._find(backend, group, wish)
        node = self._node_for(adoptee, wish)
        decide = partial(self._decide, group, adoptee, node, wish)
        with self._lock:
            fleet = context.fleet
            known, slot = fleet.slots.get(adoptee.machine.name), decide(fleet)
            is_marked = known is not None and known.missing_since is None
            restarts = slot.record.resize != (known.record.resize if known else None)
            changes = [*self._changes(slot, known, adoptee, node, restarts)]
            if not dry_run and is_marked:
                (slot,) = context.state.commit_slots(lambda fleet: [decide(fleet)])
            elif not dry_run:
                slot = self._mark(backend, slot)
        if restarts and not dry_run:
            context.report(slot, "Restarting", "restarting it to make room, as an operator asked")
        warnings = [f"{host} could not be asked whether it has one too" for host in unasked]
        return Plan(slot, changes, [*warnings, *self._warnings(adoptee, node, wish)])

    def release(self, slot: Slot) -> Slot:
        if not isinstance(self._context.backends.get(slot.backend), Adoption):
            raise RefusalError(f"{slot.name} is on backend {slot.backend}, which adopts nothing")
        (released,) = self._context.state.commit_slots(
            lambda fleet: [adoption.releasing(fleet.find(slot.name))]
        )
        self._context.report(released, "Releasing", "letting it go as it is, as an operator asked")
        return released

    def _find(self, backend: Adoption, group: Group, wish: Wish) -> tuple[Adoptee, list[str]]:
        """Also returns the hosts that gave no answer."""
        context, name = self._context, group.settings.backend
        hosts = {key[1]: host for key, host in context.fleet.hosts.items() if key[0] == name}
        allowed = [host for host in hosts if host in (group.settings.hosts or hosts)]
        if wish.host and wish.host not in allowed:
            raise UnknownError(f"group {group.name} has no host {wish.host!r}; see hotnode status")
        wanted = [wish.host] if wish.host else allowed
        pool = ThreadPoolExecutor(_HOSTS_AT_ONCE, "find")
        asked = {
            host: pool.submit(
                context.call_once,
                name,
                "find",
                partial(backend.find_adoptee, host, wish.vm, group.spec),
            )
            for host in wanted
            if hosts[host].answering
        }
        wait(asked.values(), _WAIT_FOR_HOSTS)
        errors = {host: call.exception() for host, call in asked.items() if call.done()}
        pool.shutdown(wait=False, cancel_futures=True)
        if refusal := next((e for e in errors.values() if isinstance(e, RefusedError)), None):
            raise RefusalError(str(refusal))
        answered = [host for host, error in errors.items() if error is None]
        unasked = [host for host in wanted if host not in answered]
        if not (found := [each for host in answered if (each := asked[host].result())]):
            why = (f"; {h} could not be asked: {errors.get(h) or hosts[h].error}" for h in unasked)
            if not answered and unasked:
                raise RefusalError(f"{wish.vm} cannot be looked for{''.join(why)}")
            raise UnknownError(f"no host of group {group.name} has {wish.vm!r}{''.join(why)}")
        adoptee = adoption.the_one(wish.vm, found)
        if wish.provider_id not in ("", adoptee.machine.provider_id):
            raise RefusalError(f"{wish.vm} is no longer the machine that you were shown")
        return adoptee, unasked

    def _node_for(self, adoptee: Adoptee, wish: Wish) -> Node | None:
        if (kube := self._context.kube) is None:
            if wish.node:
                raise RefusalError("--node needs a Kubernetes connection")
            return None
        ids = identities(adoptee.machine.provider_id, system_uuid=adoptee.system_uuid)
        found = {node.name: node for each in ids for node in kube.nodes.grouped(each)}
        if wish.node:
            if (node := kube.nodes.get(wish.node)) is None:
                raise UnknownError(f"there is no Node {wish.node!r}")
            # Or a slip would drain one machine and restart another, even of the control plane.
            if found and node.name not in found:
                raise RefusalError(
                    f"{wish.vm} is Node {min(found)}, not {node.name}: "
                    "leave out --node, or delete that Node if it is stale"
                )
            return node
        if known := self._context.fleet.slots.get(adoptee.machine.name):
            return self._context.node_of(known)
        if len(found) > 1:
            raise RefusalError(f"it could be Node {' or '.join(sorted(found))}: give --node")
        return next(iter(found.values()), None)

    def _decide(
        self, group: Group, adoptee: Adoptee, node: Node | None, wish: Wish, fleet: Fleet
    ) -> Slot:
        now = self._context.now()
        slot = adoption.adopted(fleet, group, adoptee, node, now)
        if not wish.restart:
            return slot
        if slot.record.resize and slot.record.resize.headroom:
            return adoption.without_drain(slot, now + wish.timeout) if wish.force else slot
        if group.settings.resize is None:
            raise RefusalError(f"group {group.name} has no resize section to make room for")
        if not (group.settings.mode.is_live and self._makes_headroom(slot)):
            raise RefusalError(f"{slot.name} needs no --restart: its group does not hot-plug")
        is_off = adoptee.machine.state is not MachineState.RUNNING
        if not (adoptee.headroom or is_off):
            return slot
        if not (node or wish.force or is_off):
            ways = "--node, or --force" if self._context.kube else "--force"
            raise RefusalError(f"{slot.name} has no Node to drain: give {ways}")
        drain = not (wish.force or is_off)
        return admission.begin_headroom(fleet, slot, node, now + wish.timeout, drain=drain)

    def _makes_headroom(self, slot: Slot) -> bool:
        return isinstance(self._context.backends[slot.backend], Headroom)

    def _mark(self, backend: Adoption, slot: Slot) -> Slot:
        assert slot.machine
        context = self._context
        if slot.name in context.fleet.released:
            # Or a crash could bring its last release back, and a new one be taken for that.
            context.state.flush()
        try:
            mark = partial(backend.adopt, slot.machine, records.encode(slot.record))
            context.call_once(slot.backend, "adopt", mark)
        except TryAgainError as error:
            raise RefusalError(f"{error}; it may have been adopted: run this again") from error
        except BackendError as error:
            raise RefusalError(str(error)) from error
        marked = replace(
            slot,
            touched=context.state.tick(),
            saved_revision=slot.record.revision,
            missing_since=None,
            missing_at=None,
            problems={},
        )

        def add(fleet: Fleet) -> Fleet:
            listed = fleet.slots.get(slot.name)
            return fleet if listed and not listed.missing_since else fleet.with_slots([marked])

        context.state.update(add)
        context.report(
            marked, "Adopted", f"adopted into {slot.record.group}, with {slot.record.initial}"
        )
        return marked

    def _changes(
        self, slot: Slot, known: Slot | None, adoptee: Adoptee, node: Node | None, restarts: bool
    ) -> Iterator[str]:
        if known is None or known.missing_since:
            yield from adoptee.changes
            yield f"record {slot.record.initial} as its initial size, in group {slot.record.group}"
        if node and not (known and known.record.adopted == slot.record.adopted):
            yield f"take Node {node.name} for its own"
        if restarts and (resize := slot.record.resize):
            if node:
                verb = "drain" if resize.step is records.Step.DRAIN else "cordon"
                yield f"{verb} Node {node.name}"
            if adoptee.machine.state is MachineState.RUNNING:
                yield "shut it down cleanly"
            yield from adoptee.headroom
            yield "start it"

    def _warnings(self, adoptee: Adoptee, node: Node | None, wish: Wish) -> Iterator[str]:
        if wish.force and not wish.restart:
            yield "--force does nothing without --restart"
        if adoptee.headroom and not wish.restart:
            yield "it cannot grow to its group's ceiling until you run this with --restart"
        if self._context.kube and node is None:
            yield "no Node has its system UUID, and it cannot be resized without one: see --node"
        known = identities(system_uuid=adoptee.system_uuid)
        if node and known and node.system_uuid and known.isdisjoint(node.identities):
            yield f"Node {node.name} reports another system UUID, {node.system_uuid}"
