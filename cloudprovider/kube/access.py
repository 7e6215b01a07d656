"""The rights that a config needs, and which of them the credentials lack."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cloudprovider.kube.api import Api


class Right(NamedTuple):
    verb: str
    resource: str
    group: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        what = " ".join(filter(None, (self.verb, self.resource, self.name)))
        return f"{what} in namespace {self.namespace}" if self.namespace else what


def needed(namespace: str, cluster: str, *, tokens: bool) -> Iterator[Right]:
    yield from (Right(verb, "nodes") for verb in ("list", "watch", "patch", "delete"))
    yield from (Right(verb, "pods") for verb in ("list", "watch"))
    yield Right("create", "pods/eviction")
    yield Right("create", "events")
    for verb in ("get", "list", "create", "update"):
        yield Right(verb, "configmaps", namespace=namespace)
    if tokens:
        yield from (
            Right(verb, "secrets", namespace="kube-system") for verb in ("create", "delete")
        )
        yield Right("create", "secrets", namespace=namespace)
        yield Right("get", "secrets", namespace=namespace, name=f"hotnode-{cluster}-token-key")
        yield Right("get", "configmaps", namespace="kube-public", name="cluster-info")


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
