"""The files with which a machine runs `kubeadm join`."""

import base64
import json

from cloudprovider.bootstrap.joining import DIRECTORY, JOIN_SCRIPT, Join
from cloudprovider.bootstrap.kubelet_flags import kubelet_flags
from cloudprovider.bootstrap.scripts import guest_file
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.sdk import Shape


def join_files(group: Group, shape: Shape, join: Join) -> dict[str, str]:
    """Return contents by path. The script fills in the machine's identity, and picks a version."""
    bootstrap = group.settings.bootstrap
    assert bootstrap
    flags = kubelet_flags(group, shape, "@PROVIDER_ID@")
    return {
        JOIN_SCRIPT: guest_file("join.sh"),
        f"{DIRECTORY}/discovery.conf": _kubeconfig(f"https://{bootstrap.api_server}", join),
        # Up to 1.30 kubeadm insists on crictl, which a worker's join never runs.
        f"{DIRECTORY}/v1beta3.json": _configuration(
            "v1beta3", flags, ignorePreflightErrors=["FileExisting-crictl"]
        ),
        f"{DIRECTORY}/v1beta4.json": _configuration(
            "v1beta4", [{"name": flag, "value": value} for flag, value in flags.items()]
        ),
    }


def _configuration(version: str, kubelet_args: object, **more: object) -> str:
    registration = {"name": "@NODE_NAME@", "kubeletExtraArgs": kubelet_args, **more}
    return json.dumps(
        {
            "apiVersion": f"kubeadm.k8s.io/{version}",
            "kind": "JoinConfiguration",
            "discovery": {"file": {"kubeConfigPath": f"{DIRECTORY}/discovery.conf"}},
            "nodeRegistration": registration,
        }
    )


def _kubeconfig(server: str, join: Join) -> str:
    cluster = {
        "server": server,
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
