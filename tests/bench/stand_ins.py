"""The least that kubelets, workloads and a scheduler would write, for thousands of nodes.

Each runs as a process, so that it does not slow the client whose calls are timed.
"""

import http.client
import json
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cloudprovider.sdk import MachineState, MiB
from providers.sim.store import DiskStore
from tests.bench.shape import Shape, node_labels, resident_pod
from tests.support.cluster import NODES, PODS

_READY = [{"type": "Ready", "status": "True"}]
_REFUSED = [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]


class StandIns:
    def __init__(self, plane, shape, sim_directory, stack):
        who = plane.authority.client("stand-ins", "system:masters")
        self._arguments = plane.endpoint, who.ca, who.cert, who.key, shape.machines, sim_directory
        self._stack = stack

    def start(self, role):
        """`role` is a method of `_Roles`."""
        command = [sys.executable, "-m", __name__, role, *map(str, self._arguments)]
        process = self._stack.enter_context(subprocess.Popen(command))
        self._stack.callback(process.kill)
        return process

    def run(self, role):
        assert self.start(role).wait() == 0


class _Roles:
    def __init__(self, endpoint, ca, cert, key, machines, sim_directory):
        self._endpoint, self._tls = endpoint, ssl.create_default_context(cafile=ca)
        self._tls.load_cert_chain(cert, key)
        self._shape, self._store = Shape(int(machines)), DiskStore(Path(sim_directory))
        self._pool, self._local = ThreadPoolExecutor(4), threading.local()

    def kubelets(self):
        """Register a Node for each machine, and show its size. There are no heartbeats."""
        shown = {}

        def report(machine):
            size = machine.size
            room = {"cpu": size.cpu, "memory": size.memory - 400 * MiB, "pods": 110}
            room["ephemeral-storage"] = "18Gi"
            status = {"capacity": room, "allocatable": room, "conditions": _READY}
            if machine.name in shown:
                self._send("PATCH", f"{NODES}/{machine.name}/status", {"status": status})
            else:
                metadata = {"name": machine.name, "labels": node_labels(machine.name)}
                spec = {"providerID": machine.provider_id}
                self._send("POST", NODES, {"metadata": metadata, "spec": spec, "status": status})
            shown[machine.name] = size

        while True:
            self._each(report, (m for m in self._machines() if shown.get(m.name) != m.size))
            time.sleep(1)

    def fill_nodes(self):
        self._each(lambda m: self._send("POST", PODS, resident_pod(m.name)), self._machines())

    def create_pods(self):
        self._each(lambda pod: self._send("POST", PODS, pod), self._pending())

    def refuse_pods(self):
        paths = (f"{PODS}/{pod['metadata']['name']}/status" for pod in self._pending())
        self._each(lambda at: self._send("PATCH", at, {"status": {"conditions": _REFUSED}}), paths)

    def _pending(self):
        return map(self._shape.pending_pod, range(self._shape.pending))

    def _machines(self):
        listed = (each.machine for host in self._shape.hosts for each in self._store.on(host)[0])
        return [machine for machine in listed if machine.state is MachineState.RUNNING]

    def _each(self, function, items):
        list(self._pool.map(function, items))

    def _send(self, method, path, body):
        """The testbed's client would pay for a TLS handshake each time."""
        if time.monotonic() > getattr(self._local, "stale_at", 0):
            self._local.connection = http.client.HTTPSConnection(self._endpoint, context=self._tls)
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        self._local.connection.request(method, path, json.dumps(body), {"Content-Type": kind})
        reply = self._local.connection.getresponse()
        text = reply.read()
        assert reply.status < 300, text
        self._local.stale_at = time.monotonic() + 30


if __name__ == "__main__":
    getattr(_Roles(*sys.argv[2:]), sys.argv[1])()
