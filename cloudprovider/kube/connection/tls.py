"""TLS as Go's client does it."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cloudprovider.kube.connection.credentials import Credentials
from cloudprovider.kube.connection.kubeconfig import CredentialsError


class _Context(ssl.SSLContext):
    """The HTTP client's own way to name the server is lost on the way through a proxy."""

    server_name = ""

    def wrap_socket(self, *arguments: Any, **options: Any) -> ssl.SSLSocket:
        return super().wrap_socket(*arguments, **self._named(options))

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        return super().wrap_bio(*arguments, **self._named(options))

    def _named(self, options: dict[str, Any]) -> dict[str, Any]:
        return options | {"server_hostname": self.server_name} if self.server_name else options


def context(
    authority: bytes,
    ours: Credentials | None = None,
    *,
    server_name: str = "",
    insecure: bool = False,
) -> ssl.SSLContext:
    made = _Context(ssl.PROTOCOL_TLS_CLIENT)
    made.server_name = server_name
    # Go trusts each certificate that it is given, also one that is not a root.
    made.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if authority:
        try:
            made.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError) as error:
            raise CredentialsError("certificate-authority holds no PEM certificate") from error
    elif insecure:
        made.check_hostname, made.verify_mode = False, ssl.CERT_NONE
    else:
        made.load_default_certs()
    if ours and ours.certificate:
        _identify(made, ours)
    return made


def _identify(made: ssl.SSLContext, ours: Credentials) -> None:
    with _as_file(ours.certificate) as certificate, _as_file(ours.key) as key:
        try:
            made.load_cert_chain(certificate, key, password=b"")
        except OSError as error:
            why = "client-certificate and client-key are not a PEM pair, or the key is encrypted"
            raise CredentialsError(why) from error


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """The ssl module takes only files. A pipe needs no writable disk, and leaves no key there."""
    reading, writing = os.pipe()
    try:
        with open(writing, "wb", buffering=0) as pipe:  # noqa: PTH123
            os.set_blocking(writing, False)
            pipe.write(content)
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
