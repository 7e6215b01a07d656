"""The connection to a running provider's admin service."""

import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import grpc

from cloudprovider.cli.output import CommandError
from cloudprovider.rpc.generated import admin_pb2 as pb
from cloudprovider.rpc.generated.admin_pb2_grpc import AdminStub
from cloudprovider.rpc.tls import read_pems

_CALL_TIMEOUT = 30
_POLL = 0.2
_WAIT_FOR_RESTART = 60
_OPTIONS = (("grpc.max_receive_message_length", -1), ("grpc.max_reconnect_backoff_ms", 1000))


class UnreachableError(CommandError):
    pass


class Client:
    def __init__(
        self,
        address: str,
        cert: Path | None,
        key: Path | None,
        ca: Path | None,
        timeout: float = _CALL_TIMEOUT,
    ) -> None:
        if not re.fullmatch(r"unix:.+|[^/]+:\d+", address):
            raise CommandError(f"--address {address} is not HOST:PORT or unix:PATH")
        self._address, self._secure, self._timeout = address, bool(cert), timeout
        if cert and key and ca:
            chain, private_key, roots = read_pems(cert, key, ca)
            credentials = grpc.ssl_channel_credentials(roots, private_key, chain)
            channel = grpc.secure_channel(address, credentials, _OPTIONS)
        elif cert or key or ca:
            raise CommandError("TLS needs all of --cert, --key and --ca")
        else:
            channel = grpc.insecure_channel(address, _OPTIONS)
        self.admin: Any = AdminStub(channel)  # type: ignore[no-untyped-call]

    def call(self, method: Any, request: object) -> Any:
        try:
            return method(request, timeout=self._timeout)
        except grpc.RpcError as error:
            code, details = error.code(), error.details() or ""
            if code is grpc.StatusCode.DEADLINE_EXCEEDED:
                raise UnreachableError(f"{self._address} did not answer in time") from error
            if code is grpc.StatusCode.UNAVAILABLE:
                raise UnreachableError(self._explain(details)) from error
            if code is grpc.StatusCode.UNIMPLEMENTED:
                details = f"{self._address} lacks this command: upgrade the provider"
            raise CommandError(details) from error

    def status(self, names: Sequence[str] = ()) -> pb.StatusResponse:
        reply: pb.StatusResponse = self.call(self.admin.Status, pb.StatusRequest(names=names))
        return reply

    def follow(
        self, names: Sequence[str] = (), every: float = _POLL
    ) -> Iterator[pb.StatusResponse]:
        """Poll for ever. The provider carries on after a restart, and so does this."""
        heard = time.monotonic()
        while True:
            try:
                yield self.status(names)
                heard = time.monotonic()
            except UnreachableError:
                if time.monotonic() > heard + _WAIT_FOR_RESTART:
                    raise
            time.sleep(every)

    def _explain(self, details: str) -> str:
        if not details.startswith("failed to connect"):
            return details
        if "Connection refused" in details or "No such file" in details:
            return (
                f"nothing listens on {self._address}: start hotnode serve, "
                "see in its log what it waits for, or give --address"
            )
        if "Hostname Verification" in details:
            return f"the provider's certificate is not for {self._address}: use a name that it has"
        hint = (
            "check --cert, --key and --ca"
            if self._secure
            else "does it need --cert, --key and --ca?"
        )
        return f"cannot connect to {self._address}: {details.rpartition('last error: ')[2]}; {hint}"
