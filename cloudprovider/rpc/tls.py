"""Mutual TLS, with files that are read again when they change."""

import ssl
from contextlib import suppress
from pathlib import Path

import grpc


class TlsError(Exception):
    pass


def read_pems(cert: Path, key: Path, ca: Path) -> tuple[bytes, bytes, bytes]:
    """Check the files first: gRPC would only report that it cannot bind, or cannot connect."""
    try:
        pems = cert.read_bytes(), key.read_bytes(), ca.read_bytes()
    except OSError as error:
        raise TlsError(f"cannot read {error.filename}: {error.strerror}") from error
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise TlsError(f"{cert} and {key} are not a PEM certificate and its plain key") from error
    try:
        context.load_verify_locations(ca)
    except OSError as error:
        raise TlsError(f"{ca} holds no PEM certificate") from error
    return pems


def is_valid_for(cert: Path, key: Path, host: str) -> bool:
    """Whether a client that dials `host` would accept the name on this certificate."""
    serving, dialling = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    serving.load_cert_chain(cert, key)
    dialling.load_verify_locations(cert)
    dialling.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = dialling.wrap_bio(back, there, server_hostname=host)
    server = serving.wrap_bio(there, back, server_side=True)
    try:
        for side in (client, server, client):
            with suppress(ssl.SSLWantReadError):
                side.do_handshake()
    except ssl.SSLError:
        return False
    return True


def server_credentials(cert: Path, key: Path, client_ca: Path) -> grpc.ServerCredentials:
    import structlog  # Only here, since the command line's client reads its files with this module.

    log, current = structlog.get_logger(), read_pems(cert, key, client_ca)

    def configuration() -> grpc.ServerCertificateConfiguration:
        return grpc.ssl_server_certificate_configuration([(current[1], current[0])], current[2])

    def for_new_connection() -> grpc.ServerCertificateConfiguration | None:
        nonlocal current
        try:
            pems = read_pems(cert, key, client_ca)
        except TlsError as error:
            log.warning("keeping the previous certificate", error=str(error))
            return None
        if pems == current:
            return None
        current = pems
        log.info("loaded new TLS files")
        return configuration()

    return grpc.dynamic_ssl_server_credentials(
        configuration(),
        for_new_connection,  # type: ignore[arg-type]  # None keeps the configuration.
        require_client_authentication=True,
    )
