"""Each rule of the kit passes a sound backend, and fails one that is broken in just that way."""

import itertools
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import pytest

from cloudprovider.sdk import (
    Backend,
    BackendError,
    Finding,
    GiB,
    GroupSpec,
    Listing,
    Machine,
    MachineState,
    MachineType,
    MisconfiguredError,
    NoCapacityError,
    Placement,
    RefusedError,
    ResizeLimits,
    ResizeMode,
    ResizeSpec,
    Settings,
    Shape,
    Size,
    TryAgainError,
)
from cloudprovider.sdk.conformance import Conformance, Subject
from cloudprovider.sdk.conformance.lab import Lab

TYPES = {"small": Size(1, GiB), "large": Size(4, 4 * GiB)}
LIMITS = ResizeLimits(smallest=TYPES["small"], largest=TYPES["large"], memory_step=GiB)
RULES = sorted(name for name in dir(Conformance) if name.startswith("test_"))
FAILURES = (AssertionError, BackendError, pytest.fail.Exception)


@dataclass
class World:
    machines: dict = field(default_factory=dict)  # By cluster and name.
    disks: set = field(default_factory=lambda: {"base"})
    images: dict = field(default_factory=dict)
    silent: set = field(default_factory=set)
    serial: itertools.count = field(default_factory=itertools.count)

    @contextmanager
    def silence(self, host):
        self.silent.add(host)
        try:
            yield
        finally:
            self.silent.remove(host)


class Minimal(Backend):
    """Its settings are the World that it lives in."""

    def reach(self, host):
        if host in self.settings.silent:
            raise TryAgainError("no answer")

    def key(self, name):
        return self.cluster, name

    def change(self, machine, **fields):
        machines, key = self.settings.machines, self.key(machine.name)
        if key not in machines:
            raise RefusedError("not ours")
        machines[key] = replace(machines[key], **fields)

    def hosts(self):
        return ["a", "b"]

    def describe(self, group):
        return Shape(size=group.size, placements=(Placement("a"), Placement("b")))

    def list_machines(self, host):
        self.reach(host)
        everything = list(self.settings.machines.items())
        ours = [each for key, each in everything if key == self.key(each.name)]
        return Listing(machines=tuple(each for each in ours if each.host == host))

    def create(self, launch):
        self.reach(launch.placement.host)
        if launch.group.name == "misconfigured":
            raise MisconfiguredError("no such image")
        if launch.group.name == "oversized":
            raise NoCapacityError("full")
        machine = Machine(
            name=launch.name,
            provider_id=launch.provider_id,
            host=launch.placement.host,
            state=MachineState.RUNNING,
            size=launch.group.size,
            record=launch.record,
            limits=LIMITS,
            cells=(Size(1, GiB // 2), Size(0, GiB // 2)) if launch.group.numa_cells == 2 else (),
            type="small",
        )
        self.settings.disks.add(self.key(launch.name))
        return self.settings.machines.setdefault(self.key(launch.name), machine)

    def delete(self, machine):
        self.reach(machine.host)
        self.settings.machines.pop(self.key(machine.name), None)
        self.settings.disks.discard(self.key(machine.name))

    def save_record(self, machine, record):
        self.change(machine, record=record)

    def check(self, groups):
        broken = [group for group in groups if group.name == "misconfigured"]
        return [Finding("error", "no such image", "push it") for _ in broken]


class Sound(Minimal):
    has_numa = True

    def describe(self, group):
        is_ballooned = group.resize.mode is ResizeMode.BALLOON
        return replace(super().describe(group), boot_size=LIMITS.largest if is_ballooned else None)

    def list_machines(self, host):
        listing = super().list_machines(host)
        used = sum((each.size for each in listing.machines), Size(0, 0))
        return replace(listing, room=Size(64, 64 * GiB) - used)

    def balloon(self, machine, size):
        self.resize(machine, size)

    def spare_memory(self, machine):
        return machine.size.memory // 2

    def resize(self, machine, size):
        if not size.fits_in(LIMITS.largest):
            raise RefusedError("too large")
        self.change(machine, size=size)

    def types_for(self, machine, names):
        if not (known := [name for name in names if name in TYPES]):
            raise RefusedError("no such type")
        return [MachineType(name=name, size=TYPES[name]) for name in known]

    def stop(self, machine):
        self.change(machine, state=MachineState.STOPPED)

    def retype(self, machine, type_name):
        self.change(machine, type=type_name, size=TYPES[type_name])

    def start(self, machine):
        self.change(machine, state=MachineState.RUNNING)

    def hourly_price(self, group):
        return 0.1

    def console_tail(self, machine):
        return ""

    def push_image(self, host, name, file, sent):
        if name not in self.settings.images:
            self.settings.images[name] = file.read_bytes()
            sent(file.stat().st_size)
            return True
        if self.settings.images[name] != file.read_bytes():
            raise RefusedError("the name is taken")
        return False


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


@pytest.fixture
def subject_for(tmp_path):
    images = tmp_path / "one.img", tmp_path / "two.img"
    for image in images:
        image.write_text(image.name)

    def subject_for(backend, rule):
        world = World()
        mode = ResizeMode.RESTART if "restart_resize" in rule else ResizeMode.HOTPLUG
        resize = ResizeSpec(mode=mode, types=("large",))
        group = GroupSpec(name="workers", machine=Settings(), size=TYPES["small"], resize=resize)
        return Subject(
            backend=lambda cluster: backend(cluster, world),
            group=group,
            oversized_group=replace(group, name="oversized"),
            misconfigured_group=replace(group, name="misconfigured"),
            silence=world.silence,
            resources=lambda: world.disks,
            images=images,
            timeout=0,
        )

    return subject_for


def outcome(rule, subject):
    try:
        with Lab(subject) as lab:
            getattr(Conformance(), rule)(lab)
    except pytest.skip.Exception as skip:
        return skip.msg
    return "passed"


@pytest.mark.parametrize("rule", RULES)
def test_a_sound_backend_passes(rule, subject_for):
    subject = subject_for(Sound, rule)
    assert outcome(rule, subject) == "passed"
    assert subject.resources() == {"base"}


@pytest.mark.parametrize(("rule", "backend"), BROKEN)
def test_a_broken_backend_fails(rule, backend, subject_for):
    with pytest.raises(FAILURES):
        outcome(rule, subject_for(backend, rule))


def test_every_rule_has_a_backend_that_breaks_it():
    assert {case.values[0] for case in BROKEN} == set(RULES)


def test_what_is_absent_is_skipped_by_name(subject_for):
    full = subject_for(Minimal, "")
    bare = Subject(backend=full.backend, group=full.group)
    protocols = ["LiveResize", "RestartResize", "Ballooning", "MemoryGauge", "NUMA"]
    protocols += ["Pricing", "Console", "ImageStore"]
    hooks = "oversized_group", "misconfigured_group", "silence hook", "resources hook"
    assert {outcome(rule, bare) for rule in RULES} == {
        "passed",
        *(f"the backend has no {protocol}" for protocol in protocols),
        *(f"the subject has no {hook}" for hook in hooks),
    }


def test_the_sdk_itself_does_not_import_pytest():
    code = "import sys, cloudprovider.sdk; sys.exit('pytest' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
