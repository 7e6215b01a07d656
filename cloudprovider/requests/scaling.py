"""Requests that change a target size. Each checks everything first, and returns changed slots."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from cloudprovider.fleet.errors import InvalidRequestError, RefusalError, UnknownError
from cloudprovider.fleet.placement import new_slots
from cloudprovider.fleet.settings.groups import SIBLING_SUFFIX
from cloudprovider.fleet.slots import Slot, slot_id
from cloudprovider.fleet.state import Fleet
from cloudprovider.fleet.status import is_up
from cloudprovider.sdk import MachineState


@dataclass(frozen=True, slots=True)
class NodeRef:
    provider_id: str
    name: str
    unregistered: bool = False
    """The autoscaler made this node up, for an instance that has no Node."""


def increase(
    fleet: Fleet,
    group_id: str,
    delta: int,
    now: float,
    new_suffix: Callable[[], str],
    surge: int = 0,
) -> list[Slot]:
    group = fleet.group(group_id.removesuffix(SIBLING_SUFFIX))
    if delta <= 0:
        raise InvalidRequestError(f"the increase must be positive, not {delta}")
    if group_id != group.name:
        raise RefusalError(f"{group_id} holds resized machines only; add to {group.name}")
    if not group.launches:
        raise RefusalError(f"{group.name} holds only adopted machines; see hotnode adopt")
    if fleet.is_paused(group.name):
        raise RefusalError(f"{group.name} is paused; see hotnode resume")
    size, limit = len(fleet.members(group.name)), group.settings.max_size
    if size + delta > limit + surge:
        raise RefusalError(f"{group.name} has {size}; {delta} more would pass its maxSize {limit}")
    return new_slots(fleet, group, delta, now, new_suffix)


def successor(fleet: Fleet, old: Slot, now: float, new_suffix: Callable[[], str]) -> Slot:
    """The slot that takes over from `old`: an earlier one, or a new one, even past maxSize."""
    group = old.record.group
    check_replacement(fleet, old)
    for slot in fleet.members(group):
        if slot.replaces == old.name and not slot.leaving:
            return slot
    (new,) = increase(fleet, group, 1, now, new_suffix, surge=1)
    return replace(new, replaces=old.name)


def check_replacement(fleet: Fleet, old: Slot) -> None:
    _refuse_adopted(old)
    if old.record.standby:
        raise RefusalError(f"{old.name} is on standby; delete it, and another takes its place")
    if not fleet.may_delete(group := old.record.group):
        raise RefusalError(f"deletions in {group} are paused; see hotnode resume")


def decrease(
    fleet: Fleet, group_id: str, delta: int, may_have_node: Callable[[Slot], bool]
) -> list[Slot]:
    """Withdraw up to `-delta` slots that have neither a machine nor a Node."""
    group = fleet.group(group_id.removesuffix(SIBLING_SUFFIX))
    if delta >= 0:
        raise InvalidRequestError(f"the decrease must be negative, not {delta}")
    empty = [
        slot
        for slot in fleet.members(group.name)
        if slot.group_id == group_id
        and not may_have_node(slot)
        and (slot.machine is None or slot.machine.state is MachineState.INCOMPLETE)
    ]
    least_promising_first = sorted(
        empty, key=lambda s: (s.wants_launch, s.host is not None, s.name)
    )
    return [replace(slot, deleting=True) for slot in least_promising_first[:-delta]]


def delete_nodes(
    fleet: Fleet, group_id: str, nodes: Sequence[NodeRef], has_node: Callable[[str], bool]
) -> list[Slot]:
    group = fleet.group(group_id.removesuffix(SIBLING_SUFFIX))
    named: dict[str, Slot] = {}
    unregistered = set()
    for node in nodes:
        slot = _resolve(fleet, node.provider_id, node.name)
        if slot is None:
            continue
        if slot.record.group != group.name:
            raise RefusalError(f"{slot.name} belongs to {slot.record.group}, not {group.name}")
        if not (slot.is_in_node_group or slot.record.adopted):
            raise RefusalError(f"{slot.name} is on standby, and no part of {group.name}")
        named[slot.name] = slot
        if node.unregistered and not has_node(slot.provider_id):
            unregistered.add(slot.name)
        elif node.unregistered and is_up(fleet, slot) and slot.is_kept:
            # The autoscaler's list of instances can be minutes old, and it has drained nothing.
            raise RefusalError(f"{slot.name} has joined after all")
    check_removal(fleet, named.values(), unregistered)
    return [replace(slot, deleting=True) for slot in named.values() if slot.is_kept]


def _resolve(fleet: Fleet, provider_id: str, name: str) -> Slot | None:
    """Return None for a machine of ours that is already gone."""
    if slot := fleet.slots.with_id(provider_id) if provider_id else fleet.slots.get(name):
        return slot
    if provider_id:
        was_ours = provider_id.startswith(slot_id(fleet.cluster, "")) or any(
            gone.provider_id == provider_id for gone in fleet.departed.values()
        )
    else:
        was_ours = name in fleet.departed
    if not was_ours:
        raise UnknownError(f"{provider_id or name!r} is not a machine of cluster {fleet.cluster}")
    return None


def check_removal(fleet: Fleet, going: Iterable[Slot], unregistered: Collection[str] = ()) -> None:
    """Refuse during a pause, or if healthy machines would take a group below its minSize."""
    slots = {slot.name: slot for slot in going}
    for slot in slots.values():
        _refuse_adopted(slot)
        if slot.host and slot.is_kept and not fleet.may_delete(slot.record.group):
            raise RefusalError(f"deletions in {slot.record.group} are paused; see hotnode resume")
    healthy = [s for s in slots.values() if s.name not in unregistered and _is_healthy(fleet, s)]
    for name in {slot.record.group for slot in healthy} & fleet.groups.keys():
        left = sum(
            is_up(fleet, slot) and not (slot.name in slots or slot.leaving)
            for slot in fleet.members(name)
        )
        if left < (minimum := fleet.capacity(name).min_size):
            raise RefusalError(f"that would leave {name} with {left}, below its minSize {minimum}")


def _refuse_adopted(slot: Slot) -> None:
    if slot.record.adopted:
        raise RefusalError(f"{slot.name} was adopted, and is never deleted; see hotnode release")


def _is_healthy(fleet: Fleet, slot: Slot) -> bool:
    stopped = slot.machine is not None and slot.machine.state is MachineState.STOPPED
    return is_up(fleet, slot) and slot.is_kept and not (stopped and not slot.record.resize)
