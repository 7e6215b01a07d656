"""Counts the autoscaler's loops, for the rules that must wait until it has seen something."""

from cloudprovider.runtime.loops import Runtime

_ABSENT_AFTER = 60


class Refreshes:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._present_until = 0.0
        self.count = 0

    def note(self) -> None:
        self.count += 1
        self._present_until = self._runtime.now() + _ABSENT_AFTER

    @property
    def autoscaler_present(self) -> bool:
        return self._runtime.now() < self._present_until

    def two_since(self, count: int) -> bool:
        """Two, because the autoscaler lists Nodes and Pods before it calls Refresh."""
        return self.count >= count + 2 or not self.autoscaler_present
