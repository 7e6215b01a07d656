"""An adopted machine is drained and started anew, at the same size, with room for hot-plug."""

from collections.abc import Callable
from functools import partial
from types import MappingProxyType
from typing import Any

from cloudprovider.fleet.balloons import Balloon
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.modes.mode import Mode, Undoing
from cloudprovider.fleet.records import MachineRecord, Resize, Step, boot_digest
from cloudprovider.sdk import GroupSpec, Headroom, Machine, MachineState, Size

_TIME_TO_START = 15 * 60


class MakingHeadroom(Mode):
    protocol = Headroom
    next_step = MappingProxyType(
        {
            Step.DRAIN: Step.STOP,
            Step.STOP: Step.START,
            Step.START: Step.CONFIRM,
            Step.CONFIRM: Step.RELEASE,
        }
    )
    is_live = False
    # The guest's kernel keeps more for itself once it may grow, so its Node is measured again.
    afterwards = MappingProxyType({"initial_resources": None, "joined": False})

    def has_hardware(self, record: MachineRecord, machine: Machine) -> bool:
        """At any size: its owner may have changed the definition since it last started."""
        return machine.state is MachineState.RUNNING

    def shows_wanted(self, record: MachineRecord, node: Node, balloon: Balloon | None) -> bool:
        before = record.resize.boots[0] if record.resize and record.resize.boots else ""
        return node.ready and not (before and boot_digest(node.boot_id) == before)

    def why_unfinished(self, step: Step) -> str:
        if step is Step.STOP:
            return "the guest has not shut down, and is never forced off: shut it down from inside"
        return super().why_unfinished(step)

    def what_was_done(self, size: Size) -> str:
        return "was started anew, with room for hot-plug"

    def why_not_shown(self, node: Node) -> str:
        return f"Node {node.name} has not come back; check that kubelet starts at boot"

    def takes_room_away(self, resize: Resize, wanted: Size) -> bool:
        return True

    def call(
        self,
        backend: Headroom,
        machine: Machine,
        resize: Resize,
        wanted: Size,
        group: GroupSpec[Any] | None,
    ) -> Callable[[], None]:
        if resize.step is Step.STOP:
            return partial(backend.shut_down, machine)
        return partial(backend.boot, machine, None if resize.failed else group)

    def undoing(self, resize: Resize, wanted: Size) -> Undoing:
        return Undoing(Step.START, resize.previous, _TIME_TO_START)
