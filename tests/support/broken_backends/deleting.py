"""Bugs in delete, and the mark."""

from contextlib import suppress

from cloudprovider.sdk import (
    RefusedError,
)
from tests.support.broken_backends.catalogue import breaks
from tests.support.sound_backend import Sound
from tests.support.vendor_backend import Vendor


@breaks("removes_only_the_named")
class DeletesTheWholeHost(Sound):
    def delete(self, machine):
        self.settings.machines.clear()


@breaks("needs_only_a_name")
class DeletesOnlyByProviderId(Sound):
    def delete(self, machine):
        if machine.provider_id:
            super().delete(machine)


@breaks("never_existed")
class RefusesToDeleteNothing(Sound):
    def delete(self, machine):
        if self.key(machine.name) not in self.settings.machines:
            raise RefusedError("not found")
        super().delete(machine)


@breaks("neither_sees_nor_touches")
class MatchesTheMarkByPrefix(Sound):
    def key(self, name):
        matches = (key for key in self.settings.machines if key[0].startswith(self.cluster))
        return next(matches, super().key(name))


@breaks("neither_sees_nor_touches")
class DeletesWithoutLookingAtTheMark(Sound):
    def delete(self, machine):
        for key in [key for key in self.settings.machines if key[1] == machine.name]:
            del self.settings.machines[key]


@breaks("take_a_machine_over")
class AdoptsANamesake(Sound):
    def create(self, launch):
        namesakes = [each for each in self.settings.machines.values() if each.name == launch.name]
        return namesakes[0] if namesakes else super().create(launch)


@breaks("leaves_nothing")
class LeaksDisks(Sound):
    def delete(self, machine):
        self.settings.machines.pop(self.key(machine.name), None)


@breaks("leaves_nothing")
class DeletesTheBaseImage(Sound):
    def delete(self, machine):
        super().delete(machine)
        self.settings.disks.discard("base")


def number_of(machine):
    return int(machine.provider_id.removeprefix("vendor://"))


@breaks("a_late_call", "a new machine")
class DeletesByNumber(Vendor):
    def delete(self, machine):
        if not machine.provider_id:
            return super().delete(machine)
        with suppress(RefusedError):
            return self.call("destroy", machine.host, number_of(machine))


@breaks("a_late_call", "a new machine")
class ChecksTheMarkButNotTheName(Vendor):
    def delete(self, machine):
        for vm in self.ours_on(machine.host):
            if machine.name == vm.name or machine.provider_id == f"vendor://{vm.number}":
                self.call("destroy", vm.node, vm.number)


@breaks("a_late_call", "a new machine")
class RemembersEachNamesNumber(Vendor):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.numbers = {}

    def machine(self, vm):
        self.numbers[vm.name] = vm.number
        return super().machine(vm)

    def delete(self, machine):
        if machine.name in self.numbers:
            with suppress(RefusedError):
                self.call("destroy", machine.host, self.numbers.pop(machine.name))
        super().delete(machine)


@breaks("a_late_call", "a new machine")
class SavesRecordsByNumber(Vendor):
    def save_record(self, machine, record):
        self.call("update", machine.host, number_of(machine), tags=self.tags(record))
