"""The time, for measuring intervals."""

import time

_OFFSET = time.time() - time.monotonic()


def now() -> float:
    """Seconds since the epoch, so that a stored time outlasts a restart. It never steps."""
    return time.monotonic() + _OFFSET


def from_wall(seconds: float) -> float:
    """For a time that comes from another machine."""
    return seconds + now() - time.time()


def to_wall(seconds: float) -> float:
    return seconds + time.time() - now()
