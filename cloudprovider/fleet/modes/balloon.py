"""The guest boots at its ceiling, and a pod requests the part that is not to be used."""

from collections.abc import Callable
from functools import partial
from types import MappingProxyType
from typing import Any

from cloudprovider.fleet import balloons
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.resources import Amounts, NodeResources, amounts_of, total
from cloudprovider.fleet.modes.mode import Birth, Mode
from cloudprovider.fleet.records import BalloonKind, MachineRecord, Resize, Step
from cloudprovider.sdk import (
    Backend,
    Ballooning,
    GroupSpec,
    Machine,
    MiB,
    ResizeLimits,
    ResizeSpec,
    Shape,
    Size,
)

_POD_STEP = 64 * MiB


class BackedBalloon(Mode):
    """The host takes back what the pod hides."""

    protocol = Ballooning
    next_step = MappingProxyType(
        {
            Step.GUARD: Step.INFLATE,
            Step.INFLATE: Step.PLUG,
            Step.PLUG: Step.CONFIRM,
            Step.CONFIRM: Step.RELEASE,
        }
    )
    guest_needs = "the virtio_balloon driver, and kubelet in-place pod resize"
    has_balloon = True

    def asked_of(
        self, backend: type[Backend[Any, Any]], size: Size | None, spec: ResizeSpec
    ) -> tuple[Size | None, ResizeSpec | None]:
        if size is None or issubclass(backend, Ballooning):
            return size, spec
        # The balloon is only a pod, so the backend makes a plain machine of the largest size.
        largest = Size(spec.max_cpu or 0, spec.max_memory or 0)
        return size.at_least(largest) if largest != Size(0, 0) else None, None

    def birth(self, configured: Size, ceiling: Size, shape: Shape | None, size: Size) -> Birth:
        if shape and shape.boot_size:
            return Birth(size, shape.boot_size, BalloonKind.BACKED)
        return Birth(configured.at_most(size), size, BalloonKind.POD)

    def first_resources(self, record: MachineRecord, now: NodeResources) -> NodeResources:
        return now

    def allocatable_at(self, record: MachineRecord, node: Node, size: Size) -> Amounts:
        return total([node.resources.allocatable, amounts_of(size - record.ceiling)])

    def is_oversold(self, record: MachineRecord, node: Node) -> bool:
        return False

    def shows_wanted(
        self, record: MachineRecord, node: Node, balloon: balloons.Balloon | None
    ) -> bool:
        return balloons.is_settled(record, balloon)

    def why_not_shown(self, node: Node) -> str:
        return "kubelet has not applied the balloon's new size"

    def call(
        self,
        backend: Ballooning,
        machine: Machine,
        resize: Resize,
        wanted: Size,
        group: GroupSpec[Any] | None,
    ) -> Callable[[], None] | None:
        return partial(backend.balloon, machine, wanted)


class PodBalloon(BackedBalloon):
    """Only schedulable room changes, on a backend that cannot take any back."""

    moves_hardware = False

    def hardware(self, record: MachineRecord) -> Size:
        return record.ceiling

    def own_limits(self, record: MachineRecord) -> ResizeLimits:
        return ResizeLimits(smallest=record.initial, largest=record.ceiling, memory_step=_POD_STEP)

    def drifted(self, record: MachineRecord, size: Size, floor: Size) -> dict[str, Size]:
        return {"ceiling": size, "wanted": record.wanted.at_most(size)}

    def is_like_new(self, record: MachineRecord, shape: Shape | None) -> bool:
        return shape is not None and shape.size == record.ceiling

    def call(
        self,
        backend: Any,
        machine: Machine,
        resize: Resize,
        wanted: Size,
        group: GroupSpec[Any] | None,
    ) -> None:
        return None

    def size_after_failure(self, resize: Resize, machine: Machine) -> Size:
        return resize.previous
