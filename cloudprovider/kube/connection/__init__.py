"""Reaching the API server as kubectl would, from a kubeconfig or a pod's service account.

No Python client follows all of a kubeconfig: impersonation, renewed certificates and much of the
exec plugins' protocol are missing from each.
"""

from cloudprovider.kube.connection.kubeconfig import CredentialsError, in_cluster, read
from cloudprovider.kube.connection.session import Session

__all__ = ["CredentialsError", "Session", "in_cluster", "read"]
