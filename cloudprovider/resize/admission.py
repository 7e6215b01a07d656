"""Whether a resize may start, and its first step."""

import re
from collections.abc import Sequence
from dataclasses import replace

from cloudprovider.fleet import modes
from cloudprovider.fleet.errors import RefusalError
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.resources import amounts_of, format_amounts, total
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.placement import NOTHING, room_on
from cloudprovider.fleet.records import MachineRecord, Resize, Step
from cloudprovider.fleet.settings.resize import ResizePolicy
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.resize.confirmation import boot_digests
from cloudprovider.sdk import (
    MachineState,
    MachineType,
    ResizeLimits,
    Size,
)

_KEEPS_READINESS_FROM = 35


def policy_for(fleet: Fleet, slot: Slot, node: Node | None) -> ResizePolicy:
    """Return the policy under which this machine may be resized now, or refuse."""
    group = fleet.groups.get(slot.record.group)
    if slot.record.standby:
        raise RefusalError(f"{slot.name} is on standby")
    if group is None or group.settings.resize is None:
        raise RefusalError(f"group {slot.record.group} has no resize section in the config")
    policy = group.settings.resize
    if slot.is_made and group.settings.balloons != slot.mode.has_balloon:
        raise RefusalError(f"{slot.name} was made for another resize mode; replace it")
    restarts = not slot.mode.has_balloon
    if restarts and group.settings.kubelet.has_static_manager and not policy.reset_manager_state:
        raise RefusalError(
            f"{slot.name} has a static CPU or memory manager, whose saved state would keep kubelet "
            "from starting; set resize.resetManagerState to discard that state"
        )
    if reason := _obstacle(fleet, slot, node):
        raise RefusalError(f"{slot.name} {reason}")
    return policy


def _obstacle(fleet: Fleet, slot: Slot, node: Node | None) -> str | None:
    if slot.phase is Phase.RELEASING:
        return "is being released"
    if slot.leaving or (node and node.being_deleted):
        return "is being deleted"
    if slot.waking:
        return "is waking"
    if slot.disruption:
        return "is being migrated" if slot.is_migrating else "is being repaired or replaced"
    if fleet.is_paused(slot.record.group):
        return "is paused; see hotnode resume"
    if slot.record.resize:
        return f"is already being resized to {slot.record.wanted}"
    if slot.machine is None or slot.failure:
        return "has not been created"
    return _why_not_up(fleet, slot, node)


def _why_not_up(fleet: Fleet, slot: Slot, node: Node | None) -> str | None:
    assert slot.machine
    if not fleet.host_of(slot).answering:
        return f"is on host {slot.host}, which does not answer"
    if slot.missing_since:
        return f"is not listed by host {slot.host}"
    if slot.machine.state is not MachineState.RUNNING:
        return f"is {slot.machine.state}"
    if fleet.tracks_nodes and not (node and slot.record.initial_resources):
        return "has no Node yet"
    return None


def limits_of(fleet: Fleet, slot: Slot, policy: ResizePolicy) -> ResizeLimits:
    """What the machine allows, within the group's present ceiling. No growth under a cordon."""
    record = slot.record
    if own := slot.mode.own_limits(record):
        return own
    limits = slot.machine.limits if slot.machine else None
    if record.adopted and (limits is None or limits.largest == limits.smallest == record.initial):
        raise RefusalError(f"{slot.name} has no room for hot-plug yet; see hotnode adopt --restart")
    if limits is None:
        raise RefusalError(f"{slot.name} was made without room to grow; only new machines have it")
    allowed = Size(policy.max_cpu or record.initial.cpu, policy.max_memory or record.initial.memory)
    if slot.host_key in fleet.cordons:
        allowed = record.wanted
    return replace(limits, largest=allowed.at_least(record.wanted).at_most(limits.largest))


def aligned(slot: Slot, size: Size, limits: ResizeLimits) -> Size:
    """Round memory up to a whole number of steps from the present size."""
    return Size(
        size.cpu, size.memory + (slot.record.wanted.memory - size.memory) % limits.memory_step
    )


def begin_live(
    fleet: Fleet, slot: Slot, size: Size, node: Node | None, now: float, *, by_hand: bool
) -> Slot:
    policy = policy_for(fleet, slot, node)
    limits = limits_of(fleet, slot, policy)
    size = aligned(slot, size, limits)
    if not size.fits_in(limits.largest):
        if slot.host_key in fleet.cordons:
            raise RefusalError(f"host {slot.host} is cordoned")
        raise RefusalError(f"{size} is above {slot.name}'s ceiling of {limits.largest}")
    if not limits.smallest.fits_in(size):
        stuck = not limits.smallest.fits_in(slot.record.initial)
        why = "its backend cannot unplug all that was added" if stuck else "it started with that"
        raise RefusalError(f"{slot.name} cannot go below {limits.smallest}: {why}")
    growth = (slot.mode.hardware(replace(slot.record, wanted=size)) - slot.hardware).at_least(
        NOTHING
    )
    room = (room_on(fleet, slot.host_key) or growth).at_least(NOTHING)
    if not growth.fits_in(room):
        raise RefusalError(f"host {slot.host} has no room for {growth} more; {room} is free")
    guarded = node is not None and not slot.record.wanted.fits_in(size)
    step = Step.GUARD if guarded else Step.PLUG
    return _begun(slot, size, step, now + policy.time_limit, node, None, by_hand)


def begin_restart(
    fleet: Fleet,
    slot: Slot,
    size: Size,
    node: Node | None,
    now: float,
    types: Sequence[MachineType],
) -> Slot:
    policy = policy_for(fleet, slot, node)
    assert slot.machine
    best = best_type(size, types)
    if best.name == slot.machine.type:
        raise RefusalError(f"{slot.name} is already {best.name}, the smallest type with {size}")
    step, change = Step.DRAIN if node else Step.STOP, (slot.machine.type, best.name)
    return _begun(slot, best.size, step, now + policy.time_limit, node, change, True)


def best_type(size: Size, types: Sequence[MachineType]) -> MachineType:
    if not (fitting := [option for option in types if size.fits_in(option.size)]):
        offered = "; ".join(f"{option.name} ({option.size})" for option in types)
        raise RefusalError(f"none of the allowed types has {size}: {offered}")
    return min(fitting, key=lambda option: (option.size.cpu, option.size.memory))


def begin_headroom(
    fleet: Fleet, slot: Slot, node: Node | None, deadline: float, *, drain: bool
) -> Slot:
    if fleet.is_paused(slot.record.group):
        raise RefusalError(f"{slot.record.group} is paused; see hotnode resume")
    if slot.is_migrating:
        raise RefusalError(f"{slot.name} is being migrated")
    if slot.record.resize:
        raise RefusalError(f"{slot.name} is being resized to {slot.record.wanted}")
    resize = Resize(
        id=slot.record.revision + 1,
        step=Step.DRAIN if drain else Step.STOP,
        deadline=int(deadline) + 1,
        previous=slot.record.wanted,
        boots=boot_digests(slot, node),
        headroom=True,
    )
    return replace(slot.revised(resize=resize), outcome=None)


def _begun(
    slot: Slot,
    size: Size,
    step: Step,
    deadline: float,
    node: Node | None,
    types: tuple[str, str] | None,
    by_hand: bool,
) -> Slot:
    """One revision both moves the machine to the sibling group and states the intent."""
    resize = Resize(
        id=slot.record.revision + 1,
        step=step,
        deadline=int(deadline) + 1,
        previous=slot.record.wanted,
        shown=node.shown if node else (0, 0),
        boots=boot_digests(slot, node) if slot.mode.moves_hardware and not types else None,
        types=types,
        by_hand=by_hand,
    )
    moved = slot.revised(wanted=size, resized=True, resize=resize)
    return replace(moved, outcome=None).without_problem(Owner.SHRINK)


def warnings(fleet: Fleet, slot: Slot, node: Node | None) -> list[str]:
    """What a person should know of the resize that has just been accepted."""
    group = fleet.groups.get(slot.record.group)
    policy = group.settings.resize if group else None
    restarts = policy and modes.named(policy.mode).has_guest_hook and policy.restart_kubelet
    minor = re.match(r"v1\.(\d+)", node.kubelet_version) if node else None
    if not (restarts and minor and int(minor[1]) < _KEEPS_READINESS_FROM):
        return []
    return [
        f"kubelet {minor[0]} will restart, and pods leave their Services until it has probed them"
    ]


def check_requests(record: MachineRecord, node: Node, pods: Sequence[Pod]) -> None:
    """Refuse a shrink that would leave the node with less than its pods have been promised."""
    assert record.resize
    requested = total(pod.requests for pod in pods)
    left = modes.of(record).allocatable_at(record, node, record.wanted)
    for name, change in amounts_of(record.wanted - record.resize.previous).items():
        if change < 0 and requested.get(name, 0) > left[name]:
            need, have = (format_amounts({name: n})[name] for n in (requested[name], left[name]))
            raise RefusalError(f"its pods request {need} of {name}, and only {have} would be left")
