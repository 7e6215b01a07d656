"""A group's `bootstrap` section."""

import re
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field, field_validator

from cloudprovider.fleet.settings.rules import Mistakes, rule
from cloudprovider.sdk import (
    ConfigPath,
    Seconds,
    Settings,
)

_RELEASES = {"k3s": "v1.34.3+k3s1", "rke2": "v1.34.3+rke2r1"}


class BootstrapFile(Settings):
    """The keys that say which file to read, and how. It passes over the others."""

    model_config = ConfigDict(extra="ignore")

    user_data: ConfigPath | None = None
    raw: bool = False
    cloud_config: ConfigPath | None = None

    @property
    def file(self) -> Path | None:
        return self.user_data or self.cloud_config

    @field_validator("user_data", "cloud_config", mode="before")
    @classmethod
    def _is_a_name(cls, file: object) -> object:
        """Before anything can quote it, with the secrets that it may hold."""
        is_text = isinstance(file, str) and ("\n" in file or file.startswith(("#", "{")))
        if is_text or isinstance(file, dict | list):
            raise ValueError("give a file name, and put this text into that file")
        return file


class Bootstrap(BootstrapFile):
    """How a machine becomes a Node: by a built-in join, or by the user's user-data."""

    model_config = ConfigDict(extra="forbid")

    type: Literal["kubeadm", "k3s", "rke2"] | None = None
    api_server: str | None = None
    version: str | None = None
    ssh_keys: tuple[str, ...] = ()
    token_ttl: Seconds = Field(default=15 * 60, gt=0)

    @field_validator("api_server")
    @classmethod
    def _host_and_port(cls, address: str | None) -> str | None:
        if address and not re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+):\d+", address, re.ASCII):
            raise ValueError(
                f"{address!r} is not HOST:PORT, such as api.lab:6443, with no https://"
            )
        return address

    @field_validator("ssh_keys")
    @classmethod
    def _are_public_keys(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        if any("PRIVATE KEY" in key for key in keys):
            raise ValueError("this is a private key: give the line from its .pub file")
        if any(len(key.split()) < 2 for key in keys):
            raise ValueError("give each key itself, as in ssh-ed25519 AAAA..., and not its file")
        return keys

    @rule
    def _one_way_to_join(self) -> Mistakes:
        if self.type and self.user_data:
            yield ("userData",), "give either type or userData; with type, cloudConfig adds a file"
        if not (self.type or self.user_data):
            yield (), "give either type: kubeadm, k3s or rke2, or userData: FILE"

    @rule
    def _a_server_to_join(self) -> Mistakes:
        if self.type and not self.api_server and not self.user_data:
            yield ("type",), f"{self.type} needs apiServer, the HOST:PORT that machines can reach"
        if self.type == "rke2" and str(self.api_server).endswith(":6443"):
            problem = "RKE2's agents join on port 9345, not 6443: write that in apiServer"
            yield ("apiServer",), problem

    @rule
    def _one_file(self) -> Mistakes:
        if self.cloud_config and self.user_data:
            problem = "cloudConfig adds to a built-in join: put its text into userData"
            yield ("cloudConfig",), problem

    @rule
    def _raw_is_alone(self) -> Mistakes:
        if self.raw and not self.user_data:
            yield ("raw",), "raw is for userData, which it sends with nothing added"
        elif self.raw and self.ssh_keys:
            yield ("sshKeys",), "with raw, nothing is added to the file: put the sshKeys into it"

    @rule
    def _a_release_to_install(self) -> Mistakes:
        if self.version is None:
            return
        if self.type not in _RELEASES:
            yield ("version",), "version is for k3s and rke2; otherwise the image decides"
        elif not re.fullmatch(rf"v\d+\.\d+\.\d+(-rc\d+)?\+{self.type}r?\d+", self.version):
            yield ("version",), f"write version as the server reports it: {_RELEASES[self.type]}"
