"""Kubernetes access. The only importer of httpx."""

from cloudprovider.kube.api import Api, KubeError
from cloudprovider.kube.cluster import Cluster, PodSnapshot
from cloudprovider.kube.tokens import Tokens

__all__ = ["Api", "Cluster", "KubeError", "PodSnapshot", "Tokens"]
