"""The contract, handed on to the host that each call is about."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from cloudprovider.sdk import (
    Adoptee,
    Backend,
    Finding,
    GroupSpec,
    Inquiry,
    Launch,
    Listing,
    Machine,
    MachineRef,
    MisconfiguredError,
    Placement,
    Proposal,
    Record,
    RefusedError,
    ResizeMode,
    Shape,
    Size,
    SleepMode,
    format_bytes,
)
from providers.libvirt.settings import LibvirtSettings, MachineSettings, volume_name
from providers.libvirt.settings.conflicts import conflicts
from providers.libvirt.sizes import (
    DIMM_SLOTS,
    MOST_VCPUS,
    ceiling,
    initial_size,
    is_ballooned,
    memory_step,
)

# Modules that import libvirt are loaded late, so that a config can be read without it.
if TYPE_CHECKING:
    from providers.libvirt.host import Host


class LibvirtBackend(Backend[LibvirtSettings, MachineSettings]):
    """Also implements every optional protocol but RestartResize, Notices and Pricing."""

    settings_model = LibvirtSettings
    machine_model = MachineSettings
    has_numa = True

    def __init__(self, cluster: str, settings: LibvirtSettings) -> None:
        super().__init__(cluster, settings)
        _require_extra()
        from providers.libvirt.host import Host

        self._new_host = partial(Host, cluster)
        self._hosts: dict[str, Host] = {}
        self.set_hosts(settings)

    @classmethod
    def validate_group(cls, group: GroupSpec[MachineSettings]) -> None:
        super().validate_group(group)
        initial, most = initial_size(group), ceiling(group)
        if most.cpu > MOST_VCPUS:
            raise ValueError(f"a libvirt machine can have at most {MOST_VCPUS} vCPUs")
        if group.numa_cells > DIMM_SLOTS:
            raise ValueError(f"a libvirt machine can have at most {DIMM_SLOTS} NUMA cells")
        if conflict := next(conflicts(group), None):
            raise ValueError(conflict)
        if not group.resize:
            return
        if group.resize.mode is ResizeMode.RESTART:
            raise ValueError(
                "libvirt machines are resized while they run: use mode hotplug or balloon"
            )
        if (group.resize.max_memory or 0) > initial.memory == most.memory:
            step = format_bytes(memory_step(initial.memory, group.numa_cells))
            raise ValueError(f"memory grows in steps of {step}: raise maxMemory or remove it")

    @classmethod
    def discover(cls, inquiry: Inquiry) -> Proposal:
        _require_extra()
        from providers.libvirt.discovery.proposal import propose

        return propose(inquiry)

    def hosts(self) -> Sequence[str]:
        return tuple(self._hosts)

    def set_hosts(self, settings: LibvirtSettings) -> None:
        before, hosts = self._hosts, {}
        for own in settings.hosts:
            if kept := before.get(own.stable_name):
                kept.reconfigure(settings, own)
            hosts[own.stable_name] = kept or self._new_host(settings, own)
        # Replaced and never changed, because other threads are reading it.
        self.settings, self._hosts = settings, hosts
        for name in before.keys() - hosts.keys():
            before[name].close()

    def describe(self, group: GroupSpec[MachineSettings]) -> Shape:
        hosts = self._hosts
        return Shape(
            size=initial_size(group),
            boot_size=ceiling(group) if is_ballooned(group) else None,
            placements=tuple(Placement(name) for name in hosts),
            zones={name: zone for name, host in hosts.items() if (zone := host.settings.zone)},
            disk=group.disk or 0,
            resources=group.machine.resources,
            address_ranges=tuple(each.span for each in group.machine.ranges),
        )

    def list_machines(self, host: str) -> Listing:
        return self._host(host).list_machines()

    def ping(self, host: str) -> None:
        self._host(host).ping()

    def create(self, launch: Launch[MachineSettings]) -> Machine:
        from providers.libvirt.making.launch import create

        return create(self._host(launch.placement.host), launch)

    def delete(self, machine: MachineRef) -> None:
        from providers.libvirt.making.removal import delete

        delete(self._host(machine.host), machine)

    def save_record(self, machine: Machine, record: Record) -> None:
        self._host(machine.host).save_record(machine, record)

    def resize(self, machine: Machine, size: Size) -> None:
        self._host(machine.host).resize(machine, size, by_balloon=False)

    def balloon(self, machine: Machine, size: Size) -> None:
        self._host(machine.host).resize(machine, size, by_balloon=True)

    def find_adoptee(
        self, host: str, name: str, group: GroupSpec[MachineSettings]
    ) -> Adoptee | None:
        from providers.libvirt.adoption import marking

        return marking.find(self._host(host), name, group)

    def adopt(self, machine: Machine, record: Record) -> None:
        from providers.libvirt.adoption import marking

        marking.adopt(self._host(machine.host), machine, record)

    def release(self, machine: Machine) -> None:
        from providers.libvirt.adoption import marking

        marking.release(self._host(machine.host), machine)

    def shut_down(self, machine: Machine) -> None:
        from providers.libvirt.adoption import restart

        restart.shut_down(self._host(machine.host), machine)

    def boot(self, machine: Machine, group: GroupSpec[MachineSettings] | None) -> None:
        from providers.libvirt.adoption import restart

        restart.boot(self._host(machine.host), machine, group)

    def reboot(self, machine: Machine) -> None:
        from providers.libvirt.reboot import reboot

        reboot(self._host(machine.host), machine)

    def sleep(self, machine: Machine, mode: SleepMode) -> None:
        from providers.libvirt.standby.sleeping import sleep

        sleep(self._host(machine.host), machine, mode)

    def wake(self, machine: Machine) -> None:
        from providers.libvirt.standby.waking import wake

        wake(self._host(machine.host), machine)

    def migrate(self, machine: Machine, target: str) -> None:
        from providers.libvirt.migration.moving import migrate

        migrate(self._host(machine.host), self._host(target), machine)

    def clear_after_migration(self, machine: Machine, host: str) -> None:
        from providers.libvirt.migration.clearing import clear_after_migration

        clear_after_migration(self._host(machine.host), self._host(host), machine)

    def spare_memory(self, machine: Machine) -> int | None:
        return self._host(machine.host).spare_memory(machine)

    def console_tail(self, machine: Machine) -> str:
        return self._host(machine.host).console_tail(machine)

    def push_image(self, host: str, name: str, file: Path, sent: Callable[[int], None]) -> bool:
        try:
            volume_name(name)
        except ValueError:
            raise RefusedError(f"{name!r} cannot be the name of a volume") from None
        try:
            return self._host(host).push_image(name, file, sent)
        except OSError as error:
            raise MisconfiguredError(f"cannot read {file}: {error.strerror}") from error

    def check(self, groups: Sequence[GroupSpec[MachineSettings]]) -> Sequence[Finding]:
        from providers.libvirt.checks import check

        return check(list(self._hosts.values()), self.settings, groups)

    def close(self) -> None:
        for host in self._hosts.values():
            host.close()

    def _host(self, name: str) -> "Host":
        if not (host := self._hosts.get(name)):
            raise MisconfiguredError(f"the config has no libvirt host named {name}")
        return host


def _require_extra() -> None:
    try:
        import libvirt  # noqa: F401
    except ImportError as error:
        raise MisconfiguredError(
            f"the libvirt backend needs an extra: pip install 'hotnode[libvirt]' ({error})"
        ) from error
