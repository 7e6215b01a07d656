"""Backends that are each wrong in one way, with the rule of the kit that must notice."""

from dataclasses import replace

import pytest

from cloudprovider.sdk import (
    Finding,
    GiB,
    Listing,
    MachineState,
    MachineType,
    NoCapacityError,
    RefusedError,
    Size,
)
from cloudprovider.sdk.conformance import Conformance
from tests.support.sound_backend import Minimal, Sound

RULES = sorted(name for name in dir(Conformance) if name.startswith("test_"))
BROKEN = []


def breaks(words):
    """Register a backend that the one rule with these words in its name must fail."""
    [rule] = [rule for rule in RULES if words in rule]

    def register(backend):
        BROKEN.append(pytest.param(rule, backend, id=backend.__name__))
        return backend

    return register


@breaks("shape_is_stable")
class PlacesOnAnUnknownHost(Sound):
    def hosts(self):
        return ["a"]


@breaks("check_passes")
class CriesWolf(Sound):
    def check(self, groups):
        return [Finding("error", "something is wrong", "fix it")]


@breaks("check_names_the_fix")
class ChecksNothing(Sound):
    def check(self, groups):
        return []


@breaks("what_its_shape_and_launch_say")
class PromisesMoreThanItGives(Sound):
    def describe(self, group):
        return replace(super().describe(group), size=group.size + Size(0, 1))


@breaks("what_its_shape_and_launch_say")
class InventsProviderIds(Sound):
    def create(self, launch):
        return super().create(replace(launch, provider_id=f"mine://{launch.name}"))


@breaks("what_its_shape_and_launch_say")
class ListsEveryHostAtOnce(Sound):
    def list_machines(self, host):
        return super().list_machines("a")


@breaks("repeated_create")
class ForgetsLaunchesOnRestart(Sound):
    def create(self, launch):
        if not hasattr(self, "made"):
            self.settings.machines.pop(self.key(launch.name), None)
            self.made = super().create(replace(launch, provider_id=str(next(self.settings.serial))))
        return self.made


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


@breaks("oddest_record")
class DropsEmptyValues(Sound):
    def save_record(self, machine, record):
        super().save_record(machine, {key: value for key, value in record.items() if value})


@breaks("oddest_record")
class TrimsValues(Sound):
    def save_record(self, machine, record):
        super().save_record(machine, {key: value.strip() for key, value in record.items()})


@breaks("can_be_made_while")
class ConnectsAtOnce(Sound):
    def __init__(self, cluster, settings):
        super().__init__(cluster, settings)
        self.reach("a")


@breaks("never_taken_for_an_empty")
class ListsASilentHostAsEmpty(Sound):
    def list_machines(self, host):
        silent = host in self.settings.silent
        return Listing(machines=()) if silent else super().list_machines(host)


@breaks("never_taken_for_an_empty")
class CallsASilentHostFull(Sound):
    def create(self, launch):
        if launch.placement.host in self.settings.silent:
            raise NoCapacityError("no answer")
        return super().create(launch)


@breaks("never_taken_for_an_empty")
class FailsAllHostsWithOne(Sound):
    def reach(self, host):
        super().reach("a")


@breaks("full_host")
class LeavesADiskWhenFull(Sound):
    def create(self, launch):
        self.settings.disks.add(self.key(launch.name))
        return super().create(launch)


@breaks("bad_set_up")
class CallsAMissingImageAShortage(Sound):
    def create(self, launch):
        raise NoCapacityError("no such image")


@breaks("leaves_nothing")
class LeaksDisks(Sound):
    def delete(self, machine):
        self.settings.machines.pop(self.key(machine.name), None)


@breaks("leaves_nothing")
class DeletesTheBaseImage(Sound):
    def delete(self, machine):
        super().delete(machine)
        self.settings.disks.discard("base")


@breaks("close_change_nothing")
class TakesItsMachinesDownWithIt(Sound):
    def close(self):
        self.settings.machines.clear()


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


@breaks("shape_is_stable")
class GivesAnUnknownHostAZone(Sound):
    def describe(self, group):
        return replace(super().describe(group), zones={"z": "rack-a"})


@breaks("added_and_removed")
class NeedsARestartForNewHosts(Sound):
    def set_hosts(self, settings):
        pass


@breaks("added_and_removed")
class ContactsItsHostsWhenTheyChange(Sound):
    def set_hosts(self, settings):
        self.reach("a")
        super().set_hosts(settings)


@breaks("static_addresses")
class LosesAddressesWithANewRecord(Sound):
    def save_record(self, machine, record):
        self.change(machine, record=record, addresses=())


@breaks("static_addresses")
class HidesOtherClustersAddresses(Sound):
    def list_machines(self, host):
        return replace(super().list_machines(host), foreign_addresses=())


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


@breaks("the_zone")
class ListsAnotherZone(Sound):
    def list_machines(self, host):
        return replace(super().list_machines(host), zone="yard")


@breaks("a_ping")
class AnswersForASilentHost(Sound):
    def ping(self, host):
        pass


@breaks("price")
class PricesAtNan(Sound):
    def hourly_price(self, group):
        return float("nan")


@breaks("console")
class ReturnsBytes(Sound):
    def console_tail(self, machine):
        return b""


@breaks("uploaded_once")
class OverwritesImages(Sound):
    def push_image(self, host, name, file, sent):
        self.settings.images.pop(name, None)
        return super().push_image(host, name, file, sent)
