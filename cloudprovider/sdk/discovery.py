"""How a backend helps `hotnode init` to write a first config."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from cloudprovider.sdk.errors import MisconfiguredError


@dataclass(frozen=True, kw_only=True)
class Inquiry:
    places: Sequence[str]
    """As the user typed them: hosts, a region, or whatever the backend takes."""
    image: str | None = None
    """The one that the user has asked for."""
    kubernetes_version: str | None = None
    """The cluster's, such as `1.34.3`."""
    choices: Mapping[str, str] = field(default_factory=dict)
    """From `--set KEY=VALUE`."""

    def allow_choices(self, *keys: str) -> None:
        for key in self.choices.keys() - set(keys):
            known = f"use {', '.join(keys)}" if keys else "this backend takes none"
            raise MisconfiguredError(f"--set {key} is unknown: {known}")


@dataclass(frozen=True)
class Commented:
    """The value of a key, at any depth, with a comment for the line above it."""

    value: object
    comment: str
    off: bool = False
    """Writes the key as a comment too, for the user to turn on."""


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """Keys and values as the user would type them, in the order in which to write them."""

    backend: Mapping[str, object]
    """Those of `backends.NAME`, less `type`."""
    group: Mapping[str, object]
    """One group's `maxSize`, sizes, `resize` and `machine`. The core adds the rest."""
    steps: Sequence[str] = ()
    """What the user has yet to do, in order. `$CONFIG` stands for the file."""


@runtime_checkable
class Discovery(Protocol):
    """For `hotnode init`."""

    @classmethod
    def discover(cls, inquiry: Inquiry) -> Proposal:
        """Look at the places, in bounded time, and propose a config for them. Changes nothing.

        Raises a BackendError, with the fix, where it cannot look or should not guess.
        """
