"""The rights that a config needs, and which of them the credentials lack."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from cloudprovider.fleet.k8s.names import TOPOLOGY_API_GROUP, TOPOLOGY_RESOURCE
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.kube import extras
from cloudprovider.kube.api import Api
from cloudprovider.kube.balloons import PRIORITY_CLASS
from cloudprovider.kube.tokens import ca_config_map


class Right(NamedTuple):
    verb: str
    resource: str
    group: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        what = " ".join(filter(None, (self.verb, self.resource, self.name)))
        return f"{what} in namespace {self.namespace}" if self.namespace else what


ASK_KUBELETS = Right("get", "nodes/proxy")
"""Used if granted, and never demanded: it also allows running commands in any container."""


def needed(
    namespace: str, cluster: str, groups: Collection[Group], *, lease: bool
) -> Iterator[Right]:
    def rights(verbs: str, resource: str, **where: str) -> Iterator[Right]:
        return (Right(verb, resource, **where) for verb in verbs.split())

    yield from rights("list watch patch delete", "nodes")
    yield from rights("list watch", "pods")
    yield from rights("create", "pods/eviction")
    yield from rights("create", "events")
    yield from rights("get list create update", "configmaps", namespace=namespace)
    if lease:
        yield from rights(
            "get create update", "leases", group="coordination.k8s.io", namespace=namespace
        )
    if any(group.joins_by_token for group in groups):
        yield from rights("create delete", "secrets", namespace="kube-system")
        yield from rights("create", "secrets", namespace=namespace)
        yield from rights(
            "get", "secrets", namespace=namespace, name=f"hotnode-{cluster}-token-key"
        )
        for name in sorted({ca_config_map(g.distribution) for g in groups if g.distribution}):
            yield from rights("get", "configmaps", namespace="kube-public", name=name)
    if has_standby := any(group.settings.most_standby for group in groups):
        yield from rights("patch", "nodes/status")
    if has_standby or any(g.settings.grows or g.settings.replaces_on_its_own for g in groups):
        yield from rights("list watch", "persistentvolumeclaims")
        yield from rights("list watch", "persistentvolumes")
    if any(group.settings.balloons for group in groups):
        yield from rights(
            "list create update delete", "daemonsets", group="apps", namespace=namespace
        )
        yield from rights("patch", "pods/resize", namespace=namespace)
        yield from rights("get", "priorityclasses", group="scheduling.k8s.io", name=PRIORITY_CLASS)
        yield from rights("create", "priorityclasses", group="scheduling.k8s.io")
    if any(group.settings.numa.publish_topology for group in groups):
        yield from rights(
            "get list create patch delete", TOPOLOGY_RESOURCE, group=TOPOLOGY_API_GROUP
        )


def wanted(groups: Collection[Group]) -> dict[Right, str]:
    """The rights that are not needed, each with what follows from its lack."""
    if not any(group.settings.grows or group.settings.most_standby for group in groups):
        return {}
    return {
        Right(verb, resource, group): effect
        for resource, (group, effect) in extras.RESOURCES.items()
        for verb in ("list", "watch")
    }


def lacking(api: Api, rights: Iterable[Right]) -> list[Right]:
    return [right for right in dict.fromkeys(rights) if not _is_allowed(api, right)]


def _is_allowed(api: Api, right: Right) -> bool:
    resource, _, subresource = right.resource.partition("/")
    attributes = right._asdict() | {"resource": resource, "subresource": subresource}
    review = api.create(
        "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
        {"spec": {"resourceAttributes": attributes}},
    )
    return bool(review["status"]["allowed"])
