"""Where a slot is in its life, and where it may go from there."""

from collections.abc import Mapping
from enum import StrEnum


class Phase(StrEnum):
    HELD = "held"
    """Not launched, because growing a node may make it needless."""
    PENDING = "pending"
    """It has no host yet."""
    CREATING = "creating"
    """It has a host, where no listing has shown the whole machine."""
    JOINING = "joining"
    """No Node has registered. With no Kubernetes connection, a machine stays here."""
    STANDBY = "standby"
    """It has joined, and is no part of its group. It sleeps once it has settled."""
    WAKING = "waking"
    RUNNING = "running"
    RESIZING = "resizing"
    DRAINING = "draining"
    DELETING = "deleting"
    RELEASING = "releasing"
    """It was adopted, and is being let go."""
    FAILED = "failed"
    """Its launch has failed. It stays until someone deletes it, or the machine turns up."""
    ABSENT = "absent"
    """There is no such slot, yet or any more."""


_UNMADE = frozenset({Phase.HELD, Phase.PENDING, Phase.CREATING})
_MADE = frozenset({Phase.JOINING, Phase.STANDBY, Phase.WAKING, Phase.RUNNING, Phase.RESIZING})
_LEAVING = frozenset({Phase.DRAINING, Phase.DELETING})

# A listing can bring any launch to one of _MADE: a machine may be ahead of a restored journal.
TRANSITIONS: Mapping[Phase, frozenset[Phase]] = {
    Phase.ABSENT: _MADE | _UNMADE | {Phase.DELETING, Phase.RELEASING},
    Phase.HELD: _MADE | {Phase.PENDING, Phase.DELETING, Phase.ABSENT},
    Phase.PENDING: _MADE | {Phase.CREATING, Phase.FAILED, Phase.DELETING},
    Phase.CREATING: _MADE | {Phase.PENDING, Phase.FAILED, Phase.DELETING, Phase.ABSENT},
    Phase.JOINING: _MADE | _LEAVING | {Phase.RELEASING, Phase.FAILED, Phase.ABSENT},
    Phase.STANDBY: _MADE | _LEAVING | {Phase.ABSENT},
    Phase.WAKING: _MADE | _LEAVING | {Phase.ABSENT},
    Phase.RUNNING: _MADE | _LEAVING | {Phase.RELEASING, Phase.ABSENT},
    Phase.RESIZING: _MADE | _LEAVING | {Phase.RELEASING, Phase.ABSENT},
    Phase.DRAINING: _MADE | {Phase.FAILED, Phase.DELETING, Phase.ABSENT},
    Phase.DELETING: frozenset({Phase.ABSENT}),
    Phase.RELEASING: _MADE | {Phase.ABSENT},
    Phase.FAILED: _MADE | _LEAVING | {Phase.CREATING, Phase.ABSENT},
}


def may_become(old: Phase, new: Phase) -> bool:
    return old is new or new in TRANSITIONS[old]
