"""Reading a host's domains."""

import time
from dataclasses import dataclass, replace
from typing import Self
from xml.etree.ElementTree import Element, fromstring

import libvirt

from cloudprovider.sdk import Machine, MachineState, RefusedError, Size, format_bytes
from providers.libvirt.elements import attribute, render
from providers.libvirt.errors import ignoring
from providers.libvirt.hardware import Hardware
from providers.libvirt.mark import NAMESPACE, PREFIX, Mark, Phase, is_marked_saved, stem_of

LIVE: int = libvirt.VIR_DOMAIN_AFFECT_LIVE
SAVED: int = libvirt.VIR_DOMAIN_AFFECT_CONFIG
POLL = 0.25
"""Seconds between looks at a domain that is about to change."""

_KEEP_NVRAM: int = libvirt.VIR_DOMAIN_UNDEFINE_KEEP_NVRAM
_WITH_LEFTOVERS: int = (
    libvirt.VIR_DOMAIN_UNDEFINE_MANAGED_SAVE
    | libvirt.VIR_DOMAIN_UNDEFINE_SNAPSHOTS_METADATA
    | libvirt.VIR_DOMAIN_UNDEFINE_CHECKPOINTS_METADATA
)
_MIGRATED = (libvirt.VIR_DOMAIN_SHUTOFF, libvirt.VIR_DOMAIN_SHUTOFF_MIGRATED)
_IN_TRANSIT = (libvirt.VIR_DOMAIN_PAUSED, libvirt.VIR_DOMAIN_PAUSED_MIGRATION)
_STARTING_UP = (libvirt.VIR_DOMAIN_PAUSED, libvirt.VIR_DOMAIN_PAUSED_STARTING_UP)
_STOPPED = {
    libvirt.VIR_DOMAIN_PAUSED: "paused",
    libvirt.VIR_DOMAIN_SHUTDOWN: "shutting down",
    libvirt.VIR_DOMAIN_SHUTOFF: "shut off",
    libvirt.VIR_DOMAIN_CRASHED: "crashed",
    libvirt.VIR_DOMAIN_PMSUSPENDED: "suspended",
}
_REASONS = {
    _MIGRATED: "migrated to another host",
    _IN_TRANSIT: "paused for a migration",
    (libvirt.VIR_DOMAIN_PAUSED, libvirt.VIR_DOMAIN_PAUSED_IOERROR): "paused by a disk error",
    (libvirt.VIR_DOMAIN_SHUTOFF, libvirt.VIR_DOMAIN_SHUTOFF_CRASHED): "crashed",
    (libvirt.VIR_DOMAIN_SHUTOFF, libvirt.VIR_DOMAIN_SHUTOFF_FAILED): "failed to start",
}


@dataclass(frozen=True, slots=True)
class Domain:
    """A domain, ours or not, as it was when it was read."""

    handle: libvirt.virDomain
    xml: Element
    """The running definition, if there is one."""
    saved_xml: Element
    """The definition for the next start."""

    @classmethod
    def read(cls, handle: libvirt.virDomain) -> Self:
        xml = fromstring(handle.XMLDesc())
        if xml.get("id") is None or not handle.isPersistent():
            return cls(handle, xml, xml)
        return cls(handle, xml, fromstring(handle.XMLDesc(libvirt.VIR_DOMAIN_XML_INACTIVE)))

    @property
    def active(self) -> bool:
        return self.xml.get("id") is not None

    @property
    def uuid(self) -> str:
        return self.xml.findtext("uuid", "")

    @property
    def macs(self) -> list[str]:
        interfaces = self.xml.findall("devices/interface")
        return [attribute(interface, "mac", "address") for interface in interfaces]

    @property
    def takes_room(self) -> bool:
        """A stopped machine of ours keeps its room to start again, unless it is a saved sleeper."""
        return self.active or bool(stem_of(self.saved_xml) and not is_marked_saved(self.saved_xml))

    @property
    def on_huge_pages(self) -> bool:
        return self.xml.find("memoryBacking/hugepages") is not None

    @property
    def has_uefi(self) -> bool:
        return any(self.saved_xml.find(p) is not None for p in ("os[@firmware='efi']", "os/nvram"))

    @property
    def claim(self) -> Size:
        return Hardware.read(self.xml).held.at_least(Hardware.read(self.saved_xml).size)

    def stops_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.handle.isActive():
            if time.monotonic() > deadline:
                return False
            time.sleep(POLL)
        return True

    def undefine(self, *, keep_nvram: bool) -> None:
        nvram = _KEEP_NVRAM if keep_nvram else libvirt.VIR_DOMAIN_UNDEFINE_NVRAM
        self.handle.undefineFlags(_WITH_LEFTOVERS | (nvram if self.has_uefi else 0))


@dataclass(frozen=True, slots=True)
class Guest:
    """A domain that carries our cluster's mark."""

    domain: Domain
    mark: Mark

    @classmethod
    def of(cls, domain: Domain, cluster: str) -> Self | None:
        mark = Mark.read(domain.saved_xml, cluster)
        return cls(domain, mark) if mark else None

    def refuse_outside_limits(self, size: Size) -> None:
        name = self.mark.name
        if self.domain.handle.state()[0] != libvirt.VIR_DOMAIN_RUNNING or not self.domain.active:
            raise RefusedError(f"{name} is not running")
        hardware = Hardware.read(self.domain.xml)
        limits = hardware.limits(self.mark.remove_cpus)
        if size.cpu < limits.smallest.cpu and not hardware.balloon:
            if not hardware.kvm:
                raise RefusedError(f"{name} runs under TCG, where removing a vCPU corrupts QEMU")
            if not self.mark.remove_cpus:
                raise RefusedError(f"{name} was not made with machine.removeCpus")
        if not limits.smallest.fits_in(size):
            raise RefusedError(f"{name} cannot shrink below {limits.smallest}")
        if not size.fits_in(limits.largest):
            raise RefusedError(f"{name} cannot grow beyond {limits.largest}")
        if (size.memory - hardware.initial_memory) % limits.memory_step:
            step = format_bytes(limits.memory_step)
            raise RefusedError(f"the memory of {name} changes in steps of {step}")

    def identified(self, provider_id: str | None) -> Self:
        if provider_id not in (None, self.mark.provider_id):
            raise RefusedError(f"{self.mark.name} is {self.mark.provider_id}, not {provider_id}")
        return self

    def reread(self) -> Self:
        return replace(self, domain=Domain.read(self.domain.handle))

    def has_migrated(self) -> bool:
        return tuple(self.domain.handle.state()) == _MIGRATED

    def is_in_transit(self) -> bool:
        """Paused at either end of a migration. The guest may be running at the other."""
        if tuple(self.domain.handle.state()) != _IN_TRANSIT:
            return False
        # libvirt says the same of a paused sleeper that libvirt-guests has saved and restored.
        return not self.mark.asleep or self._has_job()

    def _has_job(self) -> bool:
        # The target of a migration refuses to tell.
        with ignoring(libvirt.VIR_ERR_OPERATION_UNSUPPORTED):
            return bool(self.domain.handle.jobInfo()[0] != libvirt.VIR_DOMAIN_JOB_NONE)
        return True

    def definitions(self) -> int:
        """The flags for a change to every definition that the domain has."""
        handle = self.domain.handle
        return (LIVE if handle.isActive() else 0) | (SAVED if handle.isPersistent() else 0)

    def save(self, mark: Mark) -> Self:
        handle, flags = self.domain.handle, self.definitions()
        xml = render(mark.to_element())
        handle.setMetadata(libvirt.VIR_DOMAIN_METADATA_ELEMENT, xml, PREFIX, NAMESPACE, flags)
        return replace(self, mark=mark)

    def to_machine(self, host: str, boot_id: str = "") -> Machine:
        hardware = Hardware.read(self.domain.xml)
        state, reason = self._state()
        running = state is MachineState.RUNNING and self.domain.active
        return Machine(
            name=self.mark.name,
            provider_id=self.mark.provider_id,
            host=host,
            state=state,
            size=hardware.size,
            record=self.mark.record,
            accepted=hardware.accepted if running else None,
            limits=hardware.limits(self.mark.remove_cpus) if running else None,
            cells=tuple(
                Size(cell.cpus, cell.boot_memory + (cell.taken if running else cell.added))
                for cell in hardware.cells
            ),
            reason=reason,
            boot_id=boot_id,
            addresses=self.mark.addresses,
            why_not_accepted=self._why_not_accepted(hardware) if running else "",
            takes_room=self.domain.takes_room,
        )

    def _why_not_accepted(self, hardware: Hardware) -> str:
        if hardware.balloon:
            untouched = hardware.accepted and hardware.accepted.memory == hardware.boot_memory
            waiting = untouched and hardware.accepted != hardware.size
            return "the guest needs the virtio_balloon driver" if waiting else ""
        if any(cell.taken for cell in hardware.cells) or hardware.accepted in (None, hardware.size):
            return ""
        machine_type = attribute(self.domain.xml, "os/type", "machine")
        fix = "set machine.machineType: pc-q35-8.0 or machine.memoryHotplug: dimm, and replace it"
        if self.mark.adopted:
            fix = "upgrade its kernel"
        return (
            "the guest needs the virtio_mem driver, which before Linux 5.16 refuses the machine "
            f"types of QEMU 8.1 and later (this is {machine_type}): for such a guest, {fix}"
        )

    def _state(self) -> tuple[MachineState, str]:
        state, why = self.domain.handle.state()
        if self.mark.phase is Phase.DRAFT and state == libvirt.VIR_DOMAIN_SHUTOFF:
            return MachineState.INCOMPLETE, ""
        if (state, why) == _STARTING_UP:
            return MachineState.STARTING, ""
        if state in _STOPPED:
            return MachineState.STOPPED, _REASONS.get((state, why), _STOPPED[state])
        return MachineState.RUNNING, ""


def all_domains(connection: libvirt.virConnect) -> list[Domain]:
    domains = []
    for handle in connection.listAllDomains():
        with ignoring(libvirt.VIR_ERR_NO_DOMAIN):
            domains.append(Domain.read(handle))
    return domains


def guests(domains: list[Domain], cluster: str) -> list[Guest]:
    return [guest for domain in domains if (guest := Guest.of(domain, cluster))]


def find_guest(connection: libvirt.virConnect, cluster: str, name: str) -> Guest | None:
    with ignoring(libvirt.VIR_ERR_NO_DOMAIN):
        guest = Guest.of(Domain.read(connection.lookupByName(name)), cluster)
        if guest and guest.mark.name == name:
            return guest
    # Somebody may have renamed the domain.
    ours = guests(all_domains(connection), cluster)
    return next((guest for guest in ours if guest.mark.name == name), None)
