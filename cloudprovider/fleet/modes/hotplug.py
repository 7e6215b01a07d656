"""vCPUs and memory are plugged into the running guest, whose kubelet then restarts."""

from collections.abc import Callable
from functools import partial
from types import MappingProxyType
from typing import Any

from cloudprovider.fleet.balloons import Balloon
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.resources import amounts_of
from cloudprovider.fleet.modes.mode import JITTER, Mode
from cloudprovider.fleet.records import MachineRecord, Resize, Step
from cloudprovider.sdk import GroupSpec, LiveResize, Machine, ResizeSpec, Size


class Hotplug(Mode):
    protocol = LiveResize
    next_step = MappingProxyType(
        {Step.GUARD: Step.PLUG, Step.PLUG: Step.CONFIRM, Step.CONFIRM: Step.RELEASE}
    )
    has_guest_hook = True
    # For kubelet's own cache of its Node to show what ours does.
    settling_time = 1.0

    def mistake_in(self, spec: ResizeSpec, *, auto: bool) -> str | None:
        if not (spec.types or spec.max_cpu is not None or spec.max_memory is not None):
            return "give maxCpu, maxMemory or both"
        return super().mistake_in(spec, auto=auto)

    def shows_wanted(self, record: MachineRecord, node: Node, balloon: Balloon | None) -> bool:
        if record.initial_resources is None:
            return False
        resize, wanted, (cpu, memory) = record.resize, record.wanted, node.shown
        growth = wanted - record.initial
        expected = record.initial_resources.plus(amounts_of(growth)).capacity
        shortfall = expected["memory"] - memory
        # Plugged memory counts in full until a reboot, after which the kernel keeps its share.
        still_old = resize and resize.previous.memory != wanted.memory and memory == resize.shown[1]
        allowance = 0 if still_old else max(growth.memory, 0) // 50
        return cpu == expected["cpu"] and -JITTER <= shortfall <= JITTER + allowance

    def keeps_pods_off(self, resize: Resize, wanted: Size) -> bool:
        """During a growth too.

        A kubelet that has just restarted admits pods against its cached Node, and fails for good a
        pod that was bound the moment the new size appeared.
        """
        return True

    def call(
        self,
        backend: LiveResize,
        machine: Machine,
        resize: Resize,
        wanted: Size,
        group: GroupSpec[Any] | None,
    ) -> Callable[[], None]:
        return partial(backend.resize, machine, wanted)
