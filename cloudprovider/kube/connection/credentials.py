"""What proves who we are, and who the server is, at one time."""

import base64
import math
from dataclasses import dataclass, field

from cloudprovider.kube.connection.kubeconfig import Access, CredentialsError


@dataclass(frozen=True, kw_only=True)
class Credentials:
    authorization: str = field(default="", repr=False)
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)
    expires: float = field(default=math.inf, compare=False)
    """By the wall clock."""


def authority(access: Access) -> bytes:
    cluster = access.cluster
    from_file = access.content("certificate-authority", cluster.certificate_authority)
    return from_file or cluster.certificate_authority_data


def own(access: Access) -> Credentials:
    """Those in the kubeconfig, and in the files that it names as they are now."""
    user = access.user
    if not user.has_certificate:
        return Credentials(authorization=_authorization(access))
    return Credentials(
        authorization=_authorization(access),
        certificate=user.client_certificate_data
        or access.content("client-certificate", user.client_certificate),
        key=user.client_key_data or access.content("client-key", user.client_key),
    )


def bearer(field: str, token: str) -> str:
    """Checked here, because the HTTP client's complaint would quote it."""
    if not ((token := token.strip()).isascii() and token.isprintable()):
        raise CredentialsError(f"{field} has characters that a token cannot have")
    return f"Bearer {token}" if token else ""


def _authorization(access: Access) -> str:
    user = access.user
    try:
        from_file = access.content("tokenFile", user.token_file).decode("utf-8-sig", "replace")
    except CredentialsError:
        if not user.token:
            raise
        from_file = ""
    if header := bearer("tokenFile", from_file) or bearer("token", user.token):
        return header
    pair = f"{user.username}:{user.password}"
    return f"Basic {base64.b64encode(pair.encode()).decode()}" if user.username else ""
