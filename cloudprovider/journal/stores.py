"""Places to keep the journal's documents. A write replaces one document, whole or not at all."""

import fcntl
import os
from pathlib import Path
from typing import Protocol

HEAD = "head"


class JournalError(Exception):
    """The journal cannot be read, or a write may not have happened."""


class Store(Protocol):
    def read_all(self) -> dict[str, bytes]: ...

    def write(self, name: str, document: bytes) -> None: ...


class MemoryStore:
    def __init__(self) -> None:
        self.documents: dict[str, bytes] = {}

    def __str__(self) -> str:
        return "memory"

    def read_all(self) -> dict[str, bytes]:
        return dict(self.documents)

    def write(self, name: str, document: bytes) -> None:
        self.documents[name] = document


class DirectoryStore:
    def __init__(self, directory: Path, *, lock: bool = True) -> None:
        self._directory = directory
        try:
            directory.mkdir(parents=True, exist_ok=True)
            self._handle = os.open(directory, os.O_RDONLY)
            if lock:
                fcntl.flock(self._handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except FileExistsError as error:
            raise JournalError(f"stateDir {directory} is not a directory") from error
        except BlockingIOError as error:
            raise JournalError(f"another hotnode is using {directory}") from error
        except OSError as error:
            raise JournalError(f"cannot use stateDir {directory}: {error.strerror}") from error

    def __str__(self) -> str:
        return str(self._directory)

    def read_all(self) -> dict[str, bytes]:
        try:
            files = self._directory.glob("journal-*.json")
            return {file.stem.removeprefix("journal-"): file.read_bytes() for file in files}
        except OSError as error:
            raise JournalError(f"cannot read {error.filename}: {error.strerror}") from error

    def write(self, name: str, document: bytes) -> None:
        file = self._directory / f"journal-{name}.json"
        draft = file.with_suffix(".draft")
        try:
            with draft.open("wb") as stream:
                stream.write(document)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(file)
            os.fsync(self._handle)
        except OSError as error:
            raise JournalError(f"cannot write {file}: {error.strerror}") from error

    def move_to(self, other: Store) -> None:
        """The head sorts after the shards, so a move that was cut short has none, and is redone."""
        documents = sorted(self.read_all().items())
        for name, document in documents:
            other.write(name, document)
        for name, _ in documents:
            file = self._directory / f"journal-{name}.json"
            file.replace(file.with_suffix(".moved"))
