"""When a burst of stuck pods is over. One resize for all of them spares kubelet restarts."""

from typing import NamedTuple

# A throttled controller makes a pod every 50 ms, and stops between its batches. Once pods are known
# to be coming, a second's wait costs less than a second resize.
_SHORT_LULL, _LULL, _LONGEST_WAIT = 0.09, 0.25, 1.0


class Burst(NamedTuple):
    first: float
    latest: float
    pods: int

    def ends(self, *, more_are_coming: bool) -> float:
        """A pod that seems to be alone waits least."""
        lull = _LULL if self.pods > 1 or more_are_coming else _SHORT_LULL
        return min(self.latest + lull, self.first + _LONGEST_WAIT)


def extended(burst: Burst | None, pods: int, now: float) -> Burst:
    return Burst(burst.first, now, burst.pods + pods) if burst else Burst(now, now, pods)
