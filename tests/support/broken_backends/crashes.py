"""Bugs in a create that is cut short."""

from dataclasses import replace

from cloudprovider.sdk import (
    Listing,
    MachineState,
    TryAgainError,
)
from tests.support.broken_backends.catalogue import breaks
from tests.support.vendor_backend import Vendor


@breaks("is_finished", "never runs")
class ReturnsWhateverHasTheName(Vendor):
    def create(self, launch):
        if vm := self.find(launch.placement.host, launch.name):
            return self.machine(vm)
        return super().create(launch)


@breaks("is_finished", "never runs")
class WaitsForSomebodyElseToFinishIt(Vendor):
    def create(self, launch):
        if (vm := self.find(launch.placement.host, launch.name)) and vm.status == "new":
            raise TryAgainError("it is still being made")
        return super().create(launch)


@breaks("is_finished", "never runs")
class CallsAHalfMadeMachineStarting(Vendor):
    def state(self, vm):
        return MachineState.STARTING if vm.status == "new" else super().state(vm)


@breaks("is_finished", "never runs")
class CallsAHalfMadeMachineStoppedAndLeavesIt(ReturnsWhateverHasTheName):
    def state(self, vm):
        return MachineState.STOPPED if vm.status == "new" else super().state(vm)


@breaks("is_finished", "never runs")
class HidesAHalfMadeMachineAndLeavesIt(ReturnsWhateverHasTheName):
    def list_machines(self, host):
        made = (vm for vm in self.ours_on(host) if vm.status != "new")
        return Listing(machines=tuple(map(self.machine, made)))


@breaks("is_finished", "a stray one")
class MarksItInASecondStep(Vendor):
    def draft(self, launch):
        return replace(super().draft(launch), tags={})

    def finish(self, vm, launch):
        return super().finish(self.update(vm, tags=self.tags(launch.record)), launch)


@breaks("is_finished", "after a crash")
class StoresTheRecordAfterTheStart(Vendor):
    def draft(self, launch):
        return replace(super().draft(launch), tags=self.tags({}))

    def finish(self, vm, launch):
        return self.update(super().finish(vm, launch), tags=self.tags(launch.record))


@breaks("is_finished", "after a crash", "user_data")
class StartsAHalfMadeMachineWithoutItsSeed(Vendor):
    def create(self, launch):
        if vm := self.find(launch.placement.host, launch.name):
            return self.machine(self.update(vm, status="on"))
        return super().create(launch)


@breaks("half_made_machine_can_be_deleted", "leak")
class DeletesOnlyWhatHasRun(Vendor):
    def delete(self, machine):
        if (vm := self.find(machine.host, machine.name)) and vm.status != "new":
            super().delete(machine)
