"""What the scheduler reads beside Nodes, pods and volumes. Growth does less without any of it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from cloudprovider.fleet.k8s.selectors import NamespaceLabels
from cloudprovider.fleet.k8s.volumes import Volumes
from cloudprovider.kube import parse, parse_storage
from cloudprovider.kube.api import Api, Json, KubeError
from cloudprovider.kube.informer import Informer

T = TypeVar("T")

_STORAGE = "storage.k8s.io"
_LATE_BINDING = "pods with an unbound claim get no growth and wake no standby node"
_LIMITS = "a node may grow for a pod whose volumes it cannot attach"
_BY_NAMESPACE = "pods whose affinity has a namespaceSelector get no growth and wake no standby node"
RESOURCES: Mapping[str, tuple[str, str]] = {
    "storageclasses": (_STORAGE, _LATE_BINDING),
    "csidrivers": (_STORAGE, _LATE_BINDING),
    "csistoragecapacities": (_STORAGE, _LATE_BINDING),
    "csinodes": (_STORAGE, _LIMITS),
    "volumeattachments": (_STORAGE, _LIMITS),
    "namespaces": ("", _BY_NAMESPACE),
}
"""Each one's API group, and what follows if it cannot be read."""
# A right may be withheld for good, and each refusal is a line in the audit log.
_LONGEST_PAUSE = 60


class Extras:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._informers: dict[str, Informer[Any]] = {}
        self._classes = self._informer("storageclasses", parse_storage.storage_class)
        self._drivers = self._informer("csidrivers", parse_storage.reports_capacity)
        self._capacities = self._informer(
            "csistoragecapacities", parse_storage.capacity, lambda each: [each.storage_class]
        )
        self._limits = self._informer("csinodes", parse_storage.attach_limits)
        self._attachments = self._informer(
            "volumeattachments", parse_storage.volume_attachment, lambda each: [each.node]
        )
        self._namespaces = self._informer("namespaces", parse.labels)

    def start(self) -> None:
        """Does nothing the second time."""
        for informer in self._informers.values():
            informer.start()

    def stop(self) -> None:
        for informer in self._informers.values():
            informer.stop()

    @property
    def is_settled(self) -> bool:
        """Whether each has been read, or has turned out to be unreadable."""
        return all(each.is_current or each.failure for each in self._informers.values())

    @property
    def warnings(self) -> list[str]:
        refused: dict[str, list[str]] = {}
        for name, informer in self._informers.items():
            if isinstance(failure := informer.failure, KubeError) and failure.status == 403:
                refused.setdefault(RESOURCES[name][1], []).append(name)
        return [
            f"hotnode may not list and watch {', '.join(names)}, so {effect}"
            for effect, names in refused.items()
        ]

    @property
    def namespaces(self) -> NamespaceLabels | None:
        return self._namespaces.get if self._namespaces.is_current else None

    def added_to(self, volumes: Volumes) -> Volumes:
        late = (name for name, (_, effect) in RESOURCES.items() if effect is _LATE_BINDING)
        return replace(
            volumes,
            storage_class=self._classes.get,
            capacities=self._capacities.grouped,
            reports_capacity=self._drivers.get,
            attach_limits=self._limits.get if self._limits.is_current else volumes.attach_limits,
            attached=self._attachments.grouped
            if self._attachments.is_current
            else volumes.attached,
            unreadable=tuple(name for name in late if not self._informers[name].is_current),
        )

    def _informer(
        self,
        resource: str,
        read: Callable[[Json], T | None],
        index: Callable[[T], Iterable[str]] = lambda _: (),
    ) -> Informer[T]:
        group, _ = RESOURCES[resource]
        path = f"/apis/{group}/v1/{resource}" if group else f"/api/v1/{resource}"
        informer = self._informers[resource] = Informer(self._api, path, read, index)
        informer.longest_pause = _LONGEST_PAUSE
        return informer
