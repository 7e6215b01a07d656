"""The backend contract, met with machines that are only data."""

import threading
import time
from collections.abc import Sequence
from typing import Any

from cloudprovider.sdk import (
    Adoptee,
    Backend,
    Finding,
    GiB,
    GroupSpec,
    Inquiry,
    Launch,
    Listing,
    Machine,
    MachineRef,
    MachineState,
    MisconfiguredError,
    NoCapacityError,
    Placement,
    Proposal,
    Record,
    RefusedError,
    ResizeMode,
    Shape,
    Size,
    SleepMode,
    TryAgainError,
)
from providers.sim import discovery
from providers.sim.copies import Copies
from providers.sim.faults import Faults
from providers.sim.settings import SimMachine, SimSettings
from providers.sim.store import DiskStore, MemoryStore
from providers.sim.stored import Stored

_DEFAULT_DISK = 20 * GiB


class SimBackend(Backend[SimSettings, SimMachine]):
    settings_model = SimSettings
    machine_model = SimMachine
    has_numa = True

    def __init__(self, cluster: str, settings: SimSettings) -> None:
        super().__init__(cluster, settings)
        self.store = DiskStore(settings.state_dir) if settings.state_dir else MemoryStore()
        self.faults = Faults(settings.state_dir)
        self.copies = Copies(settings.state_dir)
        self._lock = threading.Lock()
        self.set_hosts(settings)

    @classmethod
    def discover(cls, inquiry: Inquiry) -> Proposal:
        return discovery.propose(inquiry)

    def set_hosts(self, settings: SimSettings) -> None:
        self._hosts = {host.name: host for host in settings.hosts}
        self._placements = tuple(Placement(host) for host in self._hosts)
        self._zones = {host.name: host.zone for host in settings.hosts if host.zone}

    def hosts(self) -> Sequence[str]:
        return list(self._hosts)

    def describe(self, group: GroupSpec[SimMachine]) -> Shape:
        assert group.size
        ballooned = group.resize and group.resize.mode is ResizeMode.BALLOON
        return Shape(
            size=group.size,
            boot_size=_ceiling(group) if ballooned else None,
            disk=group.disk or _DEFAULT_DISK,
            placements=self._placements,
            zones=self._zones,
            address_ranges=(group.machine.addresses.span,) if group.machine.addresses else (),
        )

    def list_machines(self, host: str) -> Listing:
        self.faults.strike("list", host)
        present, used = self.store.on(host)
        ours = tuple(machine for cluster, machine in present if cluster == self.cluster)
        theirs = (a for cluster, m in present if cluster != self.cluster for a in m.addresses)
        return Listing(
            machines=ours,
            room=self._offered(host) - used,
            zone=self._zones.get(host, ""),
            foreign_addresses=tuple(theirs),
        )

    def create(self, launch: Launch[SimMachine]) -> Machine:
        host, group = launch.placement.host, launch.group.name
        self.faults.strike("create", host, group)
        time.sleep(self.settings.create_time)
        halts = self.faults.matching("create", host, group, "midway")
        state = MachineState.INCOMPLETE if halts else MachineState.RUNNING
        with self._lock:
            stored = self.store.get(launch.name) or self._allocate(launch, state)
        if stored.cluster != self.cluster:
            raise RefusedError(f"{launch.name} exists and belongs to another cluster")
        if stored.state is MachineState.INCOMPLETE:
            self.faults.strike("create", host, group, "midway")
            stored = self._change(stored, state=MachineState.RUNNING)
        self.faults.strike("create", host, group, "after")
        return stored.as_machine()

    def delete(self, machine: MachineRef) -> None:
        stored = self.store.get(machine.name)
        group = stored.group if stored else ""
        self.faults.strike("delete", machine.host, group)
        if stored and stored.cluster == self.cluster and stored.host == machine.host:
            if stored.adopted:
                raise RefusedError(f"{machine.name} was adopted, and is never deleted")
            self._change(stored, state=MachineState.STOPPED)
            self.faults.strike("delete", machine.host, group, "midway")
            self.store.remove(machine.name)
        self.faults.strike("delete", machine.host, group, "after")

    def save_record(self, machine: Machine, record: Record) -> None:
        group = self._ours(machine).group
        self.faults.strike("saveRecord", machine.host, group)
        self._change(self._ours(machine), record=dict(record))
        self.faults.strike("saveRecord", machine.host, group, "after")

    def resize(self, machine: Machine, size: Size) -> None:
        self.faults.strike("resize", machine.host, self._ours(machine).group)
        time.sleep(self.settings.resize_time)
        with self._lock:
            stored = self._ours(machine)
            limits = stored.limits
            if not (limits and limits.smallest.fits_in(size) and size.fits_in(limits.largest)):
                raise RefusedError(f"{machine.name} cannot be given {size}")
            self._claim(stored.host, size - stored.size)
            self._change(stored, size=size)
        self.faults.strike("resize", machine.host, stored.group, "after")

    def balloon(self, machine: Machine, size: Size) -> None:
        self.resize(machine, size)

    def spare_memory(self, machine: Machine) -> int | None:
        stored = self._ours(machine)
        return stored.size.memory - stored.used_memory

    def find_adoptee(self, host: str, name: str, group: GroupSpec[SimMachine]) -> Adoptee | None:
        if not any(machine.name == name for _, machine in self.store.on(host)[0]):
            return None
        stored = self._adoptable(name)
        most = _headroom(stored, group)
        return Adoptee(
            machine=stored.as_machine(),
            system_uuid=stored.system_uuid,
            changes=("add hotnode's mark",),
            headroom=(f"raise its ceiling to {most}",) if most != stored.ceiling else (),
        )

    def adopt(self, machine: Machine, record: Record) -> None:
        self.faults.strike("adopt", machine.host)
        stored = self._adoptable(machine.name)
        self._change(stored, cluster=self.cluster, record=dict(record), adopted=True)
        self.faults.strike("adopt", machine.host, when="after")

    def release(self, machine: Machine) -> None:
        self.faults.strike("release", machine.host)
        if (stored := self.store.get(machine.name)) and stored.cluster == self.cluster:
            self._change(self._adoptable(machine.name), cluster="", record={}, adopted=False)
        self.faults.strike("release", machine.host, when="after")

    def shut_down(self, machine: Machine) -> None:
        self.faults.strike("shutDown", machine.host)
        self._change(self._ours(machine), state=MachineState.STOPPED)
        self.faults.strike("shutDown", machine.host, when="after")

    def boot(self, machine: Machine, group: GroupSpec[SimMachine] | None) -> None:
        self.faults.strike("boot", machine.host)
        if (stored := self._ours(machine)).state is not MachineState.RUNNING:
            ceiling = _headroom(stored, group) if group else stored.ceiling
            self._change(
                stored, state=MachineState.RUNNING, ceiling=ceiling, boots=stored.boots + 1
            )
        self.faults.strike("boot", machine.host, when="after")

    def reboot(self, machine: Machine) -> None:
        self.faults.strike("reboot", machine.host, self._ours(machine).group)
        stored = self._ours(machine)
        self._change(stored, state=MachineState.RUNNING, boots=stored.boots + 1)
        self.faults.strike("reboot", machine.host, stored.group, "after")

    def sleep(self, machine: Machine, mode: SleepMode) -> None:
        self.faults.strike("sleep", machine.host, self._ours(machine).group)
        if (stored := self._ours(machine)).state is not MachineState.STOPPED:
            self._change(stored, state=MachineState.STOPPED, asleep=mode)
        self.faults.strike("sleep", machine.host, stored.group, "after")

    def wake(self, machine: Machine) -> None:
        self.faults.strike("wake", machine.host, self._ours(machine).group)
        with self._lock:
            stored = self._ours(machine)
            if not stored.as_machine().takes_room:
                self._claim(stored.host, stored.size)
            self._change(stored, state=MachineState.RUNNING, asleep=None)
        self.faults.strike("wake", machine.host, stored.group, "after")

    def migrate(self, machine: Machine, target: str) -> None:
        stored = self._ours(machine)

        def strike(when: str) -> None:
            for host in (machine.host, target):
                self.faults.strike("migrate", host, stored.group, when)

        strike("before")
        if stored.host != target:
            self._refuse_unless_movable(stored)
            self._claim(target, stored.size)
            if not self.settings.shared_storage:
                self.copies.add(target, stored.name)
            time.sleep(self.settings.migrate_time)
            strike("midway")
            with self._lock:
                self._claim(target, stored.size)
                if not self.settings.shared_storage:
                    self.copies.add(stored.host, stored.name)
                self._change(self._ours(machine), host=target)
        self.copies.remove(target, stored.name)
        strike("after")

    def clear_after_migration(self, machine: Machine, host: str) -> None:
        if self.store.get(machine.name) is None:
            raise RefusedError(f"{machine.name} is on neither {machine.host} nor {host}")
        stored = self._ours(machine)
        self.faults.strike("clearAfterMigration", host, stored.group)
        if stored.host == host:
            raise RefusedError(f"{machine.name} is on {host}, so nothing of it is removed there")
        if stored.host != machine.host:
            raise TryAgainError(f"{machine.name} is not on {machine.host}")
        self.copies.remove(host, machine.name)
        self.faults.strike("clearAfterMigration", host, stored.group, "after")

    def check(self, groups: Sequence[GroupSpec[SimMachine]]) -> Sequence[Finding]:
        totals = [Size(host.cpu, host.memory) for host in self._hosts.values()]
        return [
            Finding("error", f"no host is large enough for group {group.name}", "enlarge a host")
            for group in groups
            if group.size and not any(group.size.fits_in(total) for total in totals)
        ]

    def hourly_price(self, group: GroupSpec[Any]) -> float | None:
        machine: SimMachine = group.machine
        return machine.hourly_price

    def console_tail(self, machine: Machine) -> str:
        """Like a careless guest, a sim machine echoes its user-data to the console."""
        return f"{self._ours(machine).user_data}\n{machine.name} login:"

    def _allocate(self, launch: Launch[SimMachine], state: MachineState) -> Stored:
        shape = self.describe(launch.group)
        self._claim(launch.placement.host, shape.size)
        stored = Stored(
            cluster=self.cluster,
            group=launch.group.name,
            name=launch.name,
            provider_id=launch.provider_id,
            host=launch.placement.host,
            state=state,
            size=shape.size,
            boot_size=shape.size,
            ceiling=_ceiling(launch.group),
            ballooned=shape.boot_size is not None,
            cells=launch.group.numa_cells,
            disk=shape.disk,
            record=dict(launch.record),
            user_data=launch.user_data,
            addresses=launch.addresses,
        )
        self.store.put(stored)
        return stored

    def _refuse_unless_movable(self, stored: Stored) -> None:
        if stored.state is not MachineState.RUNNING:
            raise RefusedError(f"{stored.name} is not running")
        if stored.adopted and not self.settings.shared_storage:
            raise RefusedError(f"{stored.name} was adopted, and moves only on shared storage")

    def _claim(self, host: str, extra: Size) -> None:
        room = self._offered(host) - self.store.used(host)
        if not extra.fits_in(room.at_least(Size(0, 0))):
            raise NoCapacityError(f"host {host} has no room for {extra}")

    def _offered(self, name: str) -> Size:
        if (host := self._hosts.get(name)) is None:
            raise MisconfiguredError(f"there is no host {name}")
        return Size(host.cpu - host.foreign_cpu, host.memory - host.foreign_memory)

    def _ours(self, machine: Machine) -> Stored:
        stored = self.store.get(machine.name)
        if stored is None:
            raise TryAgainError(f"{machine.name} is not on {machine.host}")
        if stored.cluster != self.cluster:
            raise RefusedError(f"{machine.name} belongs to another cluster")
        return stored

    def _adoptable(self, name: str) -> Stored:
        if (stored := self.store.get(name)) is None:
            raise RefusedError(f"there is no machine {name}")
        if stored.cluster not in ("", self.cluster):
            raise RefusedError(f"{name} belongs to cluster {stored.cluster}")
        if stored.cluster and not stored.adopted:
            raise RefusedError(f"{name} was made by hotnode")
        return stored

    def _change(self, stored: Stored, **changes: object) -> Stored:
        changed = stored.model_copy(update=changes)
        self.store.put(changed)
        return changed


def _ceiling(group: GroupSpec[SimMachine]) -> Size | None:
    if not (group.size and group.resize):
        return None
    return group.size.at_least(Size(group.resize.max_cpu or 0, group.resize.max_memory or 0))


def _headroom(stored: Stored, group: GroupSpec[SimMachine]) -> Size | None:
    """The ceiling that an adopted machine needs."""
    if group.resize is None:
        return stored.ceiling
    most = Size(group.resize.max_cpu or 0, group.resize.max_memory or 0)
    return most.at_least(stored.ceiling or stored.size)
