"""Bugs in Adoption and Headroom."""

from tests.support.broken_backends.catalogue import breaks
from tests.support.sound_backend import Minimal, Sound


@breaks("finding_a_machine")
class MarksWhatItFinds(Sound):
    def find_adoptee(self, host, name, group):
        if found := super().find_adoptee(host, name, group):
            self.mark(name, self.cluster, {})
            self.settings.adopted.add(name)
        return found


@breaks("listed_as_it_was_found")
class StopsWhatItAdopts(Sound):
    def adopt(self, machine, record):
        super().adopt(machine, record)
        self.stop(machine)


@breaks("delete_refuses")
class DeletesAnAdoptedMachine(Sound):
    def delete(self, machine):
        Minimal.delete(self, machine)


@breaks("delete_refuses")
class DeletesAnAdoptedMachineByName(Sound):
    def delete(self, machine):
        (Sound if machine.provider_id else Minimal).delete(self, machine)


@breaks("delete_refuses")
class DeletesAnAdoptedMachineAfterARestart(Sound):
    has_adopted = False

    def adopt(self, machine, record):
        super().adopt(machine, record)
        self.has_adopted = True

    def delete(self, machine):
        (Sound if self.has_adopted else Minimal).delete(self, machine)


@breaks("delete_refuses")
class RemovesTheDiskAndThenRefuses(Sound):
    def delete(self, machine):
        self.settings.disks.discard(machine.name)
        super().delete(machine)


@breaks("a_released_machine")
class DeletesWhatItReleases(Sound):
    def release(self, machine):
        Minimal.delete(self, machine)


@breaks("a_released_machine")
class LeavesItsMarkOn(Sound):
    def release(self, machine):
        self.change(machine, record={})


@breaks("leaves_an_adopted_machine_alone")
class ReleasesAnybodysMachine(Sound):
    def release(self, machine):
        self.mark(machine.name, None, {})


@breaks("cannot_be_adopted")
class OffersItsOwnMachines(Sound):
    def is_adopted(self, name):
        return self.key(name) in self.settings.machines

    def delete(self, machine):
        Minimal.delete(self, machine)


@breaks("boot_with_headroom")
class BootsWithNoRoom(Sound):
    def boot(self, machine, group):
        super().boot(machine, None)


@breaks("boot_with_headroom")
class ForgetsTheAdoptionWhenItBoots(Sound):
    def boot(self, machine, group):
        super().boot(machine, group)
        self.settings.adopted.clear()


@breaks("boot_without_a_group")
class AlwaysAddsRoom(Sound):
    def boot(self, machine, group):
        super().boot(machine, True)
