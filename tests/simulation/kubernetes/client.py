"""Takes the place of the HTTP client inside the provider's real `Api`."""

import contextlib
import json
import threading
import time
from unittest import mock

import httpx2 as httpx
from lightkube import KubeConfig
from lightkube.config import client_adapter

from cloudprovider.kube import Api
from tests.simulation.kubernetes.server import selector, target_of
from tests.simulation.kubernetes.store import with_metadata

NAMESPACE = "hotnode"
_CREDENTIALS = KubeConfig.from_server("http://simulated.invalid")


def connect(client):
    with (
        mock.patch.object(KubeConfig, "from_service_account", lambda: _CREDENTIALS),
        mock.patch.object(client_adapter, "Client", lambda *_: client),
    ):
        return Api(None, NAMESPACE)


def response(code, body, headers=None):
    return httpx.Response(code, content=json.dumps(body).encode(), headers=headers)


class Client:
    """A perfect connection."""

    def __init__(self, server):
        self.server = server

    def request(self, method, path, params=None, content=None, timeout=4, **options):
        body = json.loads(content or json.dumps(options.get("json")))
        return self.send(method, path, dict(params or {}), body, timeout)

    def send(self, method, path, query, body, timeout):
        return response(*self.server.handle(method, path, query, body))

    @contextlib.contextmanager
    def stream(self, _method, path, params, timeout):
        events = self.watch(target_of(path), params)
        yield httpx.Response(200, content=(json.dumps(e).encode() + b"\n" for e in events))

    def before_sending(self, target, events):
        """Called each time that a watch wakes, with the events that are due."""

    def watch(self, target, query):
        store, selects = self.server.store, selector(target, query)
        seen, end = int(query["resourceVersion"]), time.monotonic() + int(query["timeoutSeconds"])
        if seen < store.compacted:
            yield {"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}}
            return
        while True:
            store.watchers[target.kind].append(changed := threading.Event())
            changes = [change for change in store.since(seen) if change.kind == target.kind]
            events = [event for change in changes if (event := _event(change, selects))]
            seen, over = max(seen, store.revision), time.monotonic() >= end
            self.before_sending(target, events)
            yield from events
            if over:
                yield {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": str(seen)}}}
                return
            changed.wait(end - time.monotonic())
            if seen < store.compacted:
                return


def _event(change, selects):
    if selects(change.new):
        return {"type": "MODIFIED" if selects(change.old) else "ADDED", "object": change.new}
    if selects(change.old):
        gone = with_metadata(change.old, resourceVersion=str(change.revision))
        return {"type": "DELETED", "object": gone}
    return None
