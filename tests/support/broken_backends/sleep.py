"""Bugs in Sleep."""

from dataclasses import replace

from cloudprovider.sdk import (
    MachineState,
    RefusedError,
    Size,
)
from tests.support.broken_backends.catalogue import breaks
from tests.support.sound_backend import Sound


@breaks("a_sleeper_wakes")
class CannotSleepTwice(Sound):
    def sleep(self, machine, mode):
        self.change(machine)
        if self.settings.machines[self.key(machine.name)].state is MachineState.STOPPED:
            raise RefusedError("it is not running")
        super().sleep(machine, mode)


@breaks("a_sleeper_wakes")
class WakesWithTheRecordThatItSleptWith(Sound):
    def sleep(self, machine, mode):
        super().sleep(machine, mode)
        self.settings.images[machine.name] = machine.record

    def wake(self, machine):
        super().wake(machine)
        self.change(machine, record=self.settings.images[machine.name])


@breaks("a_sleeper_wakes")
class WakesAtAnotherAddress(Sound):
    def wake(self, machine):
        super().wake(machine)
        self.change(machine, addresses=())


@breaks("a_sleepers_room")
class CountsRoomThatItCallsFree(Sound):
    def list_machines(self, host):
        listing = super().list_machines(host)
        asleep = (each.size for each in listing.machines if not each.takes_room)
        return replace(listing, room=listing.room - sum(asleep, Size(0, 0)))


@breaks("a_sleepers_room")
class FreesAPausedMachinesMemory(Sound):
    def sleep(self, machine, mode):
        self.change(machine, state=MachineState.STOPPED, takes_room=False)


@breaks("a_wake_boots")
class WakesOnlyWhatItSaved(Sound):
    def wake(self, machine):
        if not machine.takes_room:
            super().wake(machine)


@breaks("a_deleted_sleeper")
class LeavesItsSaveFile(Sound):
    def sleep(self, machine, mode):
        super().sleep(machine, mode)
        self.settings.disks.add((machine.name, "saved"))


@breaks("cannot_put")
class PutsAnybodysMachineToSleep(Sound):
    def sleep(self, machine, mode):
        owner, _ = self.settings.key_of(machine.name)
        Sound(owner, self.settings).sleep(machine, mode)
