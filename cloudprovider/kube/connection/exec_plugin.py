"""Asks a credential plugin, as client-go does."""

import base64
import json
import math
import os
import subprocess
from datetime import datetime
from typing import Any

import yaml
from pydantic import BaseModel, Field

from cloudprovider.kube.connection.credentials import Credentials, authority, bearer
from cloudprovider.kube.connection.kubeconfig import Access, CredentialsError
from cloudprovider.kube.connection.schema import Exec

TIMEOUT = 30
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
_LONGEST_COMPLAINT = 500


class _Status(BaseModel):
    token: str | None = None
    certificate: str | None = Field(default=None, alias="clientCertificateData")
    key: str | None = Field(default=None, alias="clientKeyData")
    expires: datetime | None = Field(default=None, alias="expirationTimestamp")


class _Answer(BaseModel):
    status: _Status


def ask(access: Access, plugin: Exec) -> Credentials:
    try:
        status = _Answer.model_validate(yaml.load(_run(access, plugin), yaml.CSafeLoader)).status
    except (yaml.YAMLError, ValueError):
        raise CredentialsError(f"exec {plugin.command} has not printed an ExecCredential") from None
    if bool(status.certificate) != bool(status.key) or not (status.token or status.key):
        raise CredentialsError(
            f"exec {plugin.command} gave neither a token nor a certificate with its key"
        )
    return Credentials(
        authorization=bearer(f"the answer of exec {plugin.command}", status.token or ""),
        certificate=(status.certificate or "").encode(),
        key=(status.key or "").encode(),
        expires=status.expires.timestamp() if status.expires else math.inf,
    )


def _run(access: Access, plugin: Exec) -> bytes:
    program = access.path(plugin.command) if os.sep in plugin.command else plugin.command
    spec: dict[str, Any] = {"interactive": False}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(access)
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    variables = {each.name: each.value for each in plugin.env}
    variables["KUBERNETES_EXEC_INFO"] = json.dumps(request, default=str)
    try:
        return subprocess.run(
            [program, *plugin.args],
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT,
            check=True,
        ).stdout
    except OSError as error:
        why = f"cannot be run: {error.strerror}. {plugin.install_hint}"
    except subprocess.TimeoutExpired:
        why = f"has not answered in {TIMEOUT} s. It must not wait for a person"
    except subprocess.CalledProcessError as error:
        complaint = error.stderr.decode(errors="replace")[-_LONGEST_COMPLAINT:]
        why = f"failed with status {error.returncode}: {complaint}"
    # Not from the error, which has the arguments.
    raise CredentialsError(f"exec {plugin.command} {' '.join(why.split())}")


def _cluster_info(access: Access) -> dict[str, Any]:
    cluster = access.cluster
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority(access)).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    extensions = {each.name: each.extension for each in cluster.extensions}
    given = {key: value for key, value in info.items() if value}
    return given | {"config": extensions.get(_CLUSTER_EXTENSION)}
