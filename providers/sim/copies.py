"""The copies of disks that migrations leave on hosts that their machines are not on."""

from pathlib import Path


class Copies:
    """In memory, or one empty file `stateDir/copies/NAME@HOST` each."""

    def __init__(self, state_dir: Path | None) -> None:
        self._directory = state_dir and state_dir / "copies"
        self._in_memory: set[str] = set()

    def all(self) -> list[str]:
        """Each as `NAME@HOST`."""
        if self._directory:
            return sorted(file.name for file in self._directory.glob("*"))
        return sorted(self._in_memory)

    def add(self, host: str, name: str) -> None:
        if self._directory:
            self._directory.mkdir(exist_ok=True)
            (self._directory / f"{name}@{host}").touch()
        else:
            self._in_memory.add(f"{name}@{host}")

    def remove(self, host: str, name: str) -> None:
        if self._directory:
            (self._directory / f"{name}@{host}").unlink(missing_ok=True)
        else:
            self._in_memory.discard(f"{name}@{host}")
