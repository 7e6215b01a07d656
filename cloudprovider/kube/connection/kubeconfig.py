"""From a kubeconfig to the cluster and the user of its current context."""

import ipaddress
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import yaml
from pydantic import ValidationError

from cloudprovider.kube.connection.schema import Cluster, Context, Document, Named, Part, User

PartT = TypeVar("PartT", bound=Part)

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PROXY_SCHEMES = ("http", "https", "socks5")


class CredentialsError(Exception):
    """Its message names the field, and holds no secret."""


@dataclass(frozen=True, kw_only=True)
class Access:
    cluster: Cluster
    user: User
    file: Path | None = None
    namespace: str = ""
    """That of the pod, in a cluster."""
    warnings: tuple[str, ...] = ()

    @property
    def server(self) -> str:
        server = self.cluster.server or "localhost:8080"
        return server if "://" in server else f"http://{server}"

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.server).hostname or ""
        return host == "localhost" or is_in_network(host, ("127.0.0.0/8", "::1"))

    @property
    def is_private(self) -> bool:
        """Whether credentials can be sent without others reading them."""
        return self.server.lower().startswith("https:") or self.is_loopback

    def path(self, name: str) -> Path:
        """Beside the kubeconfig. Release 0.1.0 looked for some in the working directory."""
        beside = (self.file.parent if self.file else Path()) / name
        return Path(name).absolute() if Path(name).exists() and not beside.exists() else beside

    def content(self, field: str, name: str) -> bytes:
        try:
            return self.path(name).read_bytes() if name else b""
        except OSError as error:
            raise CredentialsError(f"{field}: {error.strerror}: {error.filename}") from error


def is_in_network(host: str, networks: Sequence[str]) -> bool:
    def contains(network: str) -> bool:
        try:
            return ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False)
        except ValueError:
            return False

    return any(map(contains, networks))


def in_cluster() -> Access:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{each}") for each in ("HOST", "PORT"))
    if not (host and port):
        raise CredentialsError("this is not a pod: set kubernetes.kubeconfig")
    try:
        namespace = (SERVICE_ACCOUNT / "namespace").read_text(encoding="utf-8").strip()
    except OSError as error:
        raise CredentialsError(f"the pod has no service account token: {error}") from error
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt")}
    return Access(
        cluster=Cluster.model_validate(cluster),
        user=User.model_validate({"tokenFile": str(SERVICE_ACCOUNT / "token")}),
        namespace=namespace,
    )


def read(file: Path) -> Access:
    document = _parsed(Document, _first_document(file), "")
    if not document.current_context:
        raise CredentialsError("current-context is not set: run kubectl config use-context")
    context = _entry(Context, document.contexts, document.current_context)
    cluster = _entry(Cluster, document.clusters, context.cluster)
    user = _entry(User, document.users, context.user) if context.user else User()
    access = Access(cluster=cluster, user=user, file=file.absolute())
    if mistake := next(_mistakes(access), None):
        raise CredentialsError(mistake)
    parts = document, context, cluster, user, user.exec
    unknown = (key for part in parts if part for key in part.model_extra or ())
    warnings = *(f"{key} is not a key that kubectl knows" for key in unknown), *_doubts(access)
    return replace(access, warnings=warnings)


def _first_document(file: Path) -> Any:
    try:
        return next(yaml.load_all(file.read_bytes(), yaml.CSafeLoader), None)
    except OSError as error:
        raise CredentialsError(error.strerror) from error
    except (yaml.YAMLError, ValueError) as error:
        # Its own text may quote a secret.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise CredentialsError(f"its YAML is malformed{where}") from None


def _entry(kind: type[PartT], entries: Sequence[Named], name: str) -> PartT:
    key, by_name = kind.__name__.lower(), {entry.name: entry for entry in entries}
    if name not in by_name:
        raise CredentialsError(f"{key}s has no {name!r}, only {', '.join(by_name) or 'nothing'}")
    return _parsed(kind, (by_name[name].model_extra or {}).get(key), f"{key} {name}: ")


def _parsed(kind: type[PartT], keys: object, where: str) -> PartT:
    try:
        return kind.model_validate(keys)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        field = ".".join(map(str, first["loc"]))
        why = "expected keys and values" if first["type"] == "model_type" else first["msg"]
        raise CredentialsError(f"{where}{field or 'it is malformed'}: {why}") from None


def _mistakes(access: Access) -> Iterator[str]:
    user, proxy = access.user, access.cluster.proxy_url
    if proxy and proxy.partition("://")[0] not in _PROXY_SCHEMES:
        yield "proxy-url must begin with http://, https:// or socks5://"
    if user.has_certificate and not (user.client_key or user.client_key_data):
        yield "client-certificate needs client-key or client-key-data"
    if (user.as_uid or user.as_groups or user.as_user_extra) and not user.as_user:
        yield "as-uid, as-groups and as-user-extra need as, the user to act as"
    plugin, provider = user.exec, user.auth_provider
    if (
        plugin
        and plugin.api_version.endswith("/v1")
        and plugin.interactive_mode in (None, "Always")
    ):
        yield "exec.interactiveMode must be Never or IfAvailable: a server has no terminal"
    if provider and provider.name != "oidc" and not (user.has_own_header or plugin):
        yield f"auth-provider {provider.name} is gone from kubectl too: use exec"


def _doubts(access: Access) -> Iterator[str]:
    """Mostly what kubectl refuses, and release 0.1.0 did not."""
    cluster, user = access.cluster, access.user
    has_authority = cluster.certificate_authority or cluster.certificate_authority_data
    overridden = {
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify and has_authority,
        "certificate-authority-data": (
            cluster.certificate_authority and cluster.certificate_authority_data
        ),
        "client-certificate": user.client_certificate and user.client_certificate_data,
        "client-key": user.client_key and user.client_key_data,
        "username": user.username and (user.token or user.token_file),
        "exec": user.exec and (user.has_own_header or user.has_certificate),
        "auth-provider": user.auth_provider and (user.has_own_header or user.exec),
    }
    yield from (f"{key} is overridden by another key" for key, holds in overridden.items() if holds)
    if cluster.insecure_skip_tls_verify and not has_authority:
        yield "insecure-skip-tls-verify lets anyone on the way pose as the API server"
    if not cluster.server:
        yield "server is not set, so localhost:8080 is used"
    if not access.is_private and (user.has_own_header or user.exec or user.auth_provider):
        yield "server is not https, so no credentials are sent to it"
