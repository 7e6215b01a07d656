"""Upkeep in words."""

from collections import Counter
from collections.abc import Iterator

from cloudprovider.rpc.generated import admin_pb2 as pb

_REASONS = {
    "interruption": "interruption",
    "request": "replacement by hand",
    "repair": "repair",
    "hostDrain": "host drain",
    "outdated": "roll-out",
    "expired": "expiry",
}
_STAGES = {
    "restart": "restarting",
    "migrate": "migrating",
    "clear": "clearing up after its migration",
    "add": "being replaced",
    "drain": "draining",
    "delete": "being deleted",
}
_NAMED_AT_MOST = 3


def doing(upkeep: pb.Upkeep) -> str:
    stage = _STAGES.get(upkeep.stage, upkeep.stage) or (
        "passed over" if upkeep.stuck else "waiting"
    )
    return f"{stage}: {upkeep.waiting_for}" if upkeep.waiting_for else stage


def describe(upkeep: pb.Upkeep) -> str:
    return upkeep.reason and f"{_REASONS.get(upkeep.reason, upkeep.reason)}, {doing(upkeep)}"


def summary(report: pb.StatusResponse) -> Iterator[str]:
    """For each group and reason, how far it has come, and then what its machines are doing."""
    due: dict[tuple[str, str], dict[str, list[str]]] = {}
    for machine in report.machines:
        if reason := machine.upkeep.reason:
            by_activity = due.setdefault((machine.group, reason), {})
            by_activity.setdefault(doing(machine.upkeep), []).append(machine.name)
    current = Counter(
        m.group
        for m in report.machines
        if m.ready and not (m.outdated or m.adopted or m.taking_over)
    )
    for (group, reason), by_activity in sorted(due.items()):
        done = f"{current[group]} up to date, " if reason == "outdated" else ""
        left = sum(map(len, by_activity.values()))
        yield f"{_REASONS.get(reason, reason)} in {group}: {done}{left} to go"
        for activity, names in sorted(by_activity.items()):
            who = ", ".join(names) if len(names) <= _NAMED_AT_MOST else f"{len(names)} machines"
            yield f"  {who}: {activity}"
