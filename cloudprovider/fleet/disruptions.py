"""What upkeep keeps of machines and groups. The journal stores all but `Wait` and `Progress`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from cloudprovider.sdk import Size


class Reason(StrEnum):
    """Why a machine is disrupted, the most urgent first."""

    INTERRUPTION = "interruption"
    REQUEST = "request"
    REPAIR = "repair"
    HOST_DRAIN = "hostDrain"
    OUTDATED = "outdated"
    EXPIRED = "expired"


class Stage(StrEnum):
    RESTART = "restart"
    MIGRATE = "migrate"
    CLEAR = "clear"
    """Removes what the migration has left on the host that the machine is not on."""
    ADD = "add"
    """Waits for the successor, if there is to be one yet, and then for its turn to be drained."""
    DRAIN = "drain"


@dataclass(frozen=True, slots=True, kw_only=True)
class Health:
    proven: bool = False
    """It has been healthy. Before that, a Node that is not Ready is only starting."""
    problem: str = ""
    down: bool = False
    """Its pods are out of service, as opposed to running on an ailing node."""
    since: float | None = None
    """From when the problem counts. None while its host is silent."""
    restarted_at: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Disruption:
    reason: Reason
    stage: Stage
    began: float
    successor: str = ""
    drain_timeout: float | None = None
    """None skips the drain."""
    source: str = ""
    target: str = ""
    """The hosts of a migration."""

    @property
    def is_migration(self) -> bool:
        return self.stage in (Stage.MIGRATE, Stage.CLEAR)


@dataclass(frozen=True, slots=True, kw_only=True)
class Succession:
    """What a machine has to become, to take over from the one that it `replaces`."""

    reason: Reason
    size: Size
    """0 for a resource in which the old machine had not been resized. So for `floor`."""
    floor: Size
    zone: str = ""
    queued: bool = False
    """It needs the old machine's room, so it is not launched before that has gone."""
    resize: int | None = None
    ready: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Setback:
    """A group's run of failed replacements."""

    count: int
    at: float
    why: str
    launch_digest: str
    short: bool = False
    """A machine has gone and its successor has failed, so the next one has to come first."""


class Wait(NamedTuple):
    reason: Reason
    why: str
    stuck: bool = False
    """Only a person can end it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Progress:
    """What holds a group's upkeep back."""

    waits: Mapping[str, Wait] = field(default_factory=dict)
    brake: str = ""
    """Why it holds, if it does."""
