"""The config's own keys. Groups are in `fleet.groups`, and each backend brings the rest."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    TypeAdapter,
    ValidationInfo,
    field_validator,
)

from cloudprovider.fleet.k8s.names import Name
from cloudprovider.fleet.safety import DeletionLimit
from cloudprovider.fleet.settings.groups import GroupSettings
from cloudprovider.fleet.settings.growth import GrowthSettings
from cloudprovider.fleet.settings.rates import Rates
from cloudprovider.fleet.settings.rules import Mistakes, rule
from cloudprovider.sdk import ConfigPath, Seconds, Settings

DEFAULT_ADDRESS = "127.0.0.1:8086"
_PATH: TypeAdapter[Path] = TypeAdapter(ConfigPath)
_LONGEST_SOCKET_PATH = 107


def _host_and_port(address: str) -> str:
    match = re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[\w.-]*):([0-9]{1,5})", address)
    if not (match and 0 < int(match[2]) < 65536):
        raise ValueError(f"{address!r} is not HOST:PORT, such as {DEFAULT_ADDRESS}")
    return address if match[1] else f"[::]{address}"


HostAndPort = Annotated[str, AfterValidator(_host_and_port)]


class Tls(Settings):
    cert: ConfigPath
    key: ConfigPath
    client_ca: ConfigPath = Field(alias="clientCA")

    @property
    def files(self) -> tuple[Path, Path, Path]:
        return self.cert, self.key, self.client_ca


class Kubernetes(Settings):
    kubeconfig: ConfigPath | None = None
    namespace: Name | None = None
    leader_election: bool = False


class Admin(Settings):
    clients: tuple[str, ...]
    """The common or alternative names of the certificates that may use the admin service."""


class MetricsEndpoint(Settings):
    listen: HostAndPort


class BackendBasics(Settings):
    """The keys of `backends.NAME` that the core reads."""

    type: str
    parallelism: int = Field(default=4, ge=1, le=256)
    inventory_interval: Seconds = Field(default=0, gt=0)
    """Left out, it is 0, which stands for the backend's own `inventory_interval`."""


class Root(Settings):
    api_version: Literal["hotnode/v1"]
    cluster: Name
    listen: str = DEFAULT_ADDRESS
    insecure: bool = False
    tls: Tls | None = None
    kubernetes: Kubernetes | None = None
    state_dir: ConfigPath | None = None
    admin: Admin | None = None
    metrics: MetricsEndpoint | None = None
    deletion_limit: DeletionLimit | None = None
    growth: GrowthSettings = GrowthSettings()
    prices: Rates | None = None
    backends: dict[Name, dict[str, Any]] = Field(min_length=1)
    groups: dict[Name, GroupSettings]

    @property
    def elects_leader(self) -> bool:
        return self.kubernetes is not None and self.kubernetes.leader_election

    @field_validator("listen")
    @classmethod
    def _address(cls, address: str, info: ValidationInfo) -> str:
        if not re.match("unix:.", address):
            return _host_and_port(address)
        if address.startswith("unix:/"):
            return address
        path = _PATH.validate_python(address.removeprefix("unix:"), context=info.context)
        if len(bytes(path)) > _LONGEST_SOCKET_PATH:
            raise ValueError(f"{path} is too long for a socket: give a shorter, absolute path")
        return f"unix:{path}"

    @field_validator("kubernetes", "tls", "admin", mode="before")
    @classmethod
    def _not_blank(cls, section: object) -> object:
        """Read as absent, a blank section would quietly turn off drains, or a protection."""
        if section is None:
            raise ValueError("has no value: fill it in or remove it (in a pod, kubernetes: {})")
        return section

    @rule
    def _ports_differ(self) -> Mistakes:
        if self.metrics and self.metrics.listen == self.listen:
            yield ("metrics", "listen"), "metrics.listen needs a port of its own"

    @rule
    def _admins_have_certificates(self) -> Mistakes:
        if self.admin and not self.tls:
            yield ("admin",), "admin.clients names certificates, so it needs tls"

    @rule
    def _plaintext_stays_local(self) -> Mistakes:
        if not (self.tls or self.insecure or _is_local(self.listen)):
            problem = (
                f"anyone who reaches {self.listen} could delete machines: add tls, listen on "
                "loopback, or set insecure: true"
            )
            yield ("listen",), problem


def _is_local(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return (
            address.startswith("unix:")
            or host == "localhost"
            or ipaddress.ip_address(host).is_loopback
        )
    except ValueError:
        return False
