"""Bugs in the protocols that resize."""

from dataclasses import replace

from cloudprovider.sdk import (
    GiB,
    MachineState,
    MachineType,
    NoCapacityError,
    RefusedError,
    Size,
    TryAgainError,
)
from tests.support.broken_backends.catalogue import breaks
from tests.support.sound_backend import Sound
from tests.support.vendor_backend import Vendor, size_of


@breaks("absolute_size")
class ResizesByADelta(Sound):
    def resize(self, machine, size):
        now = self.settings.machines[self.key(machine.name)].size
        self.change(machine, size=now + size - machine.size)


@breaks("out_of_limits")
class IgnoresItsLimits(Sound):
    def resize(self, machine, size):
        self.change(machine, size=size)


@breaks("a_balloon_moves")
class OnlyDeflates(Sound):
    def balloon(self, machine, size):
        now = self.settings.machines[self.key(machine.name)].size
        super().balloon(machine, size.at_least(now))


@breaks("a_balloon_moves")
class GivesTheHostNothingBack(Sound):
    def list_machines(self, host):
        return replace(super().list_machines(host), room=Size(60, 60 * GiB))


@breaks("spare_memory")
class SparesMoreThanItHas(Sound):
    def spare_memory(self, machine):
        return machine.size.memory * 1024


@breaks("numa_cells")
class IgnoresTheCellCount(Sound):
    def create(self, launch):
        return super().create(replace(launch, group=replace(launch.group, numa_cells=1)))


@breaks("numa_cells")
class GrowsIntoANewCell(Sound):
    def resize(self, machine, size):
        self.change(machine, size=size, cells=(*machine.cells, size - machine.size))


@breaks("each_step_of_a_restart")
class CannotStopTwice(Sound):
    def stop(self, machine):
        if self.settings.machines[self.key(machine.name)].state is MachineState.STOPPED:
            raise RefusedError("already stopped")
        super().stop(machine)


@breaks("refuses_unknown_types")
class OffersAnyType(Sound):
    def types_for(self, machine, names):
        return [MachineType(name=name, size=machine.size) for name in names]


@breaks("grows_and_shrinks", "each shrink")
class ReturnsIfItIsLargeEnough(Vendor):
    def plug(self, vm, cpu, mib):
        if cpu > vm.cpu or mib > vm.mib:
            super().plug(vm, cpu, mib)


@breaks("grows_and_shrinks", "each shrink")
class NeverUnplugsMemory(Vendor):
    def plug(self, vm, cpu, mib):
        super().plug(vm, cpu, max(mib, vm.mib))


@breaks("grows_and_shrinks", "each shrink")
class NeverUnplugsACpu(Vendor):
    def plug(self, vm, cpu, mib):
        super().plug(vm, max(cpu, vm.cpu), mib)


@breaks("grows_and_shrinks", "a second time")
class CountsRoomAtTheSizeOfTheLaunch(Vendor):
    def room(self, host):
        launched = (size_of(*vm.least) for vm in self.everything_on(host))
        return Size(16, 16 * GiB) - sum(launched, Size(0, 0))


@breaks("grows_and_shrinks", "kill a node's pods")
class PowersOffToResize(Vendor):
    def plug(self, vm, cpu, mib):
        self.update(vm, status="off")
        self.update(vm, cpu=cpu, mib=mib, status="on")


@breaks("grows_and_shrinks", "kill a node's pods")
class PowersOffOnlyToShrink(PowersOffToResize):
    def plug(self, vm, cpu, mib):
        (PowersOffToResize if mib < vm.mib else Vendor).plug(self, vm, cpu, mib)


@breaks("grows_and_shrinks", "kill a node's pods")
class MakesItAgainAtTheNewSize(Vendor):
    def plug(self, vm, cpu, mib):
        self.call("destroy", vm.node, vm.number)
        self.call("define", vm.node, replace(vm, cpu=cpu, mib=mib))


@breaks("grows_and_shrinks", "kill a node's pods")
class ResetsTheGuestToApplyASize(Vendor):
    def machine(self, vm):
        return replace(super().machine(vm), boot_id=str(vm.boots))

    def plug(self, vm, cpu, mib):
        self.update(vm, cpu=cpu, mib=mib, status="on")


@breaks("grows_and_shrinks", "kill a node's pods")
class RebootsAfterAResize(Sound):
    def resize(self, machine, size):
        super().resize(machine, size)
        self.reboot(machine)


@breaks("a_balloon_moves", "kill a node's pods")
class StopsToMoveItsBalloon(Sound):
    def balloon(self, machine, size):
        self.shut_down(machine)
        try:
            self.resize(machine, size)
        finally:
            self.start(machine)


def when_full(name, error, applies=lambda vm, cpu: True, **more):
    def plug(self, vm, cpu, mib):
        try:
            Vendor.plug(self, vm, cpu, mib)
        except NoCapacityError:
            if not applies(vm, cpu):
                raise
            if error:
                raise error("the node is busy") from None

    breaks("resize_on_a_full", "host is full")(type(name, (Vendor,), {"plug": plug, **more}))


when_full("TriesAFullHostAgain", TryAgainError)
when_full("TriesAgainOnlyForMemory", TryAgainError, lambda vm, cpu: cpu == vm.cpu)
when_full("TriesAgainOnlyForCpus", TryAgainError, lambda vm, cpu: cpu != vm.cpu)
when_full("TriesAgainAndReportsNoRoom", TryAgainError, room=lambda self, host: None)
when_full("LetsItsLibrarysErrorOutOfAResize", RuntimeError)
when_full("SaysNothingOfAFullHost", None)
