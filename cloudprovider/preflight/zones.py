"""What zones mean for the autoscaler, which takes all the nodes of a group to be alike."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from cloudprovider.fleet.settings.groups import Group
from cloudprovider.sdk import Finding, Shape


def findings(group: Group, shape: Shape) -> Iterator[Finding]:
    if len(zones := _zones_of(shape)) > 1:
        names = ", ".join(zone or "(none)" for zone in sorted(zones))
        yield Finding(
            "warning",
            f"group {group.name} spans the zones {names}, and the autoscaler cannot choose one",
            "if pods or volumes need a zone, make one group for each, with hosts",
        )


def has_zonal_twins(groups: Mapping[str, Group], shapes: Mapping[str, Shape]) -> bool:
    """Whether some groups seem to differ in their zone alone."""
    alike = defaultdict(set)
    for name, shape in shapes.items():
        if len(zones := _zones_of(shape)) == 1:
            alike[shape.size, groups[name].settings.taints].update(zones)
    return any(len(zones - {""}) > 1 for zones in alike.values())


def _zones_of(shape: Shape) -> set[str]:
    return {shape.zones.get(option.host, "") for option in shape.placements}
