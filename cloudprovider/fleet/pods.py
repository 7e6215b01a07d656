"""The few facts about Kubernetes Pods that the rules need."""

from dataclasses import dataclass

from cloudprovider.fleet.resources import Amounts


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod:
    """A pod that has not finished."""

    namespace: str = "default"
    name: str
    uid: str = ""
    node: str = ""
    requests: Amounts
    """What the scheduler counts it as."""
    stays_with_node: bool = False
    """A DaemonSet or static pod, which a drain leaves."""
    deleted_by: float | None = None
    """For a terminating pod, the end of its grace period."""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"
