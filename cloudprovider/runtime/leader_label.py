"""The label by which a Service finds the leader's pod, so that a standby can be Ready too.

It only steers calls. What keeps two replicas from acting at once is the Lease.
"""

from cloudprovider.kube import Api, KubeError
from cloudprovider.runtime.loops import Controller

POD_VARIABLE = "HOTNODE_POD_NAME"
"""Set by the manifests that select the label and grant the right to it, so no config can differ."""


class LeaderLabel(Controller):
    pause = 5

    def __init__(self, api: Api, pod: str, cluster: str) -> None:
        self._api, self._pod = api, pod
        self._path = f"/api/v1/namespaces/{api.namespace}/pods"
        # The second tells our replicas from another provider's in the same namespace.
        self._labels = {"hotnode/leader": "true", "hotnode/leader-of": cluster}

    def remove(self) -> None:
        """A container that starts again is in the pod that it had, perhaps as the leader."""
        self._mark(self._pod, leads=False)

    def reconcile(self) -> None:
        """A leader that is frozen, cut off or dead cannot give the label up, so we take it.

        We keep looking, because that leader's last write may yet land.
        """
        selector = ",".join(f"{key}={value}" for key, value in self._labels.items())
        pods = self._api.items(self._path, labelSelector=selector)
        marked = {pod["metadata"]["name"] for pod in pods}
        if self._pod not in marked:
            self._mark(self._pod, leads=True)
        for other in marked - {self._pod}:
            try:
                self._mark(other, leads=False)
            except KubeError as error:
                if error.status != 404:
                    raise

    def _mark(self, pod: str, *, leads: bool) -> None:
        labels = self._labels if leads else dict.fromkeys(self._labels)
        self._api.patch(f"{self._path}/{pod}", {"metadata": {"labels": labels}})
