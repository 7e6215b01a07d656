"""Puts each group's schedules into force. They follow from the time alone, so none is stored."""

from collections.abc import Mapping
from dataclasses import replace

import structlog

from cloudprovider import clock
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.settings.standby import Capacity
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller

log = structlog.get_logger()


def in_force(groups: Mapping[str, Group], wall_time: float) -> dict[str, Capacity]:
    return {
        name: group.settings.capacity_under(open_now)
        for name, group in groups.items()
        if (open_now := [each for each in group.settings.schedules if each.is_open(wall_time)])
    }


class ScheduleKeeper(Controller):
    def __init__(self, context: Context) -> None:
        self._context = context

    def reconcile(self) -> None:
        seen = self._context.fleet
        scheduled = in_force(seen.groups, clock.to_wall(self._context.now()))
        if scheduled == seen.scheduled:
            return
        made = self._context.state.update(
            lambda f: replace(f, scheduled=scheduled) if f.groups is seen.groups else f
        )
        for group in seen.groups if made else ():
            if (now := made.after.capacity(group)) != made.before.capacity(group):
                log.info("a schedule has opened or closed", group=group, **now._asdict())
