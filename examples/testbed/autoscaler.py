"""The real cluster-autoscaler, which talks to the provider over mutual TLS on loopback."""

import http.client
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import yaml

from testbed.certs import Identity
from testbed.errors import SetupError
from testbed.processes import Command, Server, flags, free_ports

VARIABLE = "CLUSTER_AUTOSCALER"


def binary() -> Path | None:
    """The program that CLUSTER_AUTOSCALER names, or None if that is unset."""
    if not (name := os.environ.get(VARIABLE)):
        return None
    if not (path := shutil.which(name)):
        raise SetupError(f"{VARIABLE} is {name}, which is not an executable file")
    return Path(path).resolve()


class Autoscaler:
    """A context manager. `program` starts the autoscaler, and `options` are further flags."""

    def __init__(
        self,
        program: Command,
        directory: Path,
        *,
        kubeconfig: Path,
        provider_port: int,
        identity: Identity,
        options: Mapping[str, object],
    ) -> None:
        self.log = directory / "autoscaler.log"
        (self._port,) = free_ports(1)
        cloud_config = directory / "cloud-config.yaml"
        connection = {
            "address": f"127.0.0.1:{provider_port}",
            "cert": str(identity.cert),
            "key": str(identity.key),
            "cacert": str(identity.ca),
        }
        cloud_config.write_text(yaml.safe_dump(connection))
        required = {
            "cloud-provider": "externalgrpc",
            "cloud-config": cloud_config,
            "kubeconfig": kubeconfig,
            "leader-elect": "false",
            # The default is every interface.
            "address": f"127.0.0.1:{self._port}",
        }
        self._command = [*program, *flags({"v": 2, **options, **required})]

    def __enter__(self) -> Self:
        """Returns once the autoscaler has been through one loop."""
        self._server = Server(self._command, self.log)
        try:
            self._server.wait_until(self.loops, timeout=600)
        except BaseException:
            self._server.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    @property
    def running(self) -> bool:
        return self._server.running

    def loops(self) -> int:
        """How many loops have ended, well or badly."""
        try:
            return self.metric("function_duration_seconds_count", function="main")
        except OSError:
            return 0

    def metric(self, name: str, **labels: str) -> int:
        """Sum the series of `cluster_autoscaler_NAME` that have these labels."""
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)
        try:
            connection.request("GET", "/metrics")
            text = connection.getresponse().read().decode()
        finally:
            connection.close()
        series = re.findall(rf"^cluster_autoscaler_{name}(\{{.*\}})? (\S+)$", text, re.MULTILINE)
        return sum(
            int(float(value))
            for found, value in series
            if all(f'{key}="{wanted}"' in found for key, wanted in labels.items())
        )
