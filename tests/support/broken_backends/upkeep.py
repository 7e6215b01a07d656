"""Bugs in Reboot and Migration."""

from dataclasses import replace

from cloudprovider.sdk import RefusedError, TryAgainError
from tests.support.broken_backends.catalogue import breaks
from tests.support.sound_backend import Sound
from tests.support.vendor_backend import Vendor


@breaks("a_reboot_keeps")
class RebootsAtItsFirstSize(Sound):
    def reboot(self, machine):
        self.change(machine, size=machine.limits.smallest)


@breaks("a_reboot_starts")
class RebootsOnlyWhatRuns(Sound):
    def reboot(self, machine):
        self.change(machine)


@breaks("cannot_reboot")
class RebootsAnybodysMachine(Sound):
    def reboot(self, machine):
        pass


@breaks("a_migrated_machine")
class LosesTheRecordOnTheWay(Sound):
    def migrate(self, machine, target):
        super().migrate(machine, target)
        self.change(machine, record={})


@breaks("a_migrated_machine")
class CannotMigrateTwice(Sound):
    def migrate(self, machine, target):
        if self.host_of(machine) == target:
            raise RefusedError("it is there already")
        super().migrate(machine, target)


@breaks("a_migrated_machine")
class LeavesTheOldDisk(Sound):
    def clear_after_migration(self, machine, host):
        pass


@breaks("clearing_spares")
class BelievesWhereItIsToldTheMachineIs(Sound):
    def clear_after_migration(self, machine, host):
        if self.host_of(machine) == host != machine.host:
            self.settings.disks.discard(self.key(machine.name))
        super().clear_after_migration(machine, host)


@breaks("a_machine_that_is_gone")
class WaitsForALostMachine(Sound):
    def clear_after_migration(self, machine, host):
        if self.key(machine.name) not in self.settings.machines:
            raise TryAgainError("it is not there")
        super().clear_after_migration(machine, host)


@breaks("to_a_silent_host")
class StopsWhatItCannotMove(Sound):
    def migrate(self, machine, target):
        self.stop(machine)
        super().migrate(machine, target)
        self.start(machine)


@breaks("cannot_migrate")
class MigratesAnybodysMachine(Sound):
    def migrate(self, machine, target):
        owner, _ = self.settings.key_of(machine.name)
        Sound(owner, self.settings).migrate(machine, target)


@breaks("disks_are_never_copied")
class CopiesAnAdoptedMachinesDisk(Sound):
    def migrate(self, machine, target):
        self.settings.disks.add((machine.name, "copy on", machine.host))
        super().migrate(machine, target)


@breaks("disks_are_never_copied")
class ForgetsTheAdoptionOnTheWay(Sound):
    def migrate(self, machine, target):
        super().migrate(machine, target)
        self.settings.adopted.clear()


@breaks("a_reboot_keeps", "never began")
class OnlyAsksAHungGuestToRestart(Vendor):
    def machine(self, vm):
        return replace(super().machine(vm), boot_id=str(vm.boots))

    def reboot(self, machine):
        self.get(machine)
