"""The files with which a machine runs `kubeadm join`."""

import base64
import json
import shlex
from dataclasses import dataclass, field

from cloudprovider.bootstrap.kubelet_flags import kubelet_flags
from cloudprovider.bootstrap.scripts import guest_file
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.sdk import Shape

_DIRECTORY = "/etc/hotnode/join"
JOIN_SCRIPT = f"{_DIRECTORY}/join.sh"


@dataclass(frozen=True)
class Join:
    """What one machine needs to join: its own bootstrap token and the cluster's CA."""

    token: str = field(repr=False)
    ca_pem: str


def join_files(
    group: Group, shape: Shape, *, name: str, provider_id: str, api_server: str, join: Join
) -> dict[str, str]:
    """Return contents by path. The script fills in the machine's identity, and picks a version."""
    identity = f"NODE_NAME={shlex.quote(name)}\nPROVIDER_ID={shlex.quote(provider_id)}\n"
    flags = kubelet_flags(group, shape, "@PROVIDER_ID@")
    return {
        JOIN_SCRIPT: guest_file("join.sh"),
        f"{_DIRECTORY}/identity.sh": shape.identity_script or identity,
        f"{_DIRECTORY}/discovery.conf": _kubeconfig(api_server, join),
        # Up to 1.30 kubeadm insists on crictl, which a worker's join never runs.
        f"{_DIRECTORY}/v1beta3.json": _configuration(
            "v1beta3", flags, ignorePreflightErrors=["FileExisting-crictl"]
        ),
        f"{_DIRECTORY}/v1beta4.json": _configuration(
            "v1beta4", [{"name": flag, "value": value} for flag, value in flags.items()]
        ),
    }


def _configuration(version: str, kubelet_args: object, **more: object) -> str:
    registration = {"name": "@NODE_NAME@", "kubeletExtraArgs": kubelet_args, **more}
    return json.dumps(
        {
            "apiVersion": f"kubeadm.k8s.io/{version}",
            "kind": "JoinConfiguration",
            "discovery": {"file": {"kubeConfigPath": f"{_DIRECTORY}/discovery.conf"}},
            "nodeRegistration": registration,
        }
    )


def _kubeconfig(api_server: str, join: Join) -> str:
    cluster = {
        "server": f"https://{api_server}",
        "certificate-authority-data": base64.b64encode(join.ca_pem.encode()).decode(),
    }
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "kubernetes", "cluster": cluster}],
            "users": [{"name": "join", "user": {"token": join.token}}],
            "contexts": [{"name": "join", "context": {"cluster": "kubernetes", "user": "join"}}],
            "current-context": "join",
        }
    )
