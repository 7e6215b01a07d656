"""How often a node may grow, and how many may at once. Each growth can restart a kubelet."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.settings.resize import ResizePolicy
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.growth import reservations
from cloudprovider.growth.planner import Allowance


def allowance(fleet: Fleet) -> Allowance:
    return Allowance(
        nodes=fleet.growth.max_at_once - growing(fleet),
        pods=reservations.places_left(fleet),
        serves=cache(fleet.growth.serves),
    )


def growing(fleet: Fleet) -> int:
    """By hand too, which disturbs a node no less."""
    records = (slot.record for slot in fleet.slots.in_phase(Phase.RESIZING))
    return sum(1 for r in records if r.resize and not r.wanted.fits_in(r.resize.previous))


def why_resting(fleet: Fleet, slot: Slot, now: float) -> str:
    """Empty if the machine may grow again."""
    if slot.name not in fleet.growths or not (policy := _policy(fleet, slot)):
        return ""
    counted = [until for until in fleet.growths[slot.name] if now < until]
    if len(counted) < policy.growth_limit.max:
        return ""
    minutes = math.ceil((sorted(counted)[-policy.growth_limit.max] - now) / 60)
    return f"it has reached resize.growthLimit, for up to {minutes} min more"


def note(fleet: Fleet, grown: Iterable[Slot], now: float) -> Fleet:
    """Count a growth of each, and forget those that no longer count."""
    growths = {
        name: counted
        for name, each in fleet.growths.items()
        if (counted := tuple(until for until in each if now < until))
    }
    for slot in grown:
        if policy := _policy(fleet, slot):
            growths[slot.name] = (*growths.get(slot.name, ()), now + policy.growth_limit.interval)
    return replace(fleet, growths=growths)


def _policy(fleet: Fleet, slot: Slot) -> ResizePolicy | None:
    group = fleet.groups.get(slot.record.group)
    return group.settings.resize if group else None
