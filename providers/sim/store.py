"""Where simulated machines live: in memory, or one JSON file each under `stateDir/machines`."""

import os
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from cloudprovider.sdk import MachineState, MisconfiguredError, Size


class Stored(BaseModel):
    """The stored format. Edit or remove a file to change a machine behind the provider's back."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    cluster: str
    group: str
    name: str
    provider_id: str
    host: str
    state: MachineState
    size: Size
    boot_size: Size
    ceiling: Size | None
    disk: int
    record: dict[str, str]
    user_data: str
    ballooned: bool = False
    cells: int = 1
    used_memory: int = 0

    @property
    def guest_size(self) -> Size:
        """What its kernel would count, which a balloon does not lower."""
        return self.ceiling if self.ballooned and self.ceiling else self.size


class MemoryStore:
    def __init__(self) -> None:
        self._machines: dict[str, Stored] = {}

    def all(self) -> list[Stored]:
        return list(self._machines.values())

    def get(self, name: str) -> Stored | None:
        return self._machines.get(name)

    def put(self, machine: Stored) -> None:
        self._machines[machine.name] = machine

    def remove(self, name: str) -> None:
        self._machines.pop(name, None)


class DiskStore:
    def __init__(self, state_dir: Path) -> None:
        self._directory = state_dir / "machines"
        self._parsed: dict[str, tuple[tuple[int, int, int], Stored]] = {}

    def all(self) -> list[Stored]:
        files = os.listdir(self._directory) if self._directory.exists() else []  # noqa: PTH208
        names = (file.removesuffix(".json") for file in files if file.endswith(".json"))
        return [machine for name in names if (machine := self.get(name))]

    def get(self, name: str) -> Stored | None:
        # Plain strings, because pathlib would dominate the listing of a large fleet.
        file = f"{self._directory}/{name}.json"
        try:
            status = os.stat(file)  # noqa: PTH116
            version = (status.st_ino, status.st_mtime_ns, status.st_size)
            known = self._parsed.get(name)
            if known is None or known[0] != version:
                known = version, Stored.model_validate_json(Path(file).read_bytes())
                self._parsed[name] = known
        except FileNotFoundError:
            return None
        except ValidationError as error:
            raise MisconfiguredError(f"{file} is not a sim machine of format 1") from error
        return known[1]

    def put(self, machine: Stored) -> None:
        self._directory.mkdir(parents=True, exist_ok=True, mode=0o700)
        draft = self._directory / f"{machine.name}.draft"
        draft.write_text(machine.model_dump_json(indent=2))
        draft.replace(self._directory / f"{machine.name}.json")
        self._parsed.pop(machine.name, None)

    def remove(self, name: str) -> None:
        (self._directory / f"{name}.json").unlink(missing_ok=True)
        self._parsed.pop(name, None)
