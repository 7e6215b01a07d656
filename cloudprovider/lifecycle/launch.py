"""Turns slots into machines: pick a placement, journal it, then create."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import structlog

from cloudprovider.bootstrap import render_user_data
from cloudprovider.fleet import placement, records, templates
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.slots import Failure, FailureCode, Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.kube import KubeError
from cloudprovider.lifecycle.join_tokens import JoinTokens
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import SOON, Controller
from cloudprovider.sdk import (
    BackendError,
    Launch,
    Machine,
    MachineState,
    MisconfiguredError,
    NoCapacityError,
    Shape,
    TryAgainError,
)

log = structlog.get_logger()

_WAIT_FOR_LISTINGS = 3
# Requests in a burst are answered sooner, and placed at less cost, if launches wait for its end.
_BURST_ENDS_AFTER = 0.05
_WAIT_FOR_BURST = 5
_WAIT_FOR_SILENT_HOST = 60
_WAIT_FOR_LIFE = 60
_WAIT_FOR_CREATE = 15 * 60
_CHECK_SENT_EVERY = 1.0
_AWAITS_LISTING = "it has a Node already, but no host has listed it"


class Launcher(Controller):
    def __init__(self, context: Context, tokens: JoinTokens | None) -> None:
        self._context, self._tokens = context, tokens
        self._unplaced: dict[str, str] = {}
        """The launches that need a host, oldest first, and their backends."""
        self._asked_at: float | None = None
        self._may_ask_at = 0.0
        self._burst_began = self._last_arrival = -math.inf
        self._sent_at: dict[str, float] = {}
        """The calls under way. Time in a queue or a pause is no fault of the host's."""
        self._lifeless_since: dict[str, float] = {}

    def wants(self, slot: Slot) -> bool:
        return slot.wants_launch or Owner.CREATE in slot.problems

    def sync(self, slot: Slot) -> float | None:
        fleet = self._context.fleet
        if not (slot.launch and slot.wants_launch) or self._may_be_a_node(slot):
            self._unplaced.pop(slot.name, None)
            problem = _AWAITS_LISTING if slot.wants_launch and self._context.node_of(slot) else ""
            self._context.state.set_problem(slot.name, Owner.CREATE, problem)
            return self._await_listing(slot) if problem else None
        if placement.needs_placing(fleet, slot):
            self._note_arrival(slot)
            return None
        self.forget(slot.name)
        if fleet.is_paused(slot.record.group):
            return None
        if why := self._overdue(slot):
            self._fail(slot, FailureCode.UNREACHABLE, why)
            return None
        if slot.launch.restored and not all(
            h.listed_tick or h.silent for h in fleet.hosts.values()
        ):
            # One of the others may yet list it.
            return SOON
        ready = _is_ready_to_create(fleet, slot)
        rest = self._context.jobs.submit(slot, Owner.CREATE, self._create) if ready else None
        return rest if slot.launch.unsent else _CHECK_SENT_EVERY

    def forget(self, name: str) -> None:
        self._unplaced.pop(name, None)
        self._lifeless_since.pop(name, None)

    def reconcile(self) -> float | None:
        if not self._unplaced:
            self._asked_at = None
            return None
        if self._has_fresh_listings() and self._has_burst_ended():
            for slot in self._context.state.commit(self._placed).slots:
                if slot.failure:
                    self._context.report(slot, "LaunchFailed", slot.failure.message, warning=True)
        return SOON / 2

    def _note_arrival(self, slot: Slot) -> None:
        if slot.name not in self._unplaced:
            self._last_arrival = self._context.now()
        if not self._unplaced:
            self._burst_began = self._last_arrival
        self._unplaced[slot.name] = slot.backend

    def _has_burst_ended(self) -> bool:
        end = min(self._last_arrival + _BURST_ENDS_AFTER, self._burst_began + _WAIT_FOR_BURST)
        return self._context.now() >= end

    def _may_be_a_node(self, slot: Slot) -> bool:
        """A journal from a backup can have a launch waiting that has long since joined."""
        kube = self._context.kube
        if not (kube and slot.launch and slot.launch.restored):
            return False
        return not kube.nodes.is_current or self._context.node_of(slot) is not None

    def _await_listing(self, slot: Slot) -> float:
        """None will come if the machine has been destroyed since the backup."""
        context, node, now = self._context, self._context.node_of(slot), self._context.now()
        if slot.machine and slot.machine.state is MachineState.STOPPED:
            # Its Node shows that it has run, so its owner has stopped it.
            context.state.update_slot(slot.name, lambda s: replace(s, launch=None))
            return SOON
        hosts = (h for (backend, _), h in context.fleet.hosts.items() if backend == slot.backend)
        sees_nodes = context.kube and context.kube.nodes.is_current
        if not (sees_nodes and all(host.answering for host in hosts)) or (node and node.ready):
            self._lifeless_since.pop(slot.name, None)
        elif now > self._lifeless_since.setdefault(slot.name, now) + _WAIT_FOR_LIFE:
            self._fail(slot, FailureCode.LOST, "no host lists it, and its Node is not Ready")
        return _CHECK_SENT_EVERY

    def _has_fresh_listings(self) -> bool:
        """Asks for them, and gives up on a slow host after a while."""
        context, backends = self._context, set(self._unplaced.values())
        if self._asked_at is None:
            self._asked_at = context.now()
            if context.now() >= self._may_ask_at:
                self._may_ask_at = context.now() + placement.listing_pace(len(context.fleet.hosts))
                context.state.update(lambda f: replace(f, listings_wanted=context.state.tick()))
        fleet = context.fleet
        hosts = [host for (backend, _), host in fleet.hosts.items() if backend in backends]
        behind = any(placement.is_behind(fleet, host) for host in hosts)
        return not behind or context.now() >= self._asked_at + _WAIT_FOR_LISTINGS

    def _placed(self, fleet: Fleet) -> Fleet:
        decided = placement.place(fleet, self._unplaced, self._context.now())
        placed = (slot for slot in decided if slot.host)
        joining = {slot.name for slot in placed if fleet.groups[slot.record.group].joins_by_token}
        fleet = replace(fleet, tokens=fleet.tokens | joining) if joining else fleet
        return fleet.with_slots(decided)

    def _overdue(self, slot: Slot) -> str | None:
        if not (slot.launch and slot.launch.placement) or slot.launch.unsent:
            return None
        host, now = self._context.fleet.host_of(slot), self._context.now()
        silent_for = now - max(slot.launched_at, host.silent_since)
        if not host.answering and silent_for > _WAIT_FOR_SILENT_HOST:
            return f"host {slot.host} went silent during the launch: {host.error}"
        if now > self._sent_at.get(slot.name, now) + _WAIT_FOR_CREATE:
            return f"host {slot.host} has not finished the launch"
        return None

    def _create(self, slot: Slot) -> None:
        context, fleet = self._context, self._context.fleet
        assert slot.launch
        if not _is_ready_to_create(fleet, slot):
            return None
        group, shape = fleet.groups.get(slot.record.group), fleet.shape(slot.record.group)
        if group is None or group.launch_digest != slot.record.digests.launch:
            return self._abandon(slot)
        assert shape
        try:
            launch = self._request(slot, group, shape)
        except MisconfiguredError as error:
            return self._fail(slot, FailureCode.MISCONFIGURED, str(error))
        if not context.state.update_slot(slot.name, partial(self._sending, slot)):
            return None
        log.info("creating", host=slot.host)
        began = self._sent_at[slot.name] = context.now()
        context.launch_took(slot, "queue", since=slot.record.created)
        try:
            create = partial(context.backends[slot.backend].create, launch)
            machine = context.call_with_retries(
                slot, "create", create, lambda current: current.wants_launch
            )
        except BackendError as error:
            return self._refused(slot, error)
        finally:
            del self._sent_at[slot.name]
            # Whatever came of it, a listing that lags may miss the machine from now on.
            context.state.update_slot(slot.name, lambda s: replace(s, launched_at=context.now()))
        context.launch_took(slot, "create", since=began)
        context.state.update_slot(slot.name, partial(self._created, machine))
        return None

    def _request(self, slot: Slot, group: Group, shape: Shape) -> Launch[Any]:
        assert slot.launch
        assert slot.launch.placement
        if (lack := templates.lack_of_room(group, shape)) and lack.severity == "error":
            raise MisconfiguredError(f"{lack.problem}: {lack.fix}")
        try:
            join = self._tokens.issue(slot) if self._tokens and group.joins_by_token else None
        except KubeError as error:
            if error.status in (403, 404):
                raise MisconfiguredError(f"cannot make a join token: {error}") from error
            raise
        return Launch(
            name=slot.name,
            provider_id=slot.id,
            group=group.spec,
            placement=slot.launch.placement,
            record=records.encode(slot.record),
            addresses=slot.addresses,
            user_data=render_user_data(
                replace(group, for_standby=True) if slot.record.standby else group,
                replace(shape, placements=(slot.launch.placement,)),
                cluster=slot.record.cluster,
                name=slot.name,
                provider_id=slot.id,
                join=join,
            ),
        )

    def _sending(self, planned: Slot, slot: Slot) -> Slot:
        """Claims the launch, unless it was withdrawn or placed again in the meantime."""
        if not slot.wants_launch or slot.launch != planned.launch:
            return slot
        return replace(
            slot.with_launch(unsent=False, restored=False), launched_at=self._context.now()
        )

    def _created(self, machine: Machine, slot: Slot) -> Slot:
        slot = slot.without_problem(Owner.CREATE)
        if slot.launch is None:
            return slot
        return replace(slot.with_launch(returned=True), machine=machine, failure=None)

    def _refused(self, slot: Slot, error: BackendError) -> None:
        state = self._context.state
        if isinstance(error, TryAgainError):
            # The placement stays, because the machine may exist there.
            return self._fail(slot, FailureCode.UNREACHABLE, str(error))
        if isinstance(error, NoCapacityError):
            log.info("no capacity", host=slot.host, error=str(error))
            state.update_slot(slot.name, partial(_unplaced, str(error), None))
            return None
        failure = Failure(FailureCode.MISCONFIGURED, str(error))
        if state.update_slot(slot.name, partial(_unplaced, str(error), failure)):
            self._context.report(slot, "LaunchFailed", failure.message, warning=True)
        return None

    def _abandon(self, slot: Slot) -> None:
        """A retry must not differ from the first attempt, so a changed group ends the launch."""
        if slot.launch and slot.launch.unsent:
            self._context.state.update_slot(slot.name, lambda s: s.with_launch(placement=None))
        else:
            self._fail(slot, FailureCode.MISCONFIGURED, "its group changed during the launch")

    def _fail(self, slot: Slot, code: FailureCode, why: str) -> None:
        def fail(current: Slot) -> Slot:
            return replace(current, failure=Failure(code, why)) if current.wants_launch else current

        if self._context.state.update_slot(slot.name, fail):
            self._context.report(slot, "LaunchFailed", why, warning=True)


def _unplaced(why: str, failure: Failure | None, slot: Slot) -> Slot:
    """The backend has said that nothing was made, so the launch is free to go elsewhere."""
    if slot.launch is None:
        return slot
    refused = (*slot.launch.refused, slot.launch.placement)
    slot = slot.with_launch(placement=None, refused=refused, refusal=why)
    return replace(slot, machine=None, failure=failure, addresses=() if failure else slot.addresses)


def _is_ready_to_create(fleet: Fleet, slot: Slot) -> bool:
    group = slot.record.group
    undescribed = group in fleet.groups and not fleet.shape(group)
    return not (undescribed or fleet.is_paused(group) or placement.needs_placing(fleet, slot))
