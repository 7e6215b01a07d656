"""Plain JSON calls to the API server."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import httpx2 as httpx

from cloudprovider.kube import connection

Json = dict[str, Any]

_TIMEOUT = 4
_LIST_TIMEOUT = 60
_PAGE = 500
_SHORTEST_PAUSE = 0.2
_CORRECT_IT = "correct kubernetes.kubeconfig"
_RENEW = "renew the credentials of the kubeconfig's user, or make its exec command work by hand"
_WITHOUT_TLS = "the Kubernetes API was called without TLS, which it seems to need"
_USE_TLS = "start the kubeconfig's server with https://"


class KubeError(Exception):
    def __init__(
        self, message: str, status: int = 0, retry_after: float = 0, *, fix: str = ""
    ) -> None:
        super().__init__(message)
        self.fix = fix
        """What to do about it, where the cause is known."""
        self.status = status
        """The HTTP status, or 0 where there was no answer that can be believed."""
        self.retry_after = retry_after
        """The seconds that the server asked us to wait, if it did."""


class Api:
    def __init__(self, kubeconfig: Path | None, namespace: str | None = None) -> None:
        """Without a kubeconfig, use the pod's service account and namespace."""
        source = f"kubeconfig {kubeconfig}" if kubeconfig else "the in-cluster credentials"
        try:
            access = connection.read(kubeconfig) if kubeconfig else connection.in_cluster()
            self._http = connection.Session(access, _TIMEOUT)
        except connection.CredentialsError as error:
            raise KubeError(f"cannot use {source}: {error}", fix=_CORRECT_IT) from error
        self._has_tls = access.server.lower().startswith("https:")
        self.warnings = [f"{source}: {warning}" for warning in access.warnings]
        self.before_writing: Callable[[], None] = lambda: None
        self.namespace = namespace or access.namespace or "kube-system"

    def get(self, path: str) -> Json | None:
        with _tolerating(404):
            return self._call("GET", path)
        return None

    def pages(self, path: str, **query: str) -> Iterator[Json]:
        params = {**query, "limit": str(_PAGE)}
        while True:
            page = self._call("GET", path, params=params, timeout=_LIST_TIMEOUT)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            params["continue"] = token

    def items(self, path: str, **query: str) -> Iterator[Json]:
        for page in self.pages(path, **query):
            yield from page["items"] or ()

    def create(self, path: str, body: Json) -> Json:
        return self._call("POST", path, json=body)

    def replace(self, path: str, body: Json) -> Json:
        return self._call("PUT", f"{path}/{body['metadata']['name']}", json=body)

    def save(self, path: str, body: Json) -> Json:
        """Replace the object, or create it."""
        with _tolerating(404):
            return self.replace(path, body)
        return self.create(path, body)

    def patch(self, path: str, body: Json, kind: str = "merge") -> Json:
        headers = {"Content-Type": f"application/{kind}-patch+json"}
        return self._call("PATCH", path, content=json.dumps(body), headers=headers)

    def delete(self, path: str, uid: str | None = None, version: str | None = None) -> None:
        """Leave the object alone unless it still has the UID and the version that are given."""
        with _tolerating(404, 409):
            self._call(
                "DELETE", path, json={"preconditions": {"uid": uid, "resourceVersion": version}}
            )

    def require_version(self, path: str, version: str) -> None:
        """Fails if etcd has been restored to before it, when a watch would only stay silent."""
        params = {"resourceVersion": version, "resourceVersionMatch": "NotOlderThan"}
        nothing = {"fieldSelector": "metadata.name=", "limit": "1"}
        self._call("GET", path, params=params | nothing, timeout=_LIST_TIMEOUT)

    def watch(self, path: str, version: str, seconds: int, **query: str) -> Iterator[Json]:
        params = {
            **query,
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        timeout = httpx.Timeout(_TIMEOUT, read=seconds + 10)
        with (
            _translating(self._has_tls),
            self._http.stream("GET", path, params=params, timeout=timeout) as reply,
        ):
            _check(reply)
            for line in _lines(reply.iter_bytes()):
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise KubeError(event["object"]["message"], event["object"]["code"])
                yield event

    def _call(self, method: str, path: str, **options: Any) -> Json:
        try:
            return self._send(method, path, **options)
        except KubeError as error:
            if error.status != 403:
                raise
            # A server that has just started forbids everything until it has read the RBAC rules.
            if not self._is_ready():
                raise KubeError(f"the Kubernetes API is not ready, and says: {error}") from error
        return self._send(method, path, **options)

    def _send(self, method: str, path: str, **options: Any) -> Json:
        deadline = time.monotonic() + options.get("timeout", _TIMEOUT)
        with _translating(self._has_tls):
            while True:
                if method != "GET":
                    self.before_writing()
                reply = self._http.request(method, path, **options)
                pause = _retry_after(reply)
                if not pause or time.monotonic() + pause >= deadline:
                    break
                time.sleep(pause)
            _check(reply)
            body: Json = reply.json()
            return body

    def _is_ready(self) -> bool:
        with _translating(self._has_tls):
            ready: bool = self._http.request("GET", "/readyz").is_success
            return ready


def timestamp(seconds: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def _lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """httpx would also split at the Unicode line breaks that a JSON string may hold."""
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines


def _retry_after(reply: httpx.Response) -> float:
    """A server that is shedding load has done nothing, so even a write can be sent again."""
    asked = reply.headers.get("Retry-After", "") if reply.status_code == 429 else ""
    return max(int(asked), _SHORTEST_PAUSE) if asked.isdecimal() else 0


def _check(reply: httpx.Response) -> None:
    if reply.is_success:
        return
    fix = _RENEW if reply.status_code == 401 else ""
    try:
        message = json.loads(reply.read())["message"]
    except (ValueError, KeyError, TypeError):
        message = f"HTTP {reply.status_code}"
        if reply.status_code == 400 and reply.url.scheme == "http":
            message, fix = f"{message}: {_WITHOUT_TLS}", _USE_TLS
    if reply.status_code == 401:
        message = f"the Kubernetes API does not accept our credentials: {message}"
    raise KubeError(message, reply.status_code, _retry_after(reply), fix=fix)


@contextmanager
def _translating(has_tls: bool) -> Iterator[None]:
    try:
        yield
    except connection.CredentialsError as error:
        problem = f"there are no credentials for the Kubernetes API: {error}"
        raise KubeError(problem, fix=_RENEW) from error
    except (httpx.HTTPError, OSError, ValueError) as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            problem = f"the certificate of the Kubernetes API is not the one expected: {error}"
            fix = "correct the kubeconfig's server, tls-server-name or certificate-authority"
            raise KubeError(problem, fix=fix) from error
        # It hangs up on such a request, which may cut off its answer.
        if not has_tls and isinstance(error, httpx.ReadError | httpx.WriteError):
            raise KubeError(f"{error}: {_WITHOUT_TLS}", fix=_USE_TLS) from error
        raise KubeError(f"the Kubernetes API does not answer: {error}") from error


@contextmanager
def _tolerating(*statuses: int) -> Iterator[None]:
    try:
        yield
    except KubeError as error:
        if error.status not in statuses:
            raise
