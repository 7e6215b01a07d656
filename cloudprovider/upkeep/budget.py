"""The two limits: the budget on what is planned, and the brake on what looks broken."""

from collections.abc import Sequence

from cloudprovider.fleet.disruptions import Stage
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.settings.upkeep import Repair, Window, portion_of
from cloudprovider.fleet.slot_map import Trait
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet

_DEFAULT = Repair()


class Budget:
    """A machine and its successor count as one, under the old machine's name."""

    def __init__(self, fleet: Fleet, group: Group) -> None:
        self._policy = group.settings.disruption
        self.size = 0
        self._down: set[str] = set()
        self._taken: set[str] = set()
        """Those that are down, or will be."""
        for slot in fleet.slots.in_group(group.name):
            self._count(slot, fleet.slots.get(slot.replaces))
        self._allowed = portion_of(self._policy.max, self.size)

    def _count(self, slot: Slot, old: Slot | None) -> None:
        is_extra = old is not None and old.is_kept
        if slot.succession and slot.is_kept:
            self.size += not is_extra
            if not (is_extra or slot.succession.ready):
                self.take(slot.replaces, down=True)
        elif slot.health.proven or slot.health.problem:
            self.size += slot.is_kept and not is_extra
            if slot.disruption or is_unavailable(slot):
                self.take(slot.name, down=is_unavailable(slot))

    def take(self, name: str, *, down: bool) -> None:
        self._taken.add(name)
        if down:
            self._down.add(name)

    def why_not_begin(self) -> str:
        return self._why_full(self._taken)

    def why_not_drain(self) -> str:
        """Others may have become unavailable while the successor was starting."""
        return self._why_full(self._down)

    def why_none(self) -> str:
        return "" if self._allowed else f"disruption.max is {self._policy.max}"

    def _why_full(self, taken: set[str]) -> str:
        if len(taken) < self._allowed or not self._allowed:
            return self.why_none()
        more = f" and {len(taken) - 1} more" if len(taken) > 1 else ""
        return f"the budget of {self._allowed} is taken by {min(taken)}{more}"


def is_unavailable(slot: Slot) -> bool:
    restarting = slot.record.resize is not None and not slot.mode.is_live
    worked_on = slot.disruption is not None and slot.disruption.stage is not Stage.ADD
    going = slot.phase in (Phase.DRAINING, Phase.DELETING)
    return bool(slot.health.problem) or slot.health.down or restarting or worked_on or going


def why_closed(windows: Sequence[Window], wall_time: float) -> str:
    openings = [window.opening(wall_time) for window in windows]
    if not openings or (first := min(openings)).timestamp() <= wall_time:
        return ""
    return f"the next window opens at {first:%Y-%m-%d %H:%M %Z}"


def why_braked(fleet: Fleet, group: Group, size: int) -> str:
    """The whole cluster counts too, or a site of small groups would have no brake."""
    portion = (group.settings.repair or _DEFAULT).max_unhealthy
    ailing = [slot for slot in fleet.slots.having(Trait.UNHEALTHY) if slot.is_kept]
    if not (here := sum(slot.record.group == group.name for slot in ailing)):
        return ""
    size, limit = max(size, here), portion_of(portion, max(size, here))
    setting = f"and repair.maxUnhealthy is {portion}"
    if here > limit:
        return f"{here} of its {size} machines are unhealthy, {setting}"
    total = sum(map(fleet.slots.count, (Phase.RUNNING, Phase.RESIZING, Phase.DRAINING)))
    share = portion if portion.endswith("%") else _DEFAULT.max_unhealthy
    if len(ailing) > max(limit, portion_of(share, max(total, len(ailing)))):
        return f"{len(ailing)} of the cluster's {total} machines are unhealthy, {setting}"
    return ""
