"""What a domain carries in its metadata: whose it is, what was made for it, and its record."""

import re
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Self
from xml.etree.ElementTree import Element

from cloudprovider.sdk import MisconfiguredError, Record, Size, SleepMode
from providers.libvirt.elements import element

NAMESPACE = "urn:hotnode:machine"
PREFIX = "hotnode"
FORMAT = "1"

_VOLUME = re.compile(
    r"(.+\.hotnode-[0-9a-f]{8})\.(?:(?:disk[0-9]+\.)?qcow2|seed|console(?:\.[0-9]+)?)"
)


def volume_stem(volume: str) -> str | None:
    """Return the `Mark.stem` of the machine that a volume was made for, if it was for one."""
    match = _VOLUME.fullmatch(volume)
    return match[1] if match else None


class Phase(StrEnum):
    """Each is written before the work that it names."""

    DRAFT = "draft"
    """Its volumes are being made. The domain is defined so that it cannot start."""
    STARTING = "starting"
    """Whole, and may have run."""
    MADE = "made"


@dataclass(frozen=True, slots=True, kw_only=True)
class Balloon:
    """What a machine that booted with its ceiling may use. libvirt has no place for all of it."""

    size: Size
    initial: Size

    def to_element(self) -> Element:
        return element(
            "balloon",
            cpu=self.size.cpu,
            memory=self.size.memory,
            initialCpu=self.initial.cpu,
            initialMemory=self.initial.memory,
        )

    @classmethod
    def read(cls, mark: Element) -> Self | None:
        found = mark.find(f"{{{NAMESPACE}}}balloon")
        if found is None:
            return None
        return cls(
            size=Size(int(found.attrib["cpu"]), int(found.attrib["memory"])),
            initial=Size(int(found.attrib["initialCpu"]), int(found.attrib["initialMemory"])),
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Move:
    """A migration that has begun, and whose outcome nobody has acted on yet."""

    target: str
    autostart: bool
    """It is off meanwhile, so that no host starts a stale copy. This is what it was."""

    def to_element(self) -> Element:
        return element("move", target=self.target, autostart="yes" if self.autostart else "no")

    @classmethod
    def read(cls, mark: Element) -> Self | None:
        found = mark.find(f"{{{NAMESPACE}}}move")
        if found is None:
            return None
        return cls(target=found.attrib["target"], autostart=found.get("autostart") == "yes")


@dataclass(frozen=True, slots=True)
class Trace:
    """Another host, on which a migration may have left copies of the machine's files."""

    host: str
    pools: tuple[str, ...]
    """Those with copies of its volumes. There are none on shared storage."""

    def to_element(self) -> Element:
        return element("trace", *(element("pool", name) for name in self.pools), host=self.host)

    @classmethod
    def read(cls, trace: Element) -> Self:
        return cls(trace.attrib["host"], tuple(pool.text or "" for pool in trace))


@dataclass(frozen=True, slots=True, kw_only=True)
class Mark:
    cluster: str
    name: str
    uuid: str
    provider_id: str
    pool: str
    phase: Phase
    remove_cpus: bool
    record: Record
    balloon: Balloon | None = None
    addresses: tuple[str, ...] = ()
    """The static ones."""
    disk_pools: tuple[str, ...] = ()
    """For each extra disk, its pool."""
    adopted: bool = False
    """Somebody else made it. It has no pool, and no volume is ours."""
    undo: str = ""
    """Parts of its definition as they were, until it has started with its headroom."""
    move: Move | None = None
    traces: tuple[Trace, ...] = ()
    asleep: SleepMode | None = None
    """From before it is put to sleep until it has been woken."""

    @property
    def stem(self) -> str:
        return _stem(self.name, self.uuid)

    @property
    def disk(self) -> str:
        return f"{self.stem}.qcow2"

    def extra_disk(self, index: int) -> str:
        return f"{self.stem}.disk{index + 1}.qcow2"

    @property
    def seed(self) -> str:
        return f"{self.stem}.seed"

    @property
    def console(self) -> str:
        return f"{self.stem}.console"

    def to_element(self) -> Element:
        """Without its namespace, as `setMetadata` wants it."""
        machine = element(
            "machine",
            *(element("record", key=key, value=value) for key, value in self.record.items()),
            self.balloon.to_element() if self.balloon else None,
            *(element("address", address) for address in self.addresses),
            *(element("disk", pool=pool) for pool in self.disk_pools),
            element("undo", self.undo) if self.undo else None,
            self.move.to_element() if self.move else None,
            *(trace.to_element() for trace in self.traces),
            format=FORMAT,
            cluster=self.cluster,
            name=self.name,
            uuid=self.uuid,
            providerID=self.provider_id,
            pool=self.pool,
            phase=self.phase,
            removeCpus="yes" if self.remove_cpus else "no",
        )
        if self.adopted:
            machine.set("adopted", "yes")
        if self.asleep:
            machine.set("asleep", self.asleep)
        return machine

    def to_metadata(self) -> Element:
        machine = self.to_element()
        for part in machine.iter():
            part.tag = f"{PREFIX}:{part.tag}"
        machine.set(f"xmlns:{PREFIX}", NAMESPACE)
        return element("metadata", machine)

    def replace_in(self, domain: Element) -> None:
        """Put it in place of the mark in a definition from `parse_verbatim`."""
        for metadata in domain.iterfind("metadata"):
            for number, entry in enumerate(metadata):
                prefix = str(entry.tag).rpartition(":")[0]
                if entry.get(f"xmlns:{prefix}" if prefix else "xmlns") == NAMESPACE:
                    metadata[number] = self.to_metadata()[0]

    @classmethod
    def read(cls, domain: Element, cluster: str) -> Self | None:
        """Return the domain's mark if it is this cluster's."""
        found = _find(domain)
        if found is None or found.get("cluster") != cluster:
            return None
        # To leave out a machine that we cannot read would be to report it gone.
        subject = f"the hotnode metadata of domain {domain.findtext('name')}"
        if found.get("format") != FORMAT:
            raise MisconfiguredError(f"{subject} has format {found.get('format')}: upgrade hotnode")
        entries = found.findall(f"{{{NAMESPACE}}}record")
        try:
            return cls(
                cluster=cluster,
                name=found.attrib["name"],
                uuid=found.attrib["uuid"],
                provider_id=found.attrib["providerID"],
                pool=found.attrib["pool"],
                phase=Phase(found.attrib["phase"]),
                remove_cpus=found.get("removeCpus") == "yes",
                record={entry.attrib["key"]: entry.attrib["value"] for entry in entries},
                balloon=Balloon.read(found),
                addresses=_addresses(found),
                disk_pools=tuple(d.attrib["pool"] for d in found.iterfind(f"{{{NAMESPACE}}}disk")),
                adopted=found.get("adopted") == "yes",
                undo=found.findtext(f"{{{NAMESPACE}}}undo", ""),
                move=Move.read(found),
                traces=tuple(map(Trace.read, found.iterfind(f"{{{NAMESPACE}}}trace"))),
                asleep=SleepMode(found.attrib["asleep"]) if "asleep" in found.attrib else None,
            )
        except (KeyError, ValueError) as error:
            raise MisconfiguredError(f"{subject} is damaged ({error}): use virsh edit") from error


def cluster_of(domain: Element) -> str | None:
    found = _find(domain)
    return None if found is None else found.get("cluster", "")


def stem_of(domain: Element) -> str | None:
    """Return the `Mark.stem` of a domain that is a machine of any cluster."""
    found = _find(domain)
    return None if found is None else _stem(found.get("name", ""), found.get("uuid", ""))


def is_marked_saved(domain: Element) -> bool:
    """For a machine of any cluster."""
    found = _find(domain)
    return found is not None and found.get("asleep") == SleepMode.SAVED


def balloon_of(domain: Element) -> Balloon | None:
    """For a machine of any cluster. One that cannot be read counts at its ceiling."""
    found = _find(domain)
    with suppress(KeyError, ValueError):
        return None if found is None else Balloon.read(found)
    return None


def foreign_addresses(domain: Element, cluster: str) -> tuple[str, ...]:
    """The static addresses of another cluster's machine, or of a clone, which has them too."""
    found = domain.find(f"metadata/{{{NAMESPACE}}}machine")
    return () if found is None or cluster_of(domain) == cluster else _addresses(found)


def _addresses(mark: Element) -> tuple[str, ...]:
    return tuple(each.text for each in mark.iterfind(f"{{{NAMESPACE}}}address") if each.text)


def _stem(name: str, uuid: str) -> str:
    """Volumes cannot carry a mark, so their names have a part that nobody else would pick."""
    return f"{name}.hotnode-{uuid[:8]}"


def _find(domain: Element) -> Element | None:
    found = domain.find(f"metadata/{{{NAMESPACE}}}machine")
    # A clone inherits the metadata, but it is somebody else's machine.
    if found is None or found.get("uuid") not in (None, domain.findtext("uuid")):
        return None
    return found
