"""A group's `bootstrap` section."""

import re
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from cloudprovider.sdk import (
    ConfigPath,
    Seconds,
    Settings,
)


class Bootstrap(Settings):
    """How a machine becomes a Node: by the built-in kubeadm join, or by the user's user-data."""

    type: Literal["kubeadm"] | None = None
    api_server: str | None = None
    ssh_keys: tuple[str, ...] = ()
    user_data: ConfigPath | None = None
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

    @field_validator("user_data", mode="before")
    @classmethod
    def _is_a_name(cls, file: object) -> object:
        """Before anything can quote it, with the secrets that it may hold."""
        if isinstance(file, str) and ("\n" in file or file.startswith("#")):
            raise ValueError("give a file name, and put this text into that file")
        return file

    @model_validator(mode="after")
    def _one_way_to_join(self) -> Self:
        if (self.type is None) == (self.user_data is None):
            raise ValueError("give either type: kubeadm or userData: FILE")
        if self.type and not self.api_server:
            raise ValueError("kubeadm needs apiServer, the HOST:PORT that new machines can reach")
        return self
