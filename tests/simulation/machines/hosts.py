"""The machines that really exist. Each host has its own, so that a doubled launch shows."""

import itertools
import random
from dataclasses import dataclass, field

from cloudprovider.sdk import GiB, Machine, MachineState, MiB, ResizeLimits, Size, SleepMode
from tests.simulation.engine.scheduler import scheduler

NEVER = float("inf")
FOREIGN = "foreign"
"""The name of a machine, and of its Node, that belong to someone else."""


@dataclass(eq=False, kw_only=True)
class Vm:
    name: str
    provider_id: str
    host: "Host"
    size: Size
    initial: Size
    group: str = ""
    ceiling: Size | None = None
    ballooned: bool = False
    type: str = ""
    image: str = ""
    record: dict = field(default_factory=dict)
    state: MachineState = MachineState.INCOMPLETE
    token: str = ""
    addresses: tuple = ()
    system_uuid: str = ""
    """Only those made by hand have one. They have a record while they are adopted."""
    boot_id: str = ""
    made_at: float = field(default_factory=lambda: scheduler.now)
    kubelet_from: float = NEVER
    """Its kubelet is silent until then."""
    registered: bool = False
    joined_at: float | None = None
    asleep: SleepMode | None = None

    @property
    def guest_size(self):
        return self.ceiling if self.ballooned else self.size

    @property
    def takes_room(self):
        return self.asleep is not SleepMode.SAVED

    def boot(self):
        self.state, self.registered, self.asleep = MachineState.RUNNING, False, None
        self.boot_id = f"{random.getrandbits(32):x}"
        self.kubelet_from = scheduler.now + random.uniform(2, 15)

    def silence_kubelet(self, seconds):
        self.kubelet_from = max(self.kubelet_from, scheduler.now + seconds)

    def as_listed(self):
        limits = self.ceiling and ResizeLimits(
            smallest=self.initial, largest=self.ceiling, memory_step=128 * MiB
        )
        return Machine(
            name=self.name,
            provider_id=self.provider_id,
            host=self.host.name,
            state=self.state,
            size=self.size,
            record=self.record,
            limits=limits,
            type=self.type,
            addresses=self.addresses,
            takes_room=self.takes_room,
        )


@dataclass(eq=False)
class Host:
    name: str
    backend: str
    capacity: Size
    vms: dict = field(default_factory=dict)
    silent_until: float = 0
    hangs: bool = False
    """Whether calls get no answer while it is silent, as opposed to an error."""
    hidden_until: dict = field(default_factory=dict)
    """The machines that its listings leave out."""
    terminated: dict = field(default_factory=dict)
    """What a cloud goes on listing for a while, and until when."""
    last_listed: tuple = ()
    leftovers: set = field(default_factory=set)
    """The machines of which a migration has left parts here."""

    @property
    def room(self):
        taken = (vm.size for vm in self.vms.values() if vm.takes_room)
        return self.capacity - sum(taken, Size(0, 0))

    def has_had(self, name):
        return name in self.vms or any(vm.name == name for vm in self.terminated)

    def remove(self, name):
        if (vm := self.vms.pop(name, None)) and self.backend == "cloud":
            vm.state, self.terminated[vm] = MachineState.TERMINATED, scheduler.now + 3600


class Hosts:
    def __init__(self, site):
        capacity = Size(site.host_cpus, site.host_cpus * 2 * GiB)
        self.all = {
            name: Host(name, backend, capacity)
            for backend, names in site.hosts.items()
            for name in names
        }
        self.instance_numbers = itertools.count(1)
        self.notices = []
        self.calls_in_flight = {}
        """By machine, a change that has been sent and has not yet taken place."""
        host, size = next(iter(self.all.values())), Size(1, GiB)
        foreign = Vm(
            name=FOREIGN, provider_id="other://foreign", host=host, size=size, initial=size
        )
        host.vms[FOREIGN] = foreign
        foreign.boot()

    def vms(self):
        return [vm for host in self.all.values() for vm in host.vms.values()]

    def ours(self):
        return [vm for vm in self.vms() if not (vm.name == FOREIGN or vm.system_uuid)]

    def inherited(self):
        return [vm for vm in self.vms() if vm.system_uuid]

    def find(self, name):
        return next((host.vms[name] for host in self.all.values() if name in host.vms), None)
