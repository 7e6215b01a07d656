"""An HTTP client whose credentials are renewed as they expire, change on disk or are refused."""

import math
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import httpx2 as httpx

from cloudprovider.kube.connection import credentials, exec_plugin, oidc, tls
from cloudprovider.kube.connection.credentials import Credentials
from cloudprovider.kube.connection.kubeconfig import Access, CredentialsError, is_in_network

_READ_FILES_EVERY = 60
# Or a plugin that fails, or whose token is refused, would be run for every call.
_LEAST_BETWEEN_RENEWALS = 1


class _Connection(NamedTuple):
    client: httpx.Client
    authority: bytes
    ours: Credentials


class Session:
    def __init__(self, access: Access, timeout: float) -> None:
        """Reads the files, but runs no plugin and sends nothing."""
        self._access, self._timeout = access, timeout
        self._lock = threading.Lock()
        self._retired: httpx.Client | None = None
        self._failure = ""
        self._renewed_at = -math.inf
        self._connection = self._connect(None, credentials.own(access))

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        with self.stream(method, path, **options) as reply:
            reply.read()
        return reply

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        first = self._current()
        with self._send(first, method, path, options) as reply:
            if reply.status_code != 401 or (second := self._current(first)).ours == first.ours:
                yield reply
                return
        with self._send(second, method, path, options) as reply:
            yield reply

    def _send(self, over: _Connection, method: str, path: str, options: dict[str, Any]) -> Any:
        headers = dict(options.get("headers", {}))
        if over.ours.authorization and self._access.is_private:
            headers["Authorization"] = over.ours.authorization
        options = {**options, "headers": headers}
        return over.client.stream(method, path, **options)

    def _current(self, refused: _Connection | None = None) -> _Connection:
        with self._lock:
            age, present = time.monotonic() - self._renewed_at, self._connection
            is_spent = refused is present or time.time() >= present.ours.expires
            is_due = age > _READ_FILES_EVERY or (is_spent and not self._is_asked_for)
            if is_due or ((is_spent or self._failure) and age > _LEAST_BETWEEN_RENEWALS):
                self._renew(is_spent)
            if self._failure:
                raise CredentialsError(self._failure)
            return self._connection

    @property
    def _is_asked_for(self) -> bool:
        """Whether the credentials come from a plugin or an issuer, as opposed to from files."""
        user = self._access.user
        helper = (user.exec and not user.has_certificate) or (user.auth_provider and not user.exec)
        return bool(helper) and not user.has_own_header

    def _renew(self, is_spent: bool) -> None:
        is_needed = is_spent or bool(self._failure) or self._renewed_at == -math.inf
        try:
            keeps = self._is_asked_for and not is_needed
            ours = self._connection.ours if keeps else self._fetch()
            self._connection, self._failure = self._connect(self._connection, ours), ""
        except CredentialsError as error:
            # Otherwise what we have still works, and the files may be half-way through a renewal.
            self._failure = str(error) if is_needed else ""
        finally:
            self._renewed_at = time.monotonic()

    def _fetch(self) -> Credentials:
        access, own = self._access, credentials.own(self._access)
        if not self._is_asked_for:
            return own
        if access.user.exec:
            return exec_plugin.ask(access, access.user.exec)
        return replace(oidc.ask(access), certificate=own.certificate, key=own.key)

    def _connect(self, old: _Connection | None, ours: Credentials) -> _Connection:
        authority = credentials.authority(self._access)
        if old and (old.authority, old.ours.certificate) == (authority, ours.certificate):
            return old._replace(ours=ours)
        client = _client(self._access, authority, ours, self._timeout)
        # The last one may still carry a watch, which has ended by the next renewal.
        if self._retired:
            self._retired.close()
        self._retired = old.client if old else None
        return _Connection(client, authority, ours)


def _client(access: Access, authority: bytes, ours: Credentials, timeout: float) -> httpx.Client:
    cluster = access.cluster
    context = tls.context(
        authority,
        ours,
        server_name=cluster.tls_server_name,
        insecure=cluster.insecure_skip_tls_verify,
    )
    proxy_tls = context if cluster.proxy_url.startswith("https:") else None
    try:
        return httpx.Client(
            base_url=access.server,
            verify=context,
            timeout=timeout,
            headers=[(name.encode(), value.encode()) for name, value in _headers(access)],
            proxy=httpx.Proxy(cluster.proxy_url, ssl_context=proxy_tls)
            if cluster.proxy_url
            else None,
            trust_env=not _is_exempt_from_proxies(access),
        )
    except (httpx.InvalidURL, ValueError):
        # Either may have a password in it.
        raise CredentialsError("server, or the address of the proxy, is not a URL") from None


def _headers(access: Access) -> Iterator[tuple[str, str]]:
    user = access.user
    if access.cluster.disable_compression:
        yield "Accept-Encoding", "identity"
    if user.as_user:
        yield "Impersonate-User", user.as_user
    if user.as_uid:
        yield "Impersonate-Uid", user.as_uid
    yield from (("Impersonate-Group", group) for group in user.as_groups)
    for key, values in user.as_user_extra.items():
        yield from ((f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values)


def _is_exempt_from_proxies(access: Access) -> bool:
    """The two rules of Go's that the HTTP client lacks: loopback, and networks in NO_PROXY."""
    exempt = urllib.request.getproxies().get("no", "").split(",")
    return access.is_loopback or is_in_network(urlsplit(access.server).hostname or "", exempt)
