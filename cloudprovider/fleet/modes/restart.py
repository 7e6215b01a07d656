"""The node is drained, and its machine is stopped and started as another type."""

from collections.abc import Callable
from functools import partial
from types import MappingProxyType
from typing import Any

from cloudprovider.fleet.balloons import Balloon
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.modes.mode import Mode, Undoing
from cloudprovider.fleet.records import MachineRecord, Resize, Step
from cloudprovider.sdk import GroupSpec, Machine, ResizeSpec, RestartResize, Size

_TIME_TO_FALL_BACK = 15 * 60


class Restart(Mode):
    protocol = RestartResize
    next_step = MappingProxyType(
        {
            Step.DRAIN: Step.STOP,
            Step.STOP: Step.RETYPE,
            Step.RETYPE: Step.START,
            Step.START: Step.CONFIRM,
            Step.CONFIRM: Step.RELEASE,
        }
    )
    time_limit = 30 * 60
    is_live = False
    changes_type = True

    def mistake_in(self, spec: ResizeSpec, *, auto: bool) -> str | None:
        if not spec.types:
            return "mode: restart needs types, the machine types to choose from"
        return "auto never restarts a node: remove it, or use another mode" if auto else None

    def shows_wanted(self, record: MachineRecord, node: Node, balloon: Balloon | None) -> bool:
        assert record.resize
        resize, wanted, (cpu, memory) = record.resize, record.wanted, node.shown
        new = node.shown != resize.shown or wanted == resize.previous
        return node.ready and new and cpu == wanted.cpu * 1000 and memory <= wanted.memory

    def takes_room_away(self, resize: Resize, wanted: Size) -> bool:
        return True

    def call(
        self,
        backend: RestartResize,
        machine: Machine,
        resize: Resize,
        wanted: Size,
        group: GroupSpec[Any] | None,
    ) -> Callable[[], None]:
        assert resize.types
        return {
            Step.STOP: partial(backend.stop, machine),
            Step.RETYPE: partial(backend.retype, machine, resize.types[not resize.failed]),
            Step.START: partial(backend.start, machine),
        }[resize.step]

    def undoing(self, resize: Resize, wanted: Size) -> Undoing:
        step = Step.START if resize.step is Step.STOP else Step.STOP
        return Undoing(step, resize.previous, _TIME_TO_FALL_BACK)
