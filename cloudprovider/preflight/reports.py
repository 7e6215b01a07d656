"""What a run of trials tells its caller."""

from dataclasses import dataclass
from typing import Literal, Protocol


class TrialError(Exception):
    """The trials could not be run, or not be cleared away."""


@dataclass(frozen=True, slots=True)
class Report:
    """How one phase of one trial ended."""

    subject: str
    phase: str
    outcome: Literal["ok", "skipped", "failed"]
    detail: str = ""
    """What was done, why it was skipped, or the cause of the failure."""
    seconds: float | None = None
    fix: str = ""
    console: str = ""


class Observer(Protocol):
    """Called from several threads. It must not raise: machines may still have to be deleted."""

    def doing(self, subject: str, activity: str | None) -> None:
        """None says that the subject is no longer doing anything."""

    def ended(self, report: Report) -> None: ...
