"""A throwaway certificate authority, for mutual TLS."""

import ipaddress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=True,
    key_cert_sign=True,
    crl_sign=True,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    encipher_only=False,
    decipher_only=False,
)


@dataclass(frozen=True)
class Identity:
    """PEM files: a certificate, its key, and the authority that signed it."""

    cert: Path
    key: Path
    ca: Path


class Authority:
    """Writes `ca.crt` and `ca.key` in `directory`, and then `NAME.crt` and `NAME.key`."""

    def __init__(self, directory: Path, name: str = "testbed") -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._directory = directory
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._subject = _subject(name)
        builder = (
            x509.CertificateBuilder(subject_name=self._subject)
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            .add_extension(_SIGNS_CERTIFICATES, critical=True)
        )
        own = self._sign("ca", builder, self._key)
        self.cert, self.key = own.cert, own.key

    def server(self, name: str, *hosts: str) -> Identity:
        """Issue a certificate for these addresses and DNS names; by default, for loopback."""
        names = [_general_name(host) for host in hosts or ("127.0.0.1", "::1", "localhost")]
        builder = (
            x509.CertificateBuilder(subject_name=_subject(name))
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
        )
        return self._sign(name, builder, ec.generate_private_key(ec.SECP256R1()))

    def client(self, name: str, *groups: str) -> Identity:
        """Issue a certificate that Kubernetes reads as the user `name`, in these groups."""
        builder = x509.CertificateBuilder(subject_name=_subject(name, *groups)).add_extension(
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False
        )
        return self._sign(name, builder, ec.generate_private_key(ec.SECP256R1()))

    def _sign(
        self, name: str, builder: x509.CertificateBuilder, key: ec.EllipticCurvePrivateKey
    ) -> Identity:
        now = datetime.now(UTC)
        key_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        certificate = (
            builder.issuer_name(self._subject)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            # A guest's clock may be in another time zone until it has been set.
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=365))
            .add_extension(key_id, critical=False)
            .add_extension(issuer_id, critical=False)
            .sign(self._key, hashes.SHA256())
        )
        files = (self._directory / file for file in (f"{name}.crt", f"{name}.key", "ca.crt"))
        identity = Identity(*files)
        pem = serialization.Encoding.PEM
        identity.cert.write_bytes(certificate.public_bytes(pem))
        identity.key.touch(mode=0o600)
        identity.key.write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        return identity


def _subject(name: str, *groups: str) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
