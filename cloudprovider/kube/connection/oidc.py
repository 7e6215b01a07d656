"""`auth-provider: oidc`: an ID token, which is renewed with a refresh token once it has expired."""

import base64
import json
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import httpx2 as httpx
import structlog

from cloudprovider.kube.connection import kubeconfig, tls
from cloudprovider.kube.connection.credentials import Credentials, bearer
from cloudprovider.kube.connection.kubeconfig import Access, CredentialsError

log = structlog.get_logger()

_TIMEOUT = 10
_EARLY = 10
_TOKENS = ("id-token", "refresh-token")
# An issuer may take each refresh token only once, and all of our connections share it.
_lock = threading.Lock()
_renewed: dict[str, Mapping[str, str]] = {}
"""By the refresh token in the file, the tokens that could not be written there."""


def ask(access: Access) -> Credentials:
    assert access.file
    with _lock:
        # kubectl may have renewed them meanwhile.
        provider = kubeconfig.read(access.file).user.auth_provider
        stored = {key: str(value) for key, value in (provider.config if provider else {}).items()}
        config = stored | dict(_renewed.get(stored.get("refresh-token", ""), {}))
        if _expiry(config.get("id-token", "")) < time.time() + _EARLY:
            config |= _renew(access, config)
            _keep(access.file, stored, {key: config[key] for key in _TOKENS})
    token = config["id-token"]
    return Credentials(authorization=bearer("id-token", token), expires=_expiry(token) - _EARLY)


def _expiry(token: str) -> float:
    try:
        return float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    except (ValueError, LookupError, TypeError):
        return 0


def _renew(access: Access, config: Mapping[str, str]) -> dict[str, str]:
    for key in ("refresh-token", "idp-issuer-url", "client-id"):
        if not config.get(key):
            raise CredentialsError(f"auth-provider: id-token has expired, and there is no {key}")
    try:
        answer = _ask_issuer(access, config)
        refresh_token = answer.get("refresh_token") or config["refresh-token"]
        return {"id-token": answer["id_token"], "refresh-token": refresh_token}
    except (httpx.HTTPError, ValueError, KeyError) as error:
        why = f"its answer has no {error}" if isinstance(error, KeyError) else str(error)
        raise CredentialsError(f"auth-provider: id-token was not renewed: {why}") from error


def _ask_issuer(access: Access, config: Mapping[str, str]) -> Any:
    field = "idp-certificate-authority"
    authority = base64.b64decode(config.get(f"{field}-data", ""))
    context = tls.context(authority or access.content(field, config.get(field, "")))
    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    client = config["client-id"], config.get("client-secret", "")
    with httpx.Client(verify=context, timeout=_TIMEOUT) as http:
        discovery = f"{config['idp-issuer-url'].rstrip('/')}/.well-known/openid-configuration"
        endpoint = http.get(discovery).raise_for_status().json()["token_endpoint"]
        reply = http.post(endpoint, data=form, auth=client)
        if reply.is_client_error:
            # Issuers differ on where they want the client's name.
            named = {"client_id": client[0], "client_secret": client[1]}
            reply = http.post(endpoint, data=form | named)
        return reply.raise_for_status().json()


def _keep(file: Path, stored: Mapping[str, str], tokens: Mapping[str, str]) -> None:
    """In the file, as kubectl does, so that a restart has a refresh token that still works."""
    _renewed[stored["refresh-token"]] = tokens
    try:
        content = file.read_bytes()
        for key in filter(stored.get, _TOKENS):
            content = content.replace(stored[key].encode(), tokens[key].encode())
        file.write_bytes(content)
    except OSError as error:
        log.warning("renewed tokens cannot be saved", kubeconfig=str(file), error=error.strerror)
    else:
        _renewed[tokens["refresh-token"]] = tokens
