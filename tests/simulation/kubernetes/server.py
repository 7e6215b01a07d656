"""The API server's verbs, as far as the provider uses them. The contract tests hold it to them."""

import base64
import functools
import re
import time
from datetime import UTC, datetime
from typing import NamedTuple

from tests.simulation.kubernetes.objects import status_patch
from tests.simulation.kubernetes.store import merged, with_metadata

_PATH = re.compile(
    r"/(?:api|apis/[^/]+)/v1(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(?:/([^/]+))?"
)
_LARGEST_CONFIG_MAP = 2**20


class StatusError(Exception):
    def __init__(self, code, message):
        self.status = {"kind": "Status", "code": code, "message": message}


class Target(NamedTuple):
    namespace: str
    kind: str
    name: str
    subresource: str


@functools.cache
def target_of(path):
    return Target(*_PATH.fullmatch(path).groups(""))


def selector(target, query):
    """Returns a test of whether an object is one of those asked for."""
    labels = [term.split("=") for term in query.get("labelSelector", "").split(",") if term]
    fields = re.findall(r"(\w+)\.(\w+)(!?)=([^,]*)", query.get("fieldSelector", ""))

    def selects(item):
        return (
            item is not None
            and target.namespace in ("", item["metadata"].get("namespace"))
            and all(item["metadata"].get("labels", {}).get(key) == value for key, value in labels)
            and all(
                (item.get(part, {}).get(key, "") == value) != bool(negated)
                for part, key, negated, value in fields
            )
        )

    return selects


def delete_pod(store, pod):
    """A pod on a node stays until its kubelet has stopped it."""
    if not pod["spec"].get("nodeName"):
        store.remove("pods", pod)
    elif "deletionTimestamp" not in pod["metadata"]:
        end = time.time() + pod["spec"].get("terminationGracePeriodSeconds", 30)
        stamp = datetime.fromtimestamp(int(end), UTC).isoformat().replace("+00:00", "Z")
        store.patch("pods", pod, {"metadata": {"deletionTimestamp": stamp}})


class Server:
    def __init__(self, store):
        self.store = store

    def handle(self, method, path, query, body):
        """Returns the status code and the body."""
        target = target_of(path)
        verb = target.subresource or ("list" if method == "GET" and not target.name else method)
        try:
            return 200, getattr(self, f"_{verb.lower()}")(target, body or query)
        except StatusError as error:
            return error.status["code"], error.status

    def _get(self, target, _=None):
        if item := self.store.get(target.kind, target.name, target.namespace):
            return item
        raise StatusError(404, f'{target.kind} "{target.name}" not found')

    def _list(self, target, query):
        if int(query.get("resourceVersion", 0)) > self.store.revision:
            raise StatusError(504, "Timeout: Too large resource version")
        items = list(filter(selector(target, query), self.store.all(target.kind)))
        return {"metadata": {"resourceVersion": str(self.store.revision)}, "items": items}

    def _post(self, target, body):
        item = _admitted(target, body)
        if prefix := item["metadata"].get("generateName"):
            item = with_metadata(item, name=f"{prefix}{self.store.revision}")
        if self.store.get(target.kind, name := item["metadata"]["name"], target.namespace):
            raise StatusError(409, f'{target.kind} "{name}" already exists')
        return self.store.add(target.kind, item)

    def _put(self, target, body):
        if target.kind == "leases" and not self.store.get("leases", target.name, target.namespace):
            _require({"metadata": {"uid": ""}}, {"uid": body["metadata"].get("uid")})
            return self._post(target, body)
        old = self._get(target)
        _require(old, body["metadata"])
        kept = {key: old["metadata"][key] for key in ("uid", "resourceVersion")}
        return self.store.put(target.kind, with_metadata(_admitted(target, body), **kept))

    def _patch(self, target, patch):
        old = self._get(target)
        metadata, uid = patch.get("metadata", {}), old["metadata"]["uid"]
        _require(old, {"resourceVersion": metadata.get("resourceVersion")})
        if metadata.get("uid", uid) != uid:
            raise StatusError(422, "metadata.uid: field is immutable")
        return self.store.put(target.kind, merged(old, patch))

    def _delete(self, target, options):
        item = self._get(target)
        _require(item, options.get("preconditions", {}))
        if target.kind == "pods":
            delete_pod(self.store, item)
        else:
            self.store.remove(target.kind, item)
        return item

    def _eviction(self, target, eviction):
        pod = self._get(target)
        labels = pod["metadata"].get("labels", {}).items()
        running = pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
        for budget in self.store.all("poddisruptionbudgets") if running else ():
            spec = budget["spec"]
            if spec["selector"]["matchLabels"].items() <= labels and not spec["maxUnavailable"]:
                raise StatusError(429, "Cannot evict pod as it would violate the pod's budget.")
        return self._delete(target, eviction["deleteOptions"])

    def _status(self, target, patch):
        node = self._get(target)
        return self.store.put("nodes", merged(node, status_patch(node, patch["status"])))

    def _resize(self, target, patch):
        pod, changes = self._get(target), {c["name"]: c for c in patch["spec"]["containers"]}
        containers = [merged(c, changes.get(c["name"], {})) for c in pod["spec"]["containers"]]
        return self.store.put("pods", merged(pod, {"spec": {"containers": containers}}))


def _require(item, preconditions):
    for key in ("uid", "resourceVersion"):
        if preconditions.get(key) not in (None, item["metadata"].get(key)):
            raise StatusError(409, f"the object has been modified: its {key} differs")


def _admitted(target, body):
    item = merged({}, body)
    if target.namespace:
        item = with_metadata(item, namespace=target.namespace)
    if target.kind == "pods":
        item["status"] = {"phase": "Pending"}
    if plain := item.pop("stringData", None):
        item["data"] = {
            key: base64.b64encode(text.encode()).decode() for key, text in plain.items()
        }
    binary = map(base64.b64decode, item.get("binaryData", {}).values())
    if sum(map(len, (*item.get("data", {}).values(), *binary))) > _LARGEST_CONFIG_MAP:
        raise StatusError(422, f"Too long: may not be more than {_LARGEST_CONFIG_MAP} bytes")
    return item
