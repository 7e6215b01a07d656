"""Bugs in list_machines."""

from dataclasses import replace

from cloudprovider.sdk import (
    GiB,
    KiB,
    Listing,
    MachineState,
    MiB,
    Size,
    TryAgainError,
)
from tests.support.broken_backends.catalogue import breaks
from tests.support.sound_backend import Sound
from tests.support.vendor_backend import Vendor, size_of
from tests.support.vendor_cloud import PAGE


@breaks("the_zone")
class ListsAnotherZone(Sound):
    def list_machines(self, host):
        return replace(super().list_machines(host), zone="yard")


@breaks("first_page", "for gone", "crowd")
class ReadsOnlyTheFirstPage(Vendor):
    def everything_on(self, host):
        return self.call("page", host)[0]


@breaks("first_page", "for gone", "crowd")
class DropsTheLastPage(Vendor):
    def everything_on(self, host):
        vms = super().everything_on(host)
        return vms[: (len(vms) - 1) // PAGE * PAGE] or vms


@breaks("first_page", "for gone", "crowd")
class SkipsOneBetweenPages(Vendor):
    def everything_on(self, host):
        vms, start = self.call("page", host)
        return vms + (self.call("page", host, start + 1)[0] if start else [])


@breaks("first_page", "listed twice", "crowd")
class RepeatsOneBetweenPages(Vendor):
    def everything_on(self, host):
        vms, start = self.call("page", host)
        return vms + (self.call("page", host, start - 1)[0] if start else [])


@breaks("stopped_machine_is_listed", "for gone")
class ListsOnlyWhatRuns(Vendor):
    def list_machines(self, host):
        running = tuple(self.machine(vm) for vm in self.ours_on(host) if vm.status == "on")
        return Listing(machines=running)


def calling_stopped(state, would):
    def state_of(self, vm):
        return state if vm.status == "off" else Vendor.state(self, vm)

    backend = type(f"CallsStopped{state.title()}", (Vendor,), {"state": state_of})
    breaks("stopped_machine_is_listed", would)(backend)


calling_stopped(MachineState.TERMINATED, "for gone")
calling_stopped(MachineState.INCOMPLETE, "for half-made")
calling_stopped(MachineState.STARTING, "to come up")
calling_stopped(MachineState.RUNNING, "count on a stopped")


@breaks("stopped_machine_is_listed", "has resized")
class GivesAStoppedMachineNoSize(Vendor):
    def machine(self, vm):
        return super().machine(replace(vm, cpu=0, mib=0) if vm.status == "off" else vm)


@breaks("stopped_machine_is_listed", "deleting")
class CannotDeleteWhatIsOff(Vendor):
    def delete(self, machine):
        if (vm := self.find(machine.host, machine.name)) and vm.status == "off":
            raise TryAgainError("cannot stop it: it is not running")
        super().delete(machine)


def with_room(name, room):
    """`room` is given the host's free vCPUs and MiB."""
    method = {"room": lambda self, host: room(*self.call("free", host))}
    breaks("room_falls", "full host")(type(name, (Vendor,), method))


with_room("GivesRoomInMebibytes", Size)
with_room("GivesRoomInKibibytes", lambda cpu, mib: Size(cpu, mib * KiB))
with_room("GivesRoomInMegabytes", lambda cpu, mib: Size(cpu, mib * 10**6))
with_room("TakesMebibytesForGibibytes", lambda cpu, mib: Size(cpu, mib * GiB))
with_room("GivesRoomInMillicores", lambda cpu, mib: size_of(cpu * 1000, mib))
with_room("SwapsCpuAndMemory", lambda cpu, mib: Size(mib * MiB, cpu))
with_room("GivesTheHostsTotalAsRoom", lambda cpu, mib: size_of(16, 16384))
with_room("GivesEndlessRoom", lambda cpu, mib: Size(10**6, 2**60))
with_room("CountsOnlyMemory", lambda cpu, mib: size_of(16, mib))
with_room("CountsOnlyCpus", lambda cpu, mib: size_of(cpu, 16384))
with_room("GivesWhatIsUsedAsRoom", lambda cpu, mib: size_of(16 - cpu, 16384 - mib))
with_room("TakesBytesFromTooLargeATotal", lambda cpu, mib: size_of(cpu, 16384 * 1023 + mib))
with_room("TakesBytesFromKibibytes", lambda cpu, mib: Size(cpu, 16384 * KiB - (16384 - mib) * MiB))


@breaks("room_falls", "full host")
class MeasuresItsRoomOnce(Vendor):
    measured = None

    def room(self, host):
        self.measured = self.measured or super().room(host)
        return self.measured


@breaks("room_falls", "full host")
class NeverGivesRoomBack(Vendor):
    least = Size(16, 16 * GiB)

    def room(self, host):
        if host == "a":
            self.least = self.least.at_most(super().room(host))
        return self.least
