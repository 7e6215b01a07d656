"""A host's PCI devices, and which of them a new machine can have.

An IOMMU group goes to one guest as a whole. libvirt counts a stopped domain's devices as free, so
the account is taken from the definitions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self
from xml.etree.ElementTree import Element, fromstring

import libvirt

from cloudprovider.sdk import NoCapacityError
from providers.libvirt.domains import Domain
from providers.libvirt.elements import attribute, element
from providers.libvirt.errors import ignoring
from providers.libvirt.settings.machines import Device

_VFIO = "vfio-pci"
# The kernel opens a group only if no member has another driver than these.
_HARMLESS = (_VFIO, "pci-stub", "pcieport", "")


class Address(NamedTuple):
    domain: int
    bus: int
    slot: int
    function: int

    def __str__(self) -> str:
        return f"{self.domain:04x}:{self.bus:02x}:{self.slot:02x}.{self.function:x}"

    def to_hostdev(self) -> Element:
        """Not managed, so that libvirt never binds or unbinds a driver for it."""
        address = element("address", **{key: hex(n) for key, n in self._asdict().items()})
        return element(
            "hostdev",
            element("driver", name="vfio"),
            element("source", address),
            mode="subsystem",
            type="pci",
            managed="no",
        )


@dataclass(frozen=True, slots=True)
class Function:
    address: Address
    model: str
    driver: str
    group: str
    """Empty without an IOMMU."""

    @classmethod
    def read(cls, device: Element) -> Self:
        pci = device.findall("capability[@type='pci']")[0]
        ids = (int(attribute(pci, part, "id") or "0", 16) for part in ("vendor", "product"))
        return cls(
            address=Address(*(int(pci.findtext(part) or 0) for part in Address._fields)),
            model=":".join(f"{number:04x}" for number in ids),
            driver=device.findtext("driver/name", ""),
            group=attribute(pci, "iommuGroup", "number"),
        )


def functions(connection: libvirt.virConnect) -> list[Function]:
    found = []
    for device in connection.listAllDevices(libvirt.VIR_CONNECT_LIST_NODE_DEVICES_CAP_PCI_DEV):
        with ignoring(libvirt.VIR_ERR_NO_NODE_DEVICE):
            found.append(Function.read(fromstring(device.XMLDesc())))
    return sorted(found, key=lambda function: function.address)


def obstacle(function: Function, present: Sequence[Function]) -> str | None:
    """What the host's owner has to do before any guest can have it."""
    if not function.group:
        return "turn on the IOMMU, in the firmware and with intel_iommu=on"
    if function.driver != _VFIO:
        return f"bind it with `driverctl set-override {function.address} {_VFIO}`"
    for other in present:
        if other.group == function.group and other.driver not in _HARMLESS:
            return f"bind {other.address} to {_VFIO} too: it shares IOMMU group {function.group}"
    return None


def choose(
    wanted: Sequence[Device], present: Sequence[Function], domains: Sequence[Domain]
) -> tuple[Address, ...]:
    claimed = {address for domain in domains for address in _claims(domain)}
    taken = {function.group for function in present if function.address in claimed}
    chosen: list[Function] = []
    for device in wanted:
        usable = [f for f in present if f.model == device.pci and not obstacle(f, present)]
        free = [function for function in usable if function.group not in taken]
        if len(free) < device.count:
            raise NoCapacityError(
                f"needs {device.count} of PCI device {device.pci}: "
                f"{len(free)} free, of {len(usable)} bound to {_VFIO}"
            )
        # Group by group, and first those that it has anyway, such as for a GPU's sound.
        own = {function.group for function in chosen}
        chosen += sorted(free, key=lambda f: (f.group not in own, int(f.group)))[: device.count]
    return tuple(function.address for function in chosen)


def _claims(domain: Domain) -> Iterator[Address]:
    for xml in (domain.xml, domain.saved_xml):
        for kind in ("hostdev[@type='pci']", "interface[@type='hostdev']"):
            for address in xml.iterfind(f"devices/{kind}/source/address"):
                yield Address(*(int(address.get(part, "0"), 16) for part in Address._fields))
