"""What a first config needs to know of the Kubernetes cluster."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from cloudprovider.kube import Api, connection
from cloudprovider.kube.connection.kubeconfig import is_in_network

_CLUSTER_INFO = "/api/v1/namespaces/kube-public/configmaps/cluster-info"
_RKE2_JOIN_PORT = 9345


@dataclass(frozen=True)
class Kubernetes:
    kubeconfig: Path
    release: str
    """As the server reports it, such as `v1.34.3+k3s1`."""
    distribution: str | None
    """The `bootstrap.type` that joins it, if one does."""
    host: str
    port: int

    @property
    def version(self) -> str | None:
        return match[0] if (match := re.search(r"\d+\.\d+\.\d+", self.release)) else None

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        return self.host == "localhost" or is_in_network(self.host, ("127.0.0.0/8", "::1"))


def look_at(kubeconfig: Path) -> Kubernetes:
    api = Api(kubeconfig)
    release = (api.get("/version") or {}).get("gitVersion", "")
    rancher = re.search(r"\+(k3s|rke2)", release)
    published = None if rancher else _published_server(api)
    distribution = rancher[1] if rancher else published and "kubeadm"
    server = urlsplit(published or connection.read(kubeconfig).server)
    port = _RKE2_JOIN_PORT if distribution == "rke2" else server.port or 443
    return Kubernetes(kubeconfig, release, distribution, server.hostname or "", port)


def _published_server(api: Api) -> str | None:
    """kubeadm's address for new nodes, where the kubeconfig's may be that of a tunnel."""
    info = api.get(_CLUSTER_INFO) or {}
    try:
        return str(yaml.safe_load(info["data"]["kubeconfig"])["clusters"][0]["cluster"]["server"])
    except (LookupError, TypeError, yaml.YAMLError):
        return None
