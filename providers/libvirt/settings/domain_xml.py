"""The file of `machine.domainXml`, and what it may not set."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
from xml.etree.ElementTree import Element, ParseError, canonicalize, fromstring

from pydantic import PlainSerializer, PlainValidator, TypeAdapter, ValidationInfo

from cloudprovider.sdk import ConfigPath, MiB
from providers.libvirt.mark import NAMESPACE

_SIZES = "set the group's cpu, memory and resize"
_BOOT = "set machine.firmware, kernel, initrd or cmdline"
_OWNED = {
    "name": "hotnode names each machine",
    "uuid": "each machine gets its own",
    f"metadata/{{{NAMESPACE}}}*": "remove it",
    ".[@type]": "set the backend's virtualization",
    **dict.fromkeys(("memory", "currentMemory", "maxMemory", "devices/memory"), _SIZES),
    **dict.fromkeys(("vcpu[@current]", "vcpus", "devices/memballoon"), _SIZES),
    "cpu/numa": "set the group's numa.cells",
    **dict.fromkeys(("cpu[@mode='host-model']", "cpu[@mode='host-passthrough']"), "set cpuMode"),
    "os/type": "set machine.machineType",
    **dict.fromkeys(("os[@firmware]", "os/firmware", "os/loader", "os/nvram"), _BOOT),
    **dict.fromkeys(("os/kernel", "os/initrd", "os/cmdline"), _BOOT),
    "memoryBacking/hugepages": "hotnode counts only ordinary memory as room, so remove it",
    "devices/hostdev": "every machine would claim that one device, so set machine.devices",
    "devices/interface[@type]": "set machine.interfaces",
    "devices/interface/source": "set machine.interfaces",
    "devices/interface/mac": "each machine gets its own",
    "devices/interface/target": "each machine gets its own",
}
_PATH: TypeAdapter[Path] = TypeAdapter(ConfigPath)


@dataclass(frozen=True, slots=True)
class Fragment:
    path: Path
    text: str

    @property
    def root(self) -> Element:
        return fromstring(self.text)

    def canonical(self) -> str:
        """What the group's digest counts: neither the path, nor comments and layout."""
        return canonicalize(self.text, strip_text=True)


def _read(value: object, info: ValidationInfo) -> Fragment:
    if not isinstance(value, str | Path) or "<" in str(value):
        raise ValueError("give the path of an XML file")
    path = _PATH.validate_python(value, context=info.context)
    try:
        if path.stat().st_size > MiB or not path.is_file():
            raise ValueError(f"{path} is not a file of at most 1Mi")
        fragment = Fragment(path, path.read_text("utf-8-sig"))
        if "<!DOCTYPE" in fragment.text:
            raise ValueError(f"{path} has a DOCTYPE: remove it")
        root = fragment.root
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text") from error
    except ParseError as error:
        raise ValueError(f"{path} is not XML: {error}") from error
    if root.tag != "domain":
        raise ValueError(f"{path} starts with <{root.tag}>: put it inside <domain>")
    if mistake := _owned_part(root) or _mistake_in_disks(root):
        raise ValueError(f"{path} {mistake}")
    return fragment


def _owned_part(root: Element) -> str | None:
    for path, fix in _OWNED.items():
        if root.find(path) is not None:
            return f"sets {path.replace('.[', 'domain[')}, which hotnode owns: {fix}"
    if root.findtext("vcpu", "").strip():
        return f"sets the number of vCPUs, which hotnode owns: {_SIZES}"
    return None


def _mistake_in_disks(root: Element) -> str | None:
    for disk in root.iterfind("devices/disk"):
        if disk.find("target[@dev]") is None:
            return "has a disk with no target: add <target dev='vda'/>, or another name"
        if adjusts(disk):
            if disk.find("driver[@type]") is not None or disk.find("readonly") is not None:
                return "changes the format of a disk of hotnode's, or makes it read-only: remove it"
        elif not (
            disk.get("device") == "cdrom" or {"readonly", "shareable"} & {p.tag for p in disk}
        ):
            return "has a disk that every machine would write to: set machine.disks"
    return None


def adjusts(disk: Element) -> bool:
    """Whether it only changes the details of a disk of ours."""
    return disk.find("source") is None and disk.get("device", "disk") == "disk"


DomainXml = Annotated[
    Fragment,
    PlainValidator(_read, json_schema_input_type=str),
    PlainSerializer(Fragment.canonical, return_type=str),
]
