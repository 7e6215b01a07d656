"""A group's `repair`, `rollout` and `disruption` sections."""

import re
from datetime import UTC, datetime
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import BeforeValidator, Field, field_validator

from cloudprovider.sdk import Seconds, Settings


def _portion(value: object) -> str:
    if not re.fullmatch("[0-9]{1,6}|(100|[0-9]{1,2})%", text := str(value)):
        raise ValueError("give a count such as 2, or a share such as 10%")
    return text


Portion = Annotated[str, BeforeValidator(_portion)]


def portion_of(portion: Portion, total: int) -> int:
    """A share is rounded up, so that it allows a small group one."""
    return -(-int(portion[:-1]) * total // 100) if portion.endswith("%") else int(portion)


class Repair(Settings):
    after: Seconds = 10 * 60
    restart_first: bool = False
    max_unhealthy: Portion = "20%"
    conditions: tuple[str, ...] = (
        "DiskPressure",
        "NetworkUnavailable",
        "KernelDeadlock",
        "ReadonlyFilesystem",
    )

    @field_validator("conditions")
    @classmethod
    def _bad_when_true(cls, conditions: tuple[str, ...]) -> tuple[str, ...]:
        if "Ready" in conditions:
            raise ValueError("these are the conditions that are bad when True; Ready always counts")
        return conditions


class Rollout(Settings):
    auto: bool = False
    max_age: Seconds | None = Field(default=None, gt=0)


class Window(Settings):
    cron: str
    duration: Seconds = Field(gt=0, le=366 * 24 * 3600)
    time_zone: str = "UTC"

    @field_validator("cron")
    @classmethod
    def _five_fields(cls, cron: str) -> str:
        hint = "give minute, hour, day, month and weekday, as in 0 2 * * 1-5"
        if len(cron.split()) != 5:
            raise ValueError(f"{cron!r} does not have five fields: {hint}")
        try:
            next(CronSim(cron, datetime.now(UTC)))
        except (CronSimError, StopIteration) as error:
            raise ValueError(f"{cron!r}: {str(error).lower() or 'never'}; {hint}") from error
        return cron

    @field_validator("time_zone")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in available_timezones():
            raise ValueError(f"{name!r} is not a time zone such as Europe/Berlin")
        return name

    def opening(self, wall_time: float) -> datetime:
        """Of the window that is open at this time, or else of the next."""
        earliest = datetime.fromtimestamp(wall_time - self.duration, ZoneInfo(self.time_zone))
        # From within the hour that a night has twice, the first answer may be of the hour before.
        times = CronSim(self.cron, earliest)
        return next(each for each in times if each.timestamp() > earliest.timestamp())

    def is_open(self, wall_time: float) -> bool:
        return self.opening(wall_time).timestamp() <= wall_time


class DisruptionPolicy(Settings):
    max: Portion = "10%"
    windows: tuple[Window, ...] = ()
    surge: bool = True
    drain_timeout: Seconds = Field(default=10 * 60, gt=0)
