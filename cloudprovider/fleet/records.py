"""The record that each machine carries, and its stored form.

The fields of these classes are stored under their own names. Add one only with a default; any
other change needs a new format and a migration in `decode`. The SDK promises backends 16 entries,
and the last is `extras`, which holds the record's fields from `adopted` on, and its huge pages.
"""

import json
import zlib
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from cloudprovider.fleet.k8s.resources import NodeResources, huge_pages_in
from cloudprovider.sdk import Record, Size, SleepMode

FORMAT = 1
ADOPTED_FORMAT = 2
"""Release 0.1.0 would delete such a machine like any other, but leaves this format alone."""


class Step(StrEnum):
    """Each mode has its own order of them. A live resize that takes no room away begins at plug."""

    GUARD = "guard"
    INFLATE = "inflate"
    PLUG = "plug"
    DRAIN = "drain"
    STOP = "stop"
    RETYPE = "retype"
    START = "start"
    CONFIRM = "confirm"
    RELEASE = "release"
    """Waits for our taint or cordon to leave the Node."""


class BalloonKind(StrEnum):
    POD = "pod"
    """Only schedulable room changes. The machine stays at its ceiling."""
    BACKED = "backed"
    """The host also takes back what the pod hides."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Resize:
    """A resize in progress, from `previous` to the record's wanted size."""

    id: int
    step: Step
    deadline: int
    previous: Size
    shown: tuple[int, int] = (0, 0)
    """The Node's CPU and memory capacity beforehand."""
    boots: tuple[str, str] | None = None
    """For a live resize, digests of the boot IDs that the Node and the backend gave beforehand."""
    types: tuple[str, str] | None = None
    """For a resize by restart, the old and the new machine type."""
    by_hand: bool = False
    failed: bool = False
    """It has failed, and the remaining steps undo it."""
    headroom: bool = False
    """It is the restart that gives an adopted machine room to grow."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Adopted:
    """How to find its Node, whose provider ID is not ours to set."""

    node: str = ""
    system_uuid: str = ""


class Digests(NamedTuple):
    """Those of the group when the machine was made."""

    hardware: str
    launch: str


@dataclass(frozen=True, slots=True, kw_only=True)
class MachineRecord:
    cluster: str
    group: str
    revision: int = 1
    """Rises with each change, which settles whether the journal or the machine is ahead."""
    created: int
    digests: Digests
    initial: Size
    ceiling: Size
    wanted: Size
    floor: Size
    """The size last set by hand. Automatic shrinking stops here."""
    balloon: BalloonKind | None = None
    resized: bool = False
    """Whether the autoscaler sees it in the sibling group."""
    resize: Resize | None = None
    joined: bool = False
    initial_resources: NodeResources | None = None
    adopted: Adopted | None = None
    standby: SleepMode | None = None
    """Until it is asked for, it is no part of its group."""

    def revised(self, **changes: Any) -> "MachineRecord":
        return replace(self, revision=self.revision + 1, **changes)


_ADAPTER = TypeAdapter(MachineRecord)
_EXTRAS = "adopted", "standby"


def encode(record: MachineRecord) -> Record:
    """One entry for each field, so that none outgrows an EC2 tag."""
    fields = {"format": FORMAT, **_ADAPTER.dump_python(record, mode="json")}
    # Even when empty, because a later record must have every key of an earlier one.
    fields["extras"] = {name: value for name in _EXTRAS if (value := fields.pop(name))}
    if record.initial_resources and (pages := huge_pages_in(record.initial_resources.capacity)):
        fields["extras"]["huge_pages"] = pages
        for amounts in fields["initial_resources"].values():
            for name in pages:
                amounts.pop(name, None)
    if record.adopted:
        fields["format"] = ADOPTED_FORMAT
    if record.resize and not record.resize.headroom:
        del fields["resize"]["headroom"]
    return {
        name.replace("_", "-"): json.dumps(value, separators=(",", ":"))
        for name, value in fields.items()
    }


def decode(stored: Record) -> MachineRecord | None:
    """Return None for a record that is damaged, or that a later release wrote."""
    if stored.get("format") not in (str(FORMAT), str(ADOPTED_FORMAT)):
        return None
    try:
        fields = {key.replace("-", "_"): json.loads(text) for key, text in stored.items()}
        if pages := dict(fields.get("extras", {})).get("huge_pages"):
            amounts = dict(fields["initial_resources"])
            fields["initial_resources"] = {key: each | pages for key, each in amounts.items()}
        record = _ADAPTER.validate_python(fields | fields.get("extras", {}))
    except (ValueError, TypeError, KeyError):
        return None
    return record if bool(record.adopted) == (fields["format"] == ADOPTED_FORMAT) else None


def boot_digest(boot_id: str) -> str:
    return f"{zlib.crc32(boot_id.encode()):x}" if boot_id else ""
