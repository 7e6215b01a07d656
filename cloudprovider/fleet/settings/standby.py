"""A group's `standby` and `schedules` sections."""

from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from cloudprovider.fleet.settings.upkeep import Window
from cloudprovider.sdk import Seconds, Settings, SleepMode

Count = Annotated[int, Field(ge=0, le=100_000)]


class Standby(Settings):
    count: Count = 0
    mode: SleepMode = SleepMode.SAVED
    settle: Seconds = 2 * 60
    max_age: Seconds = Field(default=24 * 3600, gt=0)
    wake_timeout: Seconds = Field(default=3 * 60, gt=0)


class Schedule(Window):
    min_size: Count | None = None
    standby: Count | None = None

    @model_validator(mode="after")
    def _sets_something(self) -> Self:
        if self.min_size is None and self.standby is None:
            raise ValueError("this schedule sets nothing: give it minSize, standby or both")
        return self


class Capacity(NamedTuple):
    """What a group is to have at some time."""

    min_size: int
    standby: int
