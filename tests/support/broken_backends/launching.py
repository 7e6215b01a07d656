"""Bugs in describe, create and save_record."""

import base64
from dataclasses import replace

from cloudprovider.sdk import (
    Placement,
    Size,
)
from tests.support.broken_backends.catalogue import breaks
from tests.support.sound_backend import Sound
from tests.support.vendor_backend import Vendor


@breaks("shape_is_stable")
class PlacesOnAnUnknownHost(Sound):
    def hosts(self):
        return ["a"]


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


@breaks("oddest_record")
class DropsEmptyValues(Sound):
    def save_record(self, machine, record):
        super().save_record(machine, {key: value for key, value in record.items() if value})


@breaks("oddest_record")
class TrimsValues(Sound):
    def save_record(self, machine, record):
        super().save_record(machine, {key: value.strip() for key, value in record.items()})


@breaks("shape_is_stable")
class GivesAnUnknownHostAZone(Sound):
    def describe(self, group):
        return replace(super().describe(group), zones={"z": "rack-a"})


@breaks("where_it_was_placed", "wrong host")
class AlwaysUsesItsFirstHost(Vendor):
    def create(self, launch):
        return super().create(replace(launch, placement=Placement(self.nodes[0])))


@breaks("where_it_was_placed", "wrong host")
class PicksTheEmptiestHost(Vendor):
    def draft(self, launch):
        emptiest = max(self.nodes, key=lambda host: self.room(host).memory)
        return replace(super().draft(launch), node=emptiest)


@breaks("where_it_was_placed", "wrong host")
class EchoesAPlacementThatItIgnores(Vendor):
    def draft(self, launch):
        vm = super().draft(launch)
        return replace(vm, node="a", tags={**vm.tags, "host": vm.node})

    def machine(self, vm):
        return replace(super().machine(vm), host=vm.tags["host"])


@breaks("where_it_was_placed", "wrong host")
class ReportsItsFirstHostInListings(Vendor):
    def list_machines(self, host):
        listing = super().list_machines(host)
        return replace(listing, machines=tuple(replace(m, host="a") for m in listing.machines))


@breaks("where_it_was_placed", "wrong host")
class ReportsItsFirstHostFromCreate(Vendor):
    def create(self, launch):
        return replace(super().create(launch), host="a")


@breaks("what_its_shape_and_launch_say", "not match")
class ReportsTheHostsFullName(Vendor):
    def machine(self, vm):
        return replace(super().machine(vm), host=f"{vm.node}.cloud.invalid")


@breaks("own_user_data", "never join")
class ForgetsTheUserData(Vendor):
    def finish(self, vm, launch):
        return self.update(vm, status="on")


@breaks("own_user_data", "never join")
class BlanksTheUserData(Vendor):
    def create(self, launch):
        return super().create(replace(launch, user_data=""))


@breaks("own_user_data", "never join")
class KeepsOneSeedForEachGroup(Vendor):
    seed = None

    def finish(self, vm, launch):
        self.seed = self.seed or launch.user_data
        return self.update(vm, seed=self.seed, status="on")


def mangling(name, change):
    def finish(self, vm, launch):
        return self.update(vm, seed=change(launch.user_data), status="on")

    breaks("own_user_data", "never join", "user_data")(type(name, (Vendor,), {"finish": finish}))


mangling("ReadsTheUserDataAndSendsNone", lambda text: "")
mangling("CutsUserDataAtFourKibibytes", lambda text: text[:4096])
mangling("StripsUserData", str.strip)
mangling("EncodesUserDataTwice", lambda text: base64.b64encode(text.encode()).decode())
mangling("SendsUserDataAsAscii", lambda text: text.encode("ascii", "replace").decode())
mangling("ExpandsVariablesInUserData", lambda text: text.replace("$HOME", "/root"))


@breaks("oddest_record", "record damaged")
class StoresTagsInLowerCase(Vendor):
    def tags(self, record):
        return {key: value.lower() for key, value in super().tags(record).items()}


@breaks("oddest_record", "record damaged")
class LowersTheCaseOnlyAtLaunch(Vendor):
    def create(self, launch):
        record = {key: value.lower() for key, value in launch.record.items()}
        return super().create(replace(launch, record=record))


@breaks("oddest_record", "record damaged")
class LowersTheCaseOnlyWhenItSaves(Vendor):
    def save_record(self, machine, record):
        super().save_record(machine, {key: value.casefold() for key, value in record.items()})


@breaks("oddest_record", "record damaged")
class SkipsAValueThatDiffersOnlyInCase(Vendor):
    def save_record(self, machine, record):
        old = self.machine(self.get(machine)).record
        same = {key: old[key] for key in old if old[key].lower() == record[key].lower()}
        super().save_record(machine, {**record, **same})


@breaks("oddest_record", "record damaged")
class GetsItsKeysBackAsHeaders(Vendor):
    def machine(self, vm):
        machine = super().machine(vm)
        return replace(machine, record={k.title(): v for k, v in machine.record.items()})
