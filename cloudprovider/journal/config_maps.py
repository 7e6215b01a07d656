"""The journal's documents as ConfigMaps, each signed by the provider that wrote it."""

import base64
import gzip
import re
import secrets
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from cloudprovider.journal.stores import HEAD, JournalError
from cloudprovider.kube import Api, KubeError

_CLUSTER_LABEL = "hotnode/journal"
_WRITER_ANNOTATION = "hotnode/writer"
# Small documents stay readable with kubectl. A ConfigMap holds 1 MiB.
_PLAIN_LIMIT = 64 * 1024


def _refuse() -> NoReturn:
    raise JournalError("a provider that started later has taken over the journal")


class ConfigMapStore:
    def __init__(
        self, api: Api, cluster: str, on_takeover: Callable[[], NoReturn] = _refuse
    ) -> None:
        self._api, self._cluster, self._on_takeover = api, cluster, on_takeover
        self._path = f"/api/v1/namespaces/{api.namespace}/configmaps"
        self._prefix = f"hotnode-{cluster}-journal-"
        self._versions: dict[str, str] = {}
        self._writer = ""
        """Sorts after that of every earlier provider. Empty until the journal has been read."""

    def __str__(self) -> str:
        return f"ConfigMaps {self._api.namespace}/{self._prefix}*"

    def has_head(self) -> bool:
        return self._api.get(f"{self._path}/{self._prefix}{HEAD}") is not None

    def read_all(self) -> dict[str, bytes]:
        found = list(self._api.items(self._path, labelSelector=f"{_CLUSTER_LABEL}={self._cluster}"))
        latest = max(map(_writer_of, found), default="")
        self._writer = self._writer or _after(latest)
        self._give_way_to(latest)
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
            self._give_way_to(_writer_of(stored))
            version = stored["metadata"]["resourceVersion"]
        metadata = {
            "name": name,
            "labels": {_CLUSTER_LABEL: self._cluster},
            "annotations": {_WRITER_ANNOTATION: self._writer},
            "resourceVersion": version,
        }
        written = (self._api.replace if version else self._api.create)(
            self._path, {"metadata": metadata} | _pack(document)
        )
        self._versions[name] = written["metadata"]["resourceVersion"]

    def _give_way_to(self, writer: str) -> None:
        if self._writer and writer > self._writer:
            self._on_takeover()


def _writer_of(config_map: dict[str, Any]) -> str:
    writer = config_map["metadata"].get("annotations", {}).get(_WRITER_ANNOTATION, "")
    return writer if re.fullmatch(r"[0-9]{10}-\w+", writer) else ""


def _after(writer: str) -> str:
    """A count of starts, and a random part that settles a tie."""
    return f"{int(writer[:10] or 0) + 1:010}-{secrets.token_hex(4)}"


def _pack(document: bytes) -> dict[str, Any]:
    if len(document) <= _PLAIN_LIMIT:
        return {"data": {"journal.json": document.decode()}}
    packed = gzip.compress(document, compresslevel=1)
    return {"binaryData": {"journal.json.gz": base64.b64encode(packed).decode()}}


def _unpack(config_map: dict[str, Any]) -> bytes:
    if packed := config_map.get("binaryData", {}).get("journal.json.gz"):
        # One that is cut short comes out empty, and is reported like any other damage.
        with suppress(EOFError, gzip.BadGzipFile, zlib.error):
            return gzip.decompress(base64.b64decode(packed))
    return str(config_map.get("data", {}).get("journal.json", "")).encode()
