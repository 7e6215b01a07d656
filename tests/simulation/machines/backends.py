"""Two backends: one like libvirt, and one like EC2."""

import re
from dataclasses import replace

from cloudprovider.sdk import (
    AddressRange,
    Adoptee,
    Backend,
    GiB,
    Listing,
    MachineState,
    MachineType,
    NoCapacityError,
    Placement,
    RefusedError,
    ResizeMode,
    Settings,
    Shape,
    Size,
    TryAgainError,
)
from tests.simulation.engine.scheduler import require, scheduler
from tests.simulation.machines.hosts import NEVER, Vm
from tests.simulation.machines.link import Link

TYPES = {"small": Size(2, 4 * GiB), "large": Size(4, 8 * GiB)}
_TOKEN = re.compile(r"\b[a-z0-9]{6}\.[a-z0-9]{16}\b")
_ADDRESSES = AddressRange("10.0.0.1", "10.0.0.6")
_GUESTS = {"guest never joins": 0.02}


class NoSettings(Settings):
    pass


class MachineSettings(Settings):
    static: bool = False
    image: str = ""


class Simulated(Backend):
    settings_model, machine_model = NoSettings, MachineSettings

    def __init__(self, world, name):
        super().__init__(world.site.cluster, NoSettings())
        self._world, self._link = world, Link(world)
        self._hosts = {h.name: h for h in world.hosts.all.values() if h.backend == name}

    def hosts(self):
        return list(self._hosts)

    def check(self, groups):
        return []

    def describe(self, group):
        ballooned = group.resize and group.resize.mode is ResizeMode.BALLOON
        return Shape(
            size=group.size,
            boot_size=_ceiling(group) if ballooned else None,
            disk=20 * GiB,
            placements=tuple(map(Placement, self._hosts)),
            address_ranges=(_ADDRESSES,) if group.machine.static else (),
        )

    def create(self, launch):
        host = self._hosts[launch.placement.host]
        self._world.rules.before_create(launch)

        def define():
            if (vm := self._earlier(host, launch.name)) is None:
                _claim(host, launch.group.size)
                host.vms[launch.name] = vm = self._new_vm(host, launch)
                self._world.rules.after_create(vm)
            return vm

        def start():
            if (vm := define()).state is MachineState.INCOMPLETE:
                vm.boot()
                if self._world.faults.pick(_GUESTS, vm.name, lambda: True):
                    vm.kubelet_from = NEVER
            return vm.as_listed()

        return self._link.change("create", host, launch.name, start, self._half_of(define, start))

    def _earlier(self, host, name):
        return host.vms.get(name)

    def _half_of(self, define, start):
        return define

    def _new_vm(self, host, launch):
        token = _TOKEN.search(launch.user_data)
        return Vm(
            name=launch.name,
            provider_id=launch.provider_id,
            host=host,
            group=launch.group.name,
            size=launch.group.size,
            initial=launch.group.size,
            ceiling=_ceiling(launch.group),
            ballooned=self.describe(launch.group).boot_size is not None,
            record=dict(launch.record),
            image=launch.group.machine.image,
            token=token[0] if token else "",
            addresses=launch.addresses,
        )

    def delete(self, machine):
        host = self._hosts[machine.host]
        self._world.rules.before_delete(machine.name)

        def stop():
            if (vm := host.vms.get(machine.name)) and vm.state is MachineState.RUNNING:
                vm.state = MachineState.STOPPED

        self._link.change("delete", host, machine.name, lambda: host.remove(machine.name), stop)

    def save_record(self, machine, record):
        def save(vm):
            if not vm.record:
                raise RefusedError(f"{vm.name} is not ours")
            vm.record = dict(record)

        self._change("save the record of", machine, save)

    def reboot(self, machine):
        self._world.upkeep.before_reboot(machine.name)
        self._change("reboot", machine, lambda vm: vm.boot())

    def sleep(self, machine, mode):
        if vm := self._world.hosts.find(machine.name):
            self._world.standby.before_sleep(vm)

        def sleep(vm):
            if vm.state is MachineState.RUNNING:
                vm.state, vm.asleep = MachineState.STOPPED, mode

        self._change("put to sleep", machine, sleep)

    def wake(self, machine):
        if vm := self._world.hosts.find(machine.name):
            self._world.standby.before_wake(vm)

        def wake(vm):
            if not vm.takes_room:
                _claim(vm.host, vm.size)
            if vm.asleep and vm.host.backend == "metal":
                vm.state, vm.asleep = MachineState.RUNNING, None
            elif vm.state is not MachineState.RUNNING:
                vm.boot()

        self._change("wake", machine, wake)

    def _change(self, operation, machine, change):
        host = self._hosts[machine.host]

        def effect():
            if machine.name not in host.vms:
                raise TryAgainError(f"{machine.name} is not on {host.name}")
            change(host.vms[machine.name])

        self._link.change(operation, host, machine.name, effect)


class Metal(Simulated):
    """Knows its hosts' room, answers pings, adopts, and resizes and moves running machines."""

    def list_machines(self, host):
        host = self._hosts[host]
        machines = self._link.list(
            host, lambda: [vm.as_listed() for vm in host.vms.values() if vm.record]
        )
        return Listing(machines=machines, room=host.room, zone=self._world.site.zones[host.name])

    def ping(self, host):
        self._link.reach(self._hosts[host])

    def resize(self, machine, size):
        self._world.rules.before_resize(machine.name, size)

        def plug(vm):
            if not (vm.initial.fits_in(size) and size.fits_in(vm.ceiling)):
                raise RefusedError(f"{vm.name} cannot be given {size}")
            _claim(vm.host, size - vm.size)
            if size != vm.size and not vm.ballooned:
                vm.silence_kubelet(3)
            vm.size = size

        self._change("resize", machine, plug)

    balloon = resize

    def migrate(self, machine, target):
        name, source, target = machine.name, self._hosts[machine.host], self._hosts[target]
        site = self._world.site
        require(site.zones[source.name] == site.zones[target.name], f"{name} leaves its zone")

        def copy():
            if (vm := source.vms.get(name)) is None or vm.state is not MachineState.RUNNING:
                raise RefusedError(f"{name} does not run on {source.name}")
            if vm.system_uuid and not site.shares_storage:
                raise RefusedError(f"{name} is adopted, and its disks are not shared")
            _claim(target, vm.size)
            target.leftovers.add(name)

        def move():
            if name not in target.vms:
                copy()
                target.vms[name] = vm = source.vms.pop(name)
                vm.host = target
                target.leftovers.remove(name)
                source.leftovers.add(name)
                self._world.causes.note("unlisted", name)

        self._link.reach(target)
        self._link.change("migrate", source, name, move, lambda: name in target.vms or copy())

    def clear_after_migration(self, machine, host):
        name, host = machine.name, self._hosts[host]

        def clear():
            if self._world.hosts.find(name) is None:
                raise RefusedError(f"{name} is on neither {machine.host} nor {host.name}")
            if name not in self._hosts[machine.host].vms:
                raise TryAgainError(f"{name} is not on {machine.host}")
            host.leftovers.discard(name)

        self._link.change("clear", host, name, clear)

    def find_adoptee(self, host, name, group):
        self._link.reach(self._hosts[host])
        if (vm := self._hosts[host].vms.get(name)) is None:
            return None
        headroom = () if vm.ceiling else ("make room",)
        return Adoptee(machine=vm.as_listed(), system_uuid=vm.system_uuid, headroom=headroom)

    def adopt(self, machine, record):
        self._change("adopt", machine, lambda vm: setattr(vm, "record", dict(record)))

    def release(self, machine):
        host = self._hosts[machine.host]

        def unmark():
            if vm := host.vms.get(machine.name):
                vm.record = {}

        self._link.change("release", host, machine.name, unmark)

    def shut_down(self, machine):
        if machine.name not in self._world.owner.forced:
            self._world.rules.before_stop(machine.name)
        self._change("shut down", machine, lambda vm: setattr(vm, "state", MachineState.STOPPED))

    def boot(self, machine, group):
        def boot(vm):
            if vm.state is not MachineState.RUNNING:
                vm.ceiling = _ceiling(group) if group else vm.ceiling
                vm.boot()

        self._change("boot", machine, boot)


class Cloud(Simulated):
    """Picks provider IDs, lists new machines late and dead ones still, and resizes by restart."""

    LAG = 5

    def list_machines(self, host):
        host = self._hosts[host]

        def read():
            visible = [vm for vm in host.vms.values() if scheduler.now > vm.made_at + self.LAG / 2]
            remains = [vm for vm, until in host.terminated.items() if scheduler.now < until]
            return [vm.as_listed() for vm in (*visible, *remains)]

        return Listing(machines=self._link.list(host, read), lag=self.LAG)

    def receive_notices(self):
        scheduler.wait(0.1 if self._world.hosts.notices else 5)
        return self._world.hosts.notices[:10]

    def acknowledge(self, notice):
        if notice in self._world.hosts.notices:
            self._world.hosts.notices.remove(notice)

    def _earlier(self, host, name):
        """A repeated create returns the same instance, even if that has been terminated."""
        dead = (vm for vm in host.terminated if vm.name == name)
        return host.vms.get(name) or next(dead, None)

    def _half_of(self, define, start):
        """An instance is never half-made."""
        return start

    def _new_vm(self, host, launch):
        provider_id = f"cloud:///{host.name}/i-{next(self._world.hosts.instance_numbers)}"
        return replace(super()._new_vm(host, launch), provider_id=provider_id, type="small")

    def types_for(self, machine, names):
        return [MachineType(name=name, size=TYPES[name]) for name in names]

    def stop(self, machine):
        self._world.rules.before_stop(machine.name)
        self._change("stop", machine, lambda vm: setattr(vm, "state", MachineState.STOPPED))

    def retype(self, machine, type_name):
        def retype(vm):
            if vm.state is not MachineState.STOPPED:
                raise RefusedError(f"{vm.name} is not stopped")
            vm.type, vm.size = type_name, TYPES[type_name]

        self._change("retype", machine, retype)

    def start(self, machine):
        self._change("start", machine, lambda vm: vm.state is MachineState.RUNNING or vm.boot())


def _claim(host, extra):
    if not extra.fits_in(host.room.at_least(Size(0, 0))):
        raise NoCapacityError(f"{host.name} has no room for {extra}")


def _ceiling(group):
    live = group.resize and group.resize.mode is not ResizeMode.RESTART
    return Size(group.resize.max_cpu, group.resize.max_memory) if live else None
