"""Takes the place of the HTTP client inside the provider's real `Api`."""

import contextlib
import json
import threading
import time
from unittest import mock

from cloudprovider.kube import Api, connection
from tests.simulation.kubernetes.server import selector, target_of
from tests.simulation.kubernetes.store import with_metadata

NAMESPACE = "kube-system"
TIMEOUT = 4
"""That which `Api` gives its client."""


def connect(client):
    with (
        mock.patch.object(connection, "in_cluster", return_value=mock.Mock(warnings=())),
        mock.patch.object(connection, "Session", return_value=client),
    ):
        return Api(None, NAMESPACE)


class Response:
    """As much of httpx's as `Api` reads. The real one would take a tenth of a run's time."""

    def __init__(self, code, body, headers=None):
        self.status_code, self.is_success, self.headers = code, code < 300, headers or {}
        self._body = body

    def read(self):
        return json.dumps(self._body).encode()

    def json(self):
        return json.loads(self.read())

    def iter_bytes(self):
        return (json.dumps(event).encode() + b"\n" for event in self._body)


class Client:
    """A perfect connection."""

    def __init__(self, server):
        self.server = server

    def request(self, method, path, params=None, content=None, timeout=TIMEOUT, **options):
        body = json.loads(content or json.dumps(options.get("json")))
        return self.send(method, path, dict(params or {}), body, timeout)

    def send(self, method, path, query, body, timeout):
        return Response(*self.server.handle(method, path, query, body))

    @contextlib.contextmanager
    def stream(self, _method, path, params, timeout):
        yield Response(200, self.watch(target_of(path), params))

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
            events = [event for change in changes if (event := event_of(change, selects))]
            seen, over = max(seen, store.revision), time.monotonic() >= end
            self.before_sending(target, events)
            yield from events
            if over:
                yield {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": str(seen)}}}
                return
            changed.wait(end - time.monotonic())
            if seen < store.compacted:
                return


def event_of(change, selects):
    if selects(change.new):
        return {"type": "MODIFIED" if selects(change.old) else "ADDED", "object": change.new}
    if selects(change.old):
        gone = with_metadata(change.old, resourceVersion=str(change.revision))
        return {"type": "DELETED", "object": gone}
    return None
