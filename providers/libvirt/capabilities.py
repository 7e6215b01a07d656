"""What a host says of itself."""

import math
import re
import time
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import Element, fromstring

import libvirt

from cloudprovider.sdk import KiB
from providers.libvirt.elements import attribute

_SMALL_PAGE = 4 * KiB
_KEEP_FOR = 60
_PLAIN_UEFI = re.compile(r".*/OVMF_CODE(_4M)?\.(fd|qcow2)")


class User(NamedTuple):
    uid: int
    gid: int


@dataclass(frozen=True, slots=True)
class Capabilities:
    xml: Element

    @property
    def huge_pages(self) -> int:
        """The bytes that are set aside as huge pages, used or not."""
        pools = self.xml.iterfind("host/topology/cells/cell/pages")
        counts = ((int(pool.attrib["size"]) * KiB, int(pool.text or 0)) for pool in pools)
        return sum(size * count for size, count in counts if size > _SMALL_PAGE)

    @property
    def has_selinux(self) -> bool:
        return self.xml.find("host/secmodel[model='selinux']") is not None

    @property
    def address_bits(self) -> int | None:
        bits = attribute(self.xml, "host/cpu/maxphysaddr", "bits")
        return int(bits) if bits else None

    def qemu_user(self, domain_type: str) -> User | None:
        label = self.xml.findtext(f"host/secmodel[model='dac']/baselabel[@type='{domain_type}']")
        return User(*map(int, label.split(":"))) if label else None


class CapabilitiesCache:
    """libvirtd probes the host anew for each request, which is too much for every listing."""

    def __init__(self) -> None:
        self._kept = (-math.inf, Capabilities(Element("capabilities")))

    def get(self, connection: libvirt.virConnect) -> Capabilities:
        if time.monotonic() > self._kept[0] + _KEEP_FOR:
            self._kept = time.monotonic(), Capabilities(fromstring(connection.getCapabilities()))
        return self._kept[1]


def offered(connection: libvirt.virConnect, machine_type: str, domain_type: str) -> Element:
    """What such a domain can have there."""
    return fromstring(connection.getDomainCapabilities(None, "x86_64", machine_type, domain_type))


def has_plain_uefi(offers: Element) -> bool:
    """Going by its usual names, since libvirt lists the builds without their features."""
    return any(_PLAIN_UEFI.fullmatch(v.text or "") for v in offers.iterfind("os/loader/value"))
