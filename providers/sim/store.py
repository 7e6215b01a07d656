"""Where simulated machines live: in memory, or one JSON file each under `stateDir/machines`."""

import os
import threading
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from cloudprovider.sdk import Machine, MisconfiguredError, Size
from providers.sim.stored import Stored

__all__ = ["DiskStore", "MemoryStore", "Stored"]

# A directory with no more files than this is looked through at every call.
_FEW_FILES = 50

_Version = tuple[int, int, int] | None


class Resident(NamedTuple):
    cluster: str
    machine: Machine

    @property
    def room(self) -> Size:
        return self.machine.size if self.machine.takes_room else Size(0, 0)


class _Hosts:
    """What is on each host, and how much it takes."""

    def __init__(self) -> None:
        self.residents: dict[str, dict[str, Resident]] = defaultdict(dict)
        self.used: dict[str, Size] = defaultdict(lambda: Size(0, 0))
        self._host_of: dict[str, str] = {}

    def put(self, name: str, stored: Stored) -> None:
        if self._host_of.get(name) != stored.host:
            self.remove(name)
        if before := self.residents[stored.host].get(name):
            self.used[stored.host] -= before.room
        self._host_of[name] = stored.host
        resident = self.residents[stored.host][name] = Resident(stored.cluster, stored.as_machine())
        self.used[stored.host] += resident.room

    def remove(self, name: str) -> None:
        if (host := self._host_of.pop(name, None)) is not None:
            self.used[host] -= self.residents[host].pop(name).room


class MemoryStore:
    def __init__(self) -> None:
        self._machines: dict[str, Stored] = {}
        self._hosts = _Hosts()
        self._lock = threading.Lock()

    def all(self) -> list[Stored]:
        return list(self._machines.values())

    def on(self, host: str) -> tuple[list[Resident], Size]:
        """A host's machines, and their total size."""
        with self._lock:
            return list(self._hosts.residents[host].values()), self._hosts.used[host]

    def used(self, host: str) -> Size:
        with self._lock:
            return self._hosts.used[host]

    def get(self, name: str) -> Stored | None:
        return self._machines.get(name)

    def put(self, machine: Stored) -> None:
        with self._lock:
            self._machines[machine.name] = machine
            self._hosts.put(machine.name, machine)

    def remove(self, name: str) -> None:
        with self._lock:
            self._machines.pop(name, None)
            self._hosts.remove(name)


class DiskStore:
    """Anyone may change the files.

    A listing checks those of its own host. New files are looked for once the calls since the last
    time have covered as many machines as there are, which is after one round of listings.
    """

    # Paths are plain strings, because pathlib would dominate the listing of a large fleet.

    def __init__(self, state_dir: Path) -> None:
        self._directory = state_dir / "machines"
        self._prefix = f"{self._directory}/"
        self._hosts = _Hosts()
        self._versions: dict[str, _Version] = {}
        self._until_sweep = 0
        self._listed: set[str] = set()
        """The hosts that have checked their own files since the last sweep."""
        self._lock = threading.Lock()

    def all(self) -> list[Stored]:
        return [machine for name in self._names() if (machine := self.get(name))]

    def on(self, host: str) -> tuple[list[Resident], Size]:
        """A host's machines, and their total size."""
        with self._lock:
            names = list(self._hosts.residents[host])
            self._listed.add(host)
        self._sweep_if_due(len(names) + 1)
        for name in names:
            self._check(name)
        with self._lock:
            return list(self._hosts.residents[host].values()), self._hosts.used[host]

    def used(self, host: str) -> Size:
        self._sweep_if_due(1)
        with self._lock:
            return self._hosts.used[host]

    def get(self, name: str) -> Stored | None:
        file = self._file(name)
        try:
            with open(file, "rb") as opened:  # noqa: PTH123
                return Stored.model_validate_json(opened.read())
        except FileNotFoundError:
            return None
        except ValidationError as error:
            raise MisconfiguredError(f"{file} is not a sim machine of format 1") from error

    def put(self, machine: Stored) -> None:
        self._directory.mkdir(parents=True, exist_ok=True, mode=0o700)
        draft = self._directory / f"{machine.name}.draft"
        draft.write_text(machine.model_dump_json(indent=2))
        version = _version(str(draft))
        with self._lock:
            draft.replace(self._file(machine.name))
            self._versions[machine.name] = version
            self._hosts.put(machine.name, machine)

    def remove(self, name: str) -> None:
        with self._lock:
            Path(self._file(name)).unlink(missing_ok=True)
            self._forget(name)

    def _file(self, name: str) -> str:
        return f"{self._prefix}{name}.json"

    def _names(self) -> list[str]:
        files = os.listdir(self._directory) if self._directory.exists() else []  # noqa: PTH208
        return [file.removesuffix(".json") for file in files if file.endswith(".json")]

    def _sweep_if_due(self, covered: int) -> None:
        with self._lock:
            self._until_sweep -= covered
            if self._until_sweep > 0:
                return
            known = list(self._versions)
            self._until_sweep = len(known) - _FEW_FILES
            checked = self._listed if len(known) > _FEW_FILES else set()
            others = [each for host, each in self._hosts.residents.items() if host not in checked]
            unchecked, self._listed = {name for each in others for name in each}, set()
        try:
            for name in unchecked | set(known).symmetric_difference(self._names()):
                self._check(name)
        except MisconfiguredError:
            self._until_sweep = 0
            raise

    def _check(self, name: str) -> None:
        """Takes the lock only for a file that has changed, so that hosts do not wait in line."""
        if _version(self._file(name)) == self._versions.get(name):
            return
        with self._lock:
            version, stored = _version(self._file(name)), self.get(name)
            if stored:
                self._versions[name] = version
                self._hosts.put(name, stored)
            else:
                self._forget(name)

    def _forget(self, name: str) -> None:
        self._versions.pop(name, None)
        self._hosts.remove(name)


def _version(file: str) -> _Version:
    try:
        status = os.stat(file)  # noqa: PTH116
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
