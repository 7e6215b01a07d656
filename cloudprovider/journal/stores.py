"""Places to keep the journal's documents. A write replaces one document, whole or not at all."""

import base64
import fcntl
import gzip
import os
from pathlib import Path
from typing import Any, Protocol

from cloudprovider.kube import Api, KubeError

HEAD = "head"
_CLUSTER_LABEL = "hotnode/journal"
# Small documents stay readable with kubectl. A ConfigMap holds 1 MiB.
_PLAIN_LIMIT = 64 * 1024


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


class ConfigMapStore:
    def __init__(self, api: Api, cluster: str) -> None:
        self._api, self._cluster = api, cluster
        self._path = f"/api/v1/namespaces/{api.namespace}/configmaps"
        self._prefix = f"hotnode-{cluster}-journal-"
        self._versions: dict[str, str] = {}

    def __str__(self) -> str:
        return f"ConfigMaps {self._api.namespace}/{self._prefix}*"

    def has_head(self) -> bool:
        return self._api.get(f"{self._path}/{self._prefix}{HEAD}") is not None

    def read_all(self) -> dict[str, bytes]:
        found = self._api.items(self._path, labelSelector=f"{_CLUSTER_LABEL}={self._cluster}")
        return {
            item["metadata"]["name"].removeprefix(self._prefix): _unpack(item) for item in found
        }

    def write(self, name: str, document: bytes) -> None:
        try:
            try:
                self._write(self._prefix + name, document)
            except KubeError as error:
                if error.status not in (404, 409):
                    raise
                self._write(self._prefix + name, document)
        except KubeError as error:
            raise JournalError(f"cannot write the journal: {error}") from error

    def _write(self, name: str, document: bytes) -> None:
        """Names the version that it replaces, so that a write that timed out cannot land later."""
        version = self._versions.pop(name, None)
        if version is None and (stored := self._api.get(f"{self._path}/{name}")):
            version = stored["metadata"]["resourceVersion"]
        labels = {_CLUSTER_LABEL: self._cluster}
        body = {"metadata": {"name": name, "labels": labels, "resourceVersion": version}}
        written = (self._api.replace if version else self._api.create)(
            self._path, body | _pack(document)
        )
        self._versions[name] = written["metadata"]["resourceVersion"]


def _pack(document: bytes) -> dict[str, Any]:
    if len(document) <= _PLAIN_LIMIT:
        return {"data": {"journal.json": document.decode()}}
    packed = gzip.compress(document, compresslevel=1)
    return {"binaryData": {"journal.json.gz": base64.b64encode(packed).decode()}}


def _unpack(config_map: dict[str, Any]) -> bytes:
    if packed := config_map.get("binaryData", {}).get("journal.json.gz"):
        return gzip.decompress(base64.b64decode(packed))
    return str(config_map.get("data", {}).get("journal.json", "")).encode()
