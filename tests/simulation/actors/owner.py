"""Has made some VMs by hand, and has hotnode adopt, restart, resize and release them."""

import random
from contextlib import suppress

from cloudprovider.rpc.generated import admin_pb2 as pb
from tests.simulation.actors.operator import calling
from tests.simulation.actors.replicas import CallError
from tests.simulation.engine import trace
from tests.simulation.engine.scheduler import scheduler
from tests.simulation.kubernetes import objects
from tests.simulation.machines.hosts import Vm
from tests.simulation.site import SIZE

STEPS = ("mark", "drain", "stop", "start", "confirm", "release", "letting go")
_WATCH_FOR = 90


class Owner:
    def __init__(self, world):
        self._world = world
        self.forced = set()
        """The machines whose restart may skip the drain."""
        self._released_at = {}
        self.wishes = {}
        """By machine, whether it must end up adopted. None while a request is in doubt."""
        hosts = [host for host in world.hosts.all.values() if host.backend == "metal"]
        for number in range(3 if world.site.adopting_group else 0):
            name, host = f"inherited{number}", random.choice(hosts)
            host.vms[name] = Vm(
                name=name,
                provider_id=f"metal:///{name}",
                host=host,
                size=SIZE,
                initial=SIZE,
                system_uuid=f"{random.getrandbits(128):032x}",
            )
            host.vms[name].boot()

    def do_something(self):
        if not (vms := self._world.hosts.inherited()):
            return
        vm = random.choice(vms)
        actions = (self._adopt, self._resize, self._release) if vm.record else (self._adopt,)
        with suppress(CallError):
            random.choice(actions)(vm)

    def tidy_up(self, status):
        """A restore can bring back a machine that was released, or the marks on its Node."""
        world, known = self._world, {machine.name for machine in status.machines}
        for vm in world.hosts.inherited():
            node = None if vm.name in known else world.store.get("nodes", vm.name)
            if node and world.causes.happened("restore", "etcd", self._released_at.get(vm.name, 0)):
                world.store.patch("nodes", node, {"spec": {"unschedulable": None}})
                objects.set_taint(world.store, vm.name, "hotnode/resizing", False)
        for machine in status.machines if self._world.ledger.amnesia else ():
            vm = self._world.hosts.find(machine.name)
            if machine.adopted and machine.state == "missing" and not vm.record:
                self._release(vm)

    def _adopt(self, vm):
        restart, force = random.random() < 0.8, random.random() < 0.2
        if self.wishes.get(vm.name) is False and not vm.record and vm.size == SIZE:
            trace.note(f"the owner takes the headroom of {vm.name} away")
            vm.ceiling = None
        if force:
            self.forced.add(vm.name)
        request = pb.AdoptRequest(
            vm=vm.name,
            group=self._world.site.adopting_group,
            restart=restart,
            force=force,
            timeout_seconds=60,
        )
        for step in random.sample(STEPS[:-1], 3) if vm.ceiling is None else ():
            self._plan_crash(vm, step)
        self._ask(vm, f"adopt {vm.name}, restart: {restart}", calling("Adopt", request), True)

    def _release(self, vm):
        self._plan_crash(vm, STEPS[-1])
        request = pb.ReleaseRequest(machine=vm.name)
        self._ask(vm, f"release {vm.name}", calling("Release", request), False)

    def _resize(self, vm):
        cpu = random.choice((2, 2, 3))
        request = pb.ResizeRequest(machine=vm.name, cpu=cpu, memory=f"{2 * cpu}Gi")
        self._world.ledger.resize(vm.name, cpu, calling("Resize", request))

    def _ask(self, vm, about, work, adopted):
        self.wishes[vm.name] = None
        if not adopted:
            self._released_at[vm.name] = scheduler.now
        self._world.ledger.send(about, work)
        self.wishes[vm.name] = adopted

    def _plan_crash(self, vm, step):
        """Some steps are too short for the other crashes to meet them often."""
        world, kind = self._world, f"crash in an adoption, at {step}"

        def watch():
            end = scheduler.now + _WATCH_FOR
            while scheduler.now < end and world.faults.allows(kind):
                if self._step_of(vm) == step:
                    world.faults.count(kind, vm.name, True)
                    return world.replicas.crash(world.replicas.leader)
                scheduler.wait(0.1)
            return None

        scheduler.spawn(watch)

    def _step_of(self, vm):
        if (fleet := self._world.replicas.fleet) is None:
            return None
        if (slot := fleet.slots.get(vm.name)) is None:
            return "mark" if vm.name in self._world.hosts.calls_in_flight else None
        resize = slot.record.resize
        return "letting go" if slot.releasing else resize and resize.headroom and resize.step
