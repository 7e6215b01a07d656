"""What a resize mode decides. The defaults suit a live resize of a Node that shows its size."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from cloudprovider.fleet.balloons import Balloon
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.resources import Amounts, NodeResources, amounts_of, total
from cloudprovider.fleet.records import BalloonKind, MachineRecord, Resize, Step
from cloudprovider.sdk import (
    Backend,
    GroupSpec,
    Machine,
    MiB,
    ResizeLimits,
    ResizeSpec,
    Shape,
    Size,
    format_bytes,
)

# MemTotal moves a little from boot to boot. This is well under any memory step.
JITTER = 48 * MiB
TIME_TO_REPLUG = 60


class Birth(NamedTuple):
    size: Size
    ceiling: Size
    balloon: BalloonKind | None = None


class Undoing(NamedTuple):
    step: Step
    size: Size
    seconds: float


class Mode(ABC):
    protocol: ClassVar[type]
    """What a backend needs for it."""
    next_step: ClassVar[Mapping[Step, Step]]
    time_limit: ClassVar[float] = 3 * 60
    guest_needs: ClassVar[str] = "cloud-init, systemd and udev for the resize hook"
    has_balloon: ClassVar[bool] = False
    """Then the Node's capacity never changes, and a pod hides what is not to be used."""
    has_guest_hook: ClassVar[bool] = False
    is_live: ClassVar[bool] = True
    """Otherwise the Node is drained, and the machine restarts."""
    changes_type: ClassVar[bool] = False
    moves_hardware: ClassVar[bool] = True
    settling_time: ClassVar[float] = 0
    """For how long the Node must have shown the new size."""
    afterwards: ClassVar[Mapping[str, Any]] = MappingProxyType({})
    """Changes to the record at the end."""

    # A group

    def mistake_in(self, spec: ResizeSpec, *, auto: bool) -> str | None:
        return "types is for mode: restart" if spec.types else None

    def asked_of(
        self, backend: type[Backend[Any, Any]], size: Size | None, spec: ResizeSpec
    ) -> tuple[Size | None, ResizeSpec | None]:
        """What the backend is told of a group with this size and policy."""
        return size, spec

    def birth(self, configured: Size, ceiling: Size, shape: Shape | None, size: Size) -> Birth:
        """`size` is what the backend makes."""
        return Birth(size, ceiling)

    # A machine

    def hardware(self, record: MachineRecord) -> Size:
        """The size that the backend should report."""
        return record.wanted

    def has_hardware(self, record: MachineRecord, machine: Machine) -> bool:
        return machine.size == self.hardware(record)

    def own_limits(self, record: MachineRecord) -> ResizeLimits | None:
        """None where they are the backend's."""
        return None

    def drifted(self, record: MachineRecord, size: Size, floor: Size) -> dict[str, Size]:
        """The changes to the record of a machine that was found at another size."""
        return {"wanted": size, "floor": floor}

    def is_like_new(self, record: MachineRecord, shape: Shape | None) -> bool:
        """Asked of a machine that is back at its initial size."""
        return True

    # Its Node

    def first_resources(self, record: MachineRecord, now: NodeResources) -> NodeResources:
        return now.plus(amounts_of(record.initial - record.wanted))

    def allocatable_at(self, record: MachineRecord, node: Node, size: Size) -> Amounts:
        """What the Node will offer to pods, a balloon aside, once it shows `size`."""
        assert record.initial_resources
        then = record.initial_resources.plus(amounts_of(size - record.initial)).capacity
        now = node.resources.capacity
        change = {name: then[name] - now.get(name, 0) for name in ("cpu", "memory")}
        return total([node.resources.allocatable, change])

    def is_oversold(self, record: MachineRecord, node: Node) -> bool:
        """Whether the Node offers hardware that has gone, as after a shrink that it has missed."""
        cpu, memory = node.shown
        return cpu > record.wanted.cpu * 1000 or memory > record.wanted.memory

    @abstractmethod
    def shows_wanted(self, record: MachineRecord, node: Node, balloon: Balloon | None) -> bool: ...

    def why_unfinished(self, step: Step) -> str:
        return "the step did not finish"

    def what_was_done(self, size: Size) -> str:
        return f"now has {size}"

    def why_not_shown(self, node: Node) -> str:
        cpu, memory = node.shown
        return (
            f"the Node still shows {cpu // 1000} CPU, {format_bytes(memory)}; check that the guest "
            "brings new CPUs and memory online and restarts kubelet"
        )

    # A resize

    def takes_room_away(self, resize: Resize, wanted: Size) -> bool:
        return resize.failed or not resize.previous.fits_in(wanted)

    def keeps_pods_off(self, resize: Resize, wanted: Size) -> bool:
        return self.takes_room_away(resize, wanted)

    @abstractmethod
    def call(
        self,
        backend: Any,
        machine: Machine,
        resize: Resize,
        wanted: Size,
        group: GroupSpec[Any] | None,
    ) -> Callable[[], None] | None:
        """What the backend has to do for the present step, if anything."""

    def undoing(self, resize: Resize, wanted: Size) -> Undoing:
        """A shrink left pending could complete later, under new pods."""
        return Undoing(Step.PLUG, resize.previous.at_least(wanted), TIME_TO_REPLUG)

    def size_after_failure(self, resize: Resize, machine: Machine) -> Size:
        """Of a resize that is not undone."""
        return machine.size
