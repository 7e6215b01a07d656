"""A stand-in for Kubernetes on loopback: the simulation's API, kubelets and a scheduler."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from providers.sim.store import DiskStore
from tests.simulation.kubernetes import objects
from tests.simulation.kubernetes.client import event_of
from tests.simulation.kubernetes.server import Server, selector, target_of
from tests.simulation.kubernetes.store import Store

_TICK = 0.1
_UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


class Cluster:
    """Each sim machine under `machines` becomes a Node. Its threads end with the process."""

    def __init__(self, machines):
        self._machines, self._store, self._lock = DiskStore(machines), Store(), threading.Lock()
        self._server = Server(self._store)
        http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        http.cluster, self.url = self, f"http://127.0.0.1:{http.server_port}"
        for work in (http.serve_forever, self._run):
            threading.Thread(target=work, daemon=True).start()

    @property
    def kubeconfig(self):
        return {
            "clusters": [{"name": "demo", "cluster": {"server": self.url}}],
            "contexts": [{"name": "demo", "context": {"cluster": "demo"}}],
            "current-context": "demo",
        }

    def freeze(self):
        """For good, so that the machines' files can be removed under it."""
        self._lock.acquire()

    def all(self, kind):
        with self._lock:
            return self._store.all(kind)

    def create_pod(self, name, cpu, memory):
        container = {"name": name, "resources": {"requests": {"cpu": cpu, "memory": memory}}}
        pod = {"metadata": {"name": name}, "spec": {"containers": [container]}}
        self.handle("POST", "/api/v1/namespaces/default/pods", {}, pod)

    def delete_pod(self, name):
        with self._lock:
            self._store.remove("pods", self._store.get("pods", name, "default"))

    def handle(self, method, path, query, body):
        with self._lock:
            return self._server.handle(method, path, query, body)

    def watch(self, path, query):
        target, seen = target_of(path), int(query["resourceVersion"])
        selects, end = selector(target, query), time.monotonic() + int(query["timeoutSeconds"])
        while time.monotonic() < end:
            with self._lock:
                changes, seen = self._store.since(seen), self._store.revision
            yield from filter(
                None, (event_of(c, selects) for c in changes if c.kind == target.kind)
            )
            time.sleep(_TICK)

    def _run(self):
        while True:
            with self._lock:
                for machine in self._machines.all():
                    self._report(machine)
                for pod in self._store.all("pods"):
                    self._schedule(pod)
            time.sleep(_TICK)

    def _report(self, machine):
        size = machine.guest_size
        room = {"cpu": str(size.cpu), "memory": str(size.memory), "pods": "110"}
        status = {"capacity": room, "allocatable": room}
        if node := self._store.get("nodes", machine.name):
            return self._store.patch("nodes", node, {"status": status})
        node = {
            "metadata": {"name": machine.name},
            "spec": {"providerID": machine.provider_id},
            "status": status | {"conditions": [{"type": "Ready", "status": "True"}]},
        }
        return self._store.add("nodes", node)

    def _schedule(self, pod):
        if "nodeName" in pod["spec"]:
            return
        store, needs = self._store, objects.requests_of(pod)
        room = objects.free_room(filter(objects.is_open, store.all("nodes")), store.all("pods"))
        if node := next((name for name, free in room.items() if needs.fits_in(free)), None):
            running = {"phase": "Running", "conditions": None}
            store.patch("pods", pod, {"spec": {"nodeName": node}, "status": running})
        else:
            store.patch("pods", pod, {"status": {"conditions": [_UNSCHEDULABLE]}})


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def answer(self):
        cluster, url = self.server.cluster, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        if "watch" in query:
            code, lines = 200, cluster.watch(url.path, query)
        else:
            code, *lines = cluster.handle(self.command, url.path, query, body)
        self.send_response(code)
        self.end_headers()
        for line in lines:
            self.wfile.write(json.dumps(line).encode() + b"\n")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass
