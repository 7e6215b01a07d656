"""Asks each host for its machines, in such a way that none waits for a slow one."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, runtime_checkable

import structlog

from cloudprovider.fleet.changes import Change
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.placement import is_behind, listing_pace
from cloudprovider.fleet.records import Step
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.slot_map import Trait
from cloudprovider.fleet.slots import HostKey, Slot
from cloudprovider.fleet.state import Description, Fleet, Host
from cloudprovider.lifecycle import listings
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import SOON, Controller
from cloudprovider.sdk import (
    BackendError,
    Listing,
    MachineRef,
    MachineState,
    Ping,
    Pricing,
    TryAgainError,
)

log = structlog.get_logger()

_SILENT_AFTER = 10
_PING_AFTER = 2
# A daemon that is stuck for good, as on dead storage, may still answer pings.
_LONGEST_BUSY = 5 * 60
_SHORTEST_GAP = 0.2
_LONGEST_GAP_IN_TRANSIT = 5
_PASSES_IN_A_ROUND = 20
_DESCRIBE_EVERY = 300
_ENDS = {Phase.DELETING: "deleted", Phase.RELEASING: "released"}


@runtime_checkable
class Lookup(Protocol):
    """For a backend whose whole listings are dear, or fail when another host does."""

    def look_up(self, machines: Sequence[MachineRef]) -> Listing:
        """List just these machines of one host, by provider ID. Leave out only what is gone."""


@dataclass(frozen=True)
class _Census:
    """A host's last whole listing, brought up to date by the look-ups since."""

    listing: Listing
    began_tick: int
    ended_at: float


@dataclass
class _Poll:
    began: float = float("-inf")
    ended: float = float("-inf")
    running: bool = False
    failed: bool = False


class Inventory(Controller):
    def __init__(self, context: Context) -> None:
        self._context = context
        self._surveys = {backend: _Poll() for backend in context.backends}
        self._surveyed: dict[str, Mapping[str, Group]] = {}
        self._listings: dict[HostKey, _Poll] = defaultdict(_Poll)
        self._censuses: dict[HostKey, _Census] = {}
        """Only for a backend with `Lookup`, and only while the host answers."""
        self._pings: dict[HostKey, _Poll] = {}
        self._pinged_at: dict[HostKey, float] = {}
        """When each host last answered a ping."""
        self._touched: dict[HostKey, int] = {}
        """The tick of our last change to a machine on each host."""
        self._missed: dict[str, int] = {}
        """For each backend, the tick at which a machine last went missing. It may have moved."""
        self._in_transit: dict[str, HostKey] = {}

    @property
    def has_heard_from_all(self) -> bool:
        polls = [self._listings.get(key, _Poll()) for key in self._context.fleet.hosts]
        return all(poll.ended > 0 for poll in (*self._surveys.values(), *polls))

    def wants(self, slot: Slot) -> bool:
        return bool(slot.touched > self._touched.get(slot.host_key, 0) or _in_transit(slot))

    def sync(self, slot: Slot) -> None:
        host, backend = slot.host_key, slot.backend
        self._touched[host] = max(self._touched.get(host, 0), slot.touched)
        self._missed[backend] = max(self._missed.get(backend, 0), slot.missing_since or 0)
        if _in_transit(slot):
            self._in_transit[slot.name] = host
        else:
            self.forget(slot.name)

    def forget(self, name: str) -> None:
        self._in_transit.pop(name, None)

    def is_woken_by(self, change: Change) -> bool:
        new_hosts = len(change.after.hosts) != len(change.before.hosts)
        return new_hosts or not change.fields.isdisjoint(("groups", "listings_wanted"))

    def reconcile(self) -> float:
        fleet, now = self._context.fleet, self._context.now()
        intervals = {backend: self._interval(backend) for backend in self._surveys}
        for backend, poll in self._surveys.items():
            retry = min(intervals[backend], _LONGEST_GAP_IN_TRANSIT)
            gap = retry if poll.failed else _DESCRIBE_EVERY
            new_config = self._surveyed.get(backend) is not fleet.groups
            if not poll.running and (new_config or now >= poll.ended + gap):
                self._start(poll, "survey", backend, partial(self._survey, backend))
        awaited, wait = self._awaited_hosts(fleet), min(intervals.values(), default=math.inf)
        slow = any(interval > _LONGEST_GAP_IN_TRANSIT for interval in intervals.values())
        busy = set(self._in_transit.values()) if slow else ()
        paced = max(_SHORTEST_GAP, listing_pace(len(awaited)))
        for key, host in fleet.hosts.items():
            poll = self._listings[key]
            gap = intervals[key[0]]
            if key in busy or poll.failed:
                gap = min(gap, _LONGEST_GAP_IN_TRANSIT)
            if key in awaited and not poll.failed:
                least = _SHORTEST_GAP if is_behind(fleet, host) else paced
                gap = min(gap, max(least, 3 * (poll.ended - poll.began)))
            due = min(poll.ended + gap, self._census_due(key))
            if poll.running:
                self._wait_for_listing(key, poll.began, now)
            elif now >= due:
                self._start(poll, "list", key[1], partial(self._list, key))
            else:
                wait = min(wait, due - now)
        # A pass looks at every host, so with many the passes are fewer.
        least = max(SOON, listing_pace(len(fleet.hosts)) / _PASSES_IN_A_ROUND)
        return least if awaited else max(wait, least)

    def _interval(self, backend: str) -> float:
        configured = self._context.limits.inventory_interval[backend]
        return configured or self._context.backends[backend].inventory_interval

    def _census_due(self, key: HostKey) -> float:
        """Look-ups do not put off the next whole listing."""
        census = self._censuses.get(key)
        return census.ended_at + self._interval(key[0]) if census else math.inf

    def _awaited_hosts(self, fleet: Fleet) -> set[HostKey]:
        """The hosts whose next listing something is waiting for."""
        resizing = fleet.slots.having(Trait.RESIZE)
        confirming = {slot.host_key for slot in resizing if _awaits_new_size(slot)}

        def is_awaited(key: HostKey, host: Host) -> bool:
            wanted = fleet.listings_wanted, self._touched.get(key, 0), self._missed.get(key[0], 0)
            return host.answering and (key in confirming or host.listed_tick < max(wanted))

        return {key for key, host in fleet.hosts.items() if is_awaited(key, host)}

    def _wait_for_listing(self, key: HostKey, began: float, now: float) -> None:
        """A host that answers pings meanwhile is busy, not silent."""
        backend, ping = self._context.backends[key[0]], self._pings.setdefault(key, _Poll())
        if now > max(began, self._pinged_at.get(key, began)) + _SILENT_AFTER:
            self._silence(key, f"no answer for over {_SILENT_AFTER} s")
        elif now > began + _LONGEST_BUSY:
            self._silence(key, f"it answers, but has listed nothing for over {_LONGEST_BUSY} s")
        due = not ping.running and now > max(began, ping.ended) + _PING_AFTER
        if due and isinstance(backend, Ping):
            self._start(ping, "ping", key[1], partial(self._ping, backend, key))

    def _ping(self, backend: Ping, key: HostKey) -> bool:
        try:
            self._context.call_once(key[0], "ping", partial(backend.ping, key[1]))
        except BackendError as error:
            log.debug("a ping failed", backend=key[0], host=key[1], error=str(error))
            return False
        self._pinged_at[key] = self._context.now()
        return True

    def _start(self, poll: _Poll, kind: str, subject: str, work: Callable[[], bool]) -> None:
        def run() -> None:
            poll.began = self._context.now()
            try:
                poll.failed = not work()
            finally:
                poll.ended, poll.running = self._context.now(), False

        poll.began, poll.running = self._context.now(), True
        self._context.runtime.relay(kind, subject, run)

    def _survey(self, name: str) -> bool:
        """Learn a backend's hosts, and what its groups' new machines would be."""
        context, backend = self._context, self._context.backends[name]
        groups = self._surveyed[name] = context.fleet.groups
        worked = True
        try:
            hosts = context.call_once(name, "hosts", backend.hosts)
            context.state.update(partial(_with_hosts, name, hosts))
        except BackendError as error:
            log.warning("a backend does not name its hosts", backend=name, error=str(error))
            worked = False
        ours = [
            group for group in groups.values() if group.settings.backend == name and group.launches
        ]
        return all([worked, *map(self._describe, ours)])

    def _describe(self, group: Group) -> bool:
        context, name = self._context, group.settings.backend
        backend = context.backends[name]

        def describe() -> Description:
            price = backend.hourly_price(group.spec) if isinstance(backend, Pricing) else None
            return Description(group.on_its_hosts(backend.describe(group.spec)), price)

        try:
            answer: Description | str = context.call_once(name, "describe", describe)
        except BackendError as error:
            answer = str(error)
            if context.fleet.group_errors.get(group.name) != answer:
                log.warning("a group cannot be described", group=group.name, error=answer)
        context.state.update(partial(_with_description, group, answer))
        return isinstance(answer, Description)

    def _list(self, key: HostKey) -> bool:
        context = self._context
        began_tick, began_at = context.state.tick(), context.now()
        try:
            listing = self._read(key, began_tick)
        except BackendError as error:
            self._silence(key, str(error) or type(error).__name__)
            return False
        answer = listings.Answer(
            host=key,
            listing=listing,
            began_tick=began_tick,
            ended_tick=context.state.tick(),
            began_at=began_at,
        )
        self._update(key, lambda fleet: listings.apply(fleet, answer))
        return True

    def _read(self, key: HostKey, tick: int) -> Listing:
        context, (name, host) = self._context, key
        backend = context.backends[name]
        list_all = partial(context.call_once, name, "list", partial(backend.list_machines, host))
        if not isinstance(backend, Lookup):
            return list_all()

        def look_up(slots: list[Slot]) -> Listing:
            refs = [MachineRef(slot.name, host, slot.provider_id) for slot in slots]
            return context.call_once(name, "look_up", partial(backend.look_up, refs))

        is_due = context.now() >= self._census_due(key)
        # Taken out, so that a whole listing follows any failure.
        census, slots = self._censuses.pop(key, None), list(context.fleet.slots.on_host(key))
        if census and not is_due and (stale := _stale(census, slots)):
            listing = _overlaid(census.listing, stale, look_up(stale))
            self._censuses[key] = replace(census, listing=listing)
            return listing
        try:
            listing = list_all()
        except TryAgainError:
            # The cause may be another host's outage. If it is this one's, the look-up fails too.
            known = [slot for slot in slots if slot.machine]
            if not known or _may_have_strays(context.fleet, name):
                raise
            listing = look_up(known)
        self._censuses[key] = _Census(listing, tick, context.now())
        return listing

    def _silence(self, key: HostKey, why: str) -> None:
        now = self._context.now()
        self._update(key, lambda fleet: listings.mark_silent(fleet, key, why, now))

    def _may_be_ready(self, slot: Slot) -> bool:
        kube, node = self._context.kube, self._context.node_of(slot)
        return bool(kube and (not kube.nodes.is_current or (node and node.ready)))

    def _update(self, key: HostKey, change: Callable[[Fleet], Fleet]) -> None:
        made = self._context.state.update(
            lambda fleet: (
                listings.sweep(change(fleet), self._may_be_ready, self._context.now())
                # It may have left the config during the call.
                if key in fleet.hosts
                else fleet
            )
        )
        if not made:
            return
        before, after = made.before, made.after
        if (error := after.hosts[key].error) != before.hosts[key].error:
            report = partial(log.warning, "a host is silent", error=error)
            (report if error else partial(log.info, "a host answers"))(backend=key[0], host=key[1])
        for name in made.names:
            if (old := before.slots.get(name)) is None:
                continue
            if (new := after.slots.get(name)) is None:
                log.info(_ENDS.get(old.phase, "gone from its host"), machine=name)
            elif new.failure and not old.failure:
                self._context.report(new, "LaunchFailed", new.failure.message, warning=True)
            elif new.record.resized and not old.record.resized:
                self._context.report(new, "ResizedElsewhere", f"found at {new.record.wanted}")


def _awaits_new_size(slot: Slot) -> bool:
    resize = slot.record.resize
    return resize is not None and resize.step is Step.CONFIRM and slot.mode.is_live


def _in_transit(slot: Slot) -> bool:
    """One listing after our call may not show its end: EC2 takes a while over each."""
    starting = slot.machine is not None and slot.machine.state is MachineState.STARTING
    changing = slot.phase in (Phase.CREATING, Phase.WAKING, Phase.RESIZING) or not slot.is_kept
    return bool(slot.host and (starting or changing or slot.launch or slot.missing_since))


def _stale(census: _Census, slots: list[Slot]) -> list[Slot]:
    """The machines to look up. With none, it takes a whole listing."""
    # A launch under way needs none, as `create` will return its machine.
    if any(not s.machine and (_is_restored(s) or not s.wants_launch) for s in slots):
        return []
    known = [slot for slot in slots if slot.machine]
    listed = {machine.provider_id for machine in census.listing.machines}
    stale = [
        slot
        for slot in known
        if _in_transit(slot) or slot.touched > census.began_tick or slot.provider_id not in listed
    ]
    # Any one machine shows whether the host still answers.
    return stale or known[:1]


def _overlaid(earlier: Listing, asked: list[Slot], answer: Listing) -> Listing:
    renewed = {slot.provider_id for slot in asked}
    kept = (machine for machine in earlier.machines if machine.provider_id not in renewed)
    return replace(answer, machines=(*kept, *answer.machines))


def _may_have_strays(fleet: Fleet, backend: str) -> bool:
    """A launch from a journal's backup may be a machine on any host, under an unknown ID."""
    launches = (*fleet.slots.in_phase(Phase.PENDING), *fleet.slots.in_phase(Phase.CREATING))
    return any(slot.backend == backend and _is_restored(slot) for slot in launches)


def _is_restored(slot: Slot) -> bool:
    return slot.launch is not None and slot.launch.restored


def _with_hosts(backend: str, names: Sequence[str], fleet: Fleet) -> Fleet:
    """The machines of a host that has left stay, like those of a silent one."""
    hosts = {key: host for key, host in fleet.hosts.items() if key[0] != backend}
    hosts |= {(backend, name): fleet.hosts.get((backend, name), Host()) for name in names}
    return fleet if hosts.keys() == fleet.hosts.keys() else replace(fleet, hosts=hosts)


def _with_description(group: Group, answer: Description | str, fleet: Fleet) -> Fleet:
    """A group that was described once keeps that description through a later error."""
    if fleet.groups.get(group.name) != group:
        return fleet
    errors = {name: error for name, error in fleet.group_errors.items() if name != group.name}
    if answer == fleet.descriptions.get(group.name) and group.name not in fleet.group_errors:
        return fleet
    if isinstance(answer, str):
        return replace(fleet, group_errors={**errors, group.name: answer})
    descriptions = {**fleet.descriptions, group.name: answer}
    return replace(fleet, descriptions=descriptions, group_errors=errors)
