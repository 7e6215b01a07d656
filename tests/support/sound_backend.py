"""An in-memory backend that keeps the whole contract, for testing the conformance kit."""

import itertools
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from cloudprovider.sdk import (
    AddressRange,
    Adoptee,
    Backend,
    Finding,
    GiB,
    Listing,
    Machine,
    MachineState,
    MachineType,
    MisconfiguredError,
    NoCapacityError,
    Notice,
    NoticeKind,
    Placement,
    RefusedError,
    ResizeLimits,
    ResizeMode,
    Shape,
    Size,
    SleepMode,
    TryAgainError,
)

TYPES = {"small": Size(1, GiB), "large": Size(4, 4 * GiB)}
HOST = Size(64, 64 * GiB)
LIMITS = ResizeLimits(smallest=TYPES["small"], largest=TYPES["large"], memory_step=GiB)


def _ceiling(group):
    return Size(group.resize.max_cpu or 0, group.resize.max_memory or 0)


@dataclass
class World:
    machines: dict = field(default_factory=dict)  # By cluster (None for nobody's) and name.
    adopted: set = field(default_factory=set)
    hosts: tuple = ("a", "b")
    disks: set = field(default_factory=lambda: {"base"})
    images: dict = field(default_factory=dict)
    silent: set = field(default_factory=set)
    seeds: dict = field(default_factory=dict)
    notices: list = field(default_factory=list)
    serial: itertools.count = field(default_factory=itertools.count)

    @contextmanager
    def silence(self, host):
        self.silent.add(host)
        try:
            yield
        finally:
            self.silent.remove(host)

    @contextmanager
    def handmade(self, cluster):
        self.machines[None, "pet"] = Machine(
            name="pet",
            provider_id="pet-1",
            host="a",
            state=MachineState.RUNNING,
            size=TYPES["small"],
        )
        self.disks.add("pet")
        try:
            yield "pet"
        finally:
            self.machines.pop(self.key_of("pet"), None)
            self.disks.discard("pet")

    def power_off(self, machine):
        key = self.key_of(machine.name)
        self.machines[key] = replace(self.machines[key], state=MachineState.STOPPED)

    def warn(self, machine):
        kind = NoticeKind.INTERRUPTION
        self.notices.append(Notice(provider_id=machine.provider_id, kind=kind, message="soon"))

    def key_of(self, name):
        return next((key for key in self.machines if key[1] == name), None)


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
        return self.settings.hosts

    def describe(self, group):
        return Shape(size=group.size, placements=tuple(map(Placement, self.settings.hosts)))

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
            limits=replace(LIMITS, largest=LIMITS.largest.at_least(_ceiling(launch.group))),
            cells=(Size(1, GiB // 2), Size(0, GiB // 2)) if launch.group.numa_cells == 2 else (),
            type="small",
            addresses=launch.addresses,
        )
        self.settings.seeds[launch.name] = launch.user_data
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
        return replace(
            super().describe(group),
            zones=dict.fromkeys(self.settings.hosts, "hall"),
            boot_size=LIMITS.largest if is_ballooned else None,
            address_ranges=(AddressRange("10.0.0.255", "10.0.1.1"), AddressRange("fd::1", "fd::3")),
        )

    def list_machines(self, host):
        listing = super().list_machines(host)
        used = sum((each.size for each in listing.machines if each.takes_room), Size(0, 0))
        everything = list(self.settings.machines.items())
        others = [each for key, each in everything if key[0] != self.cluster and each.host == host]
        foreign = tuple(address for each in others for address in each.addresses)
        room = HOST - used
        return replace(listing, room=room, zone="hall", foreign_addresses=foreign)

    def set_hosts(self, settings):
        self.settings = settings

    def is_adopted(self, name):
        return name in self.settings.adopted and self.key(name) in self.settings.machines

    def delete(self, machine):
        if self.is_adopted(machine.name):
            raise RefusedError("it is adopted")
        super().delete(machine)

    def find_adoptee(self, host, name, group):
        key = self.settings.key_of(name)
        if not key or (machine := self.settings.machines[key]).host != host:
            return None
        if key[0] and not self.is_adopted(name):
            raise RefusedError("it is a cluster's")
        headroom = () if machine.limits else ("add room",)
        return Adoptee(machine=machine, changes=("mark",), headroom=headroom)

    def mark(self, name, cluster, record):
        machine = self.settings.machines.pop(self.settings.key_of(name))
        self.settings.machines[cluster, name] = replace(machine, record=record)

    def adopt(self, machine, record):
        self.find_adoptee(machine.host, machine.name, None)
        self.mark(machine.name, self.cluster, record)
        self.settings.adopted.add(machine.name)

    def release(self, machine):
        if self.is_adopted(machine.name):
            self.mark(machine.name, None, {})
            self.settings.adopted.remove(machine.name)

    def shut_down(self, machine):
        self.change(machine, state=MachineState.STOPPED)

    def boot(self, machine, group):
        self.change(machine, state=MachineState.RUNNING, limits=LIMITS if group else machine.limits)

    def reboot(self, machine):
        self.change(machine, state=MachineState.RUNNING)

    def sleep(self, machine, mode):
        self.change(machine, state=MachineState.STOPPED, takes_room=mode is SleepMode.PAUSED)

    def wake(self, machine):
        self.change(machine, state=MachineState.RUNNING, takes_room=True)

    def host_of(self, machine):
        self.change(machine)
        return self.settings.machines[self.key(machine.name)].host

    def migrate(self, machine, target):
        self.reach(target)
        if (source := self.host_of(machine)) != target:
            self.change(machine, host=target)
            if not self.is_adopted(machine.name):
                self.settings.disks.add((machine.name, "copy on", source))

    def clear_after_migration(self, machine, host):
        if self.key(machine.name) not in self.settings.machines:
            raise RefusedError("it is gone")
        if self.host_of(machine) == host:
            raise RefusedError("it is there")
        self.settings.disks.discard((machine.name, "copy on", host))

    def balloon(self, machine, size):
        self.resize(machine, size)

    def spare_memory(self, machine):
        return machine.size.memory // 2

    def resize(self, machine, size):
        if not size.fits_in(machine.limits.largest):
            raise RefusedError("too large")
        if not size.fits_in(HOST):
            raise NoCapacityError("full")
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

    def receive_notices(self):
        ours = {
            m.provider_id for key, m in self.settings.machines.items() if key[0] == self.cluster
        }
        return [each for each in self.settings.notices if each.provider_id in ours]

    def acknowledge(self, notice):
        self.settings.notices.remove(notice)

    def ping(self, host):
        self.reach(host)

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
