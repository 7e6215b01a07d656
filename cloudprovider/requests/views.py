"""The fleet as the autoscaler sees it: each group, and its sibling for resized machines."""

from dataclasses import dataclass, field, replace

from cloudprovider.fleet.errors import UnknownError
from cloudprovider.fleet.settings.groups import SIBLING_SUFFIX, Group
from cloudprovider.fleet.slots import Slot
from cloudprovider.fleet.state import Fleet


@dataclass(frozen=True, slots=True)
class NodeGroup:
    id: str
    group: Group
    min_size: int
    max_size: int
    target_size: int
    slots: tuple[Slot, ...]


@dataclass(frozen=True, eq=False)
class View:
    fleet: Fleet
    hidden: frozenset[str] = frozenset()
    """Groups left out of the list, which makes the autoscaler drop its cached template."""
    _by_group: dict[str, list[NodeGroup]] = field(default_factory=dict, repr=False)

    def _node_groups_of(self, name: str) -> list[NodeGroup]:
        """Worked out when first asked for, so that a write costs only its own group."""
        group = self.fleet.groups.get(name)
        if name not in self._by_group and group and group.launches:
            slots = [slot for slot in self.fleet.slots.in_group(name) if slot.is_in_node_group]
            base = [slot for slot in slots if not slot.record.resized]
            resized = [slot for slot in slots if slot.record.resized]
            split = _split(group, self.fleet.capacity(name).min_size, base, resized)
            self._by_group[name] = [self._braked(each) for each in split]
        return self._by_group.get(name, [])

    def _braked(self, group: NodeGroup) -> NodeGroup:
        """Bounds tell the autoscaler of a pause before it drains a node that it cannot delete."""
        if self.fleet.may_delete(group.group.name):
            return group
        size = group.target_size
        if self.fleet.is_paused(group.group.name):
            return replace(group, min_size=size, max_size=min(group.max_size, size))
        return replace(group, min_size=max(group.min_size, size))

    @property
    def listed(self) -> list[NodeGroup]:
        """A group with no template aborts every loop of an autoscaler before 1.29.

        One with machines stays even so, or those on their way would be asked for again elsewhere.
        """
        groups = [each for name in self.fleet.groups for each in self._node_groups_of(name)]
        shown = {each.group.name for each in groups if each.slots} | self.fleet.descriptions.keys()
        return [each for each in groups if each.group.name in shown and each.id not in self.hidden]

    def node_group(self, group_id: str) -> NodeGroup:
        for each in self._node_groups_of(group_id.removesuffix(SIBLING_SUFFIX)):
            if each.id == group_id:
                return each
        raise UnknownError(f"there is no node group {group_id!r}")

    def has_base_slots(self, group: str) -> bool:
        return any(each.slots for each in self._node_groups_of(group)[:1])

    def slot_of(self, provider_id: str, name: str) -> Slot | None:
        """None for a machine that is in no node group."""
        slots = self.fleet.slots
        slot = slots.with_id(provider_id) if provider_id else slots.get(name)
        shown = slot and slot.is_in_node_group and self._node_groups_of(slot.record.group)
        return slot if shown else None


def _split(group: Group, low: int, base: list[Slot], resized: list[Slot]) -> list[NodeGroup]:
    high, moved = group.settings.max_size, _target(resized)
    bounds = max(low - moved, 0), max(high - moved, 0)
    node_groups = [NodeGroup(group.name, group, *bounds, _target(base), tuple(base))]
    if group.settings.resize or resized:
        # A maximum of 0 lets the autoscaler scale the sibling down, and never up.
        sibling = group.name + SIBLING_SUFFIX
        node_groups.append(NodeGroup(sibling, group, min(moved, low), 0, moved, tuple(resized)))
    return node_groups


def _target(slots: list[Slot]) -> int:
    return sum(slot.is_kept for slot in slots)
