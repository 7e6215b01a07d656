"""A pod is stuck, its node grows, and the room is given back."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from cloudprovider.cli.output import paint, say, table
from cloudprovider.sdk import format_bytes
from tests.demo.cluster import Cluster
from tests.simulation.kubernetes.objects import amounts, name_of

HOTNODE = Path(sys.executable).with_name("hotnode")
PATIENCE = 120
CONFIG = """
apiVersion: hotnode/v1
cluster: demo
kubernetes: {kubeconfig: kubeconfig}
backends:
  sim: {type: sim, stateDir: sim, resizeTime: 1s, hosts: [{name: sim, cpu: 16, memory: 64Gi}]}
groups:
  workers:
    backend: sim
    maxSize: 3
    cpu: 2
    memory: 4Gi
    resize: {maxCpu: 8, maxMemory: 16Gi, auto: true, shrinkAfter: 3s}
"""
INTRODUCTION = """\
Real:       hotnode serve, with all of its decisions, and the hotnode commands.
Simulated:  the machine, which is a file of the sim backend, and Kubernetes: small stand-ins
            play the API server, the scheduler and the kubelet. No container runs, there is
            no autoscaler, and the timing says nothing of a real cluster's."""


class DemoError(Exception):
    pass


class Demo:
    def __init__(self, directory, pause):
        self._directory, self._pause = directory, pause
        self._cluster = Cluster(directory / "sim")
        self._log, self._told = directory / "log", set()
        self._address = _free_address()
        # The user's own settings would point the commands at another provider.
        self._env = {k: v for k, v in os.environ.items() if not k.startswith("HOTNODE_")}
        self._env |= {"HOTNODE_ADDRESS": self._address, "no_proxy": "*", "NO_PROXY": "*"}

    def run(self):
        say(INTRODUCTION)
        with self._serving():
            self._start_with_one_node()
            self._grow()
            self._shrink()
        self._heading("That is all. To drive it yourself: make run. For VMs: docs/first-node.md")

    def _start_with_one_node(self):
        self._heading("1. A group has one node of 2 CPUs and 4Gi, which may grow to 8 and 16Gi.")
        self._hotnode("add", "workers", "1", "--wait")
        self._cluster.create_pod("web", "1500m", "2Gi")
        self._until(lambda: self._phase("web") == "Running", "the first pod to run")
        self._show_cluster()

    def _grow(self):
        self._heading("2. A pod arrives that does not fit. Usually it would wait for a new VM.")
        self._cluster.create_pod("build", "3", "6Gi")
        self._show_cluster()
        self._heading("3. hotnode grows the running node, and says so in Kubernetes Events.")
        self._until(lambda: self._phase("build") == "Running", "the stuck pod to run")
        self._until(lambda: "Resized" in self._tell_events(), "the resize to end")
        self._heading("4. The pod runs on the same node, and web was not disturbed.")
        self._show_cluster()
        self._hotnode("status")

    def _shrink(self):
        self._heading("5. The pod ends, and the room goes back: here after 3s, by default 10m.")
        self._cluster.delete_pod("build")
        self._until(lambda: self._tell_events().count("Resized") > 1, "the node to shrink")
        self._show_cluster()

    @contextmanager
    def _serving(self):
        (self._directory / "kubeconfig").write_text(json.dumps(self._cluster.kubeconfig))
        (self._directory / "hotnode.yaml").write_text(f"{CONFIG}listen: {self._address}")
        with self._log.open("w") as log:
            command = [HOTNODE, "serve", "--config", "hotnode.yaml"]
            self._provider = subprocess.Popen(
                command, cwd=self._directory, env=self._env, stderr=log
            )
        try:
            self._until(lambda: "serving" in self._log.read_text(), "the provider to start")
            yield
        finally:
            self._cluster.freeze()
            self._provider.kill()  # Nothing that it could save is kept.
            self._provider.wait()

    def _until(self, done, what):
        deadline = time.monotonic() + PATIENCE
        while not done():
            if self._provider.poll() is not None or time.monotonic() > deadline:
                raise DemoError(f"gave up waiting for {what}. Its log:\n{self._log.read_text()}")
            self._tell_events()
            time.sleep(0.1)

    def _heading(self, text):
        time.sleep(self._pause)
        say("", paint((text, "cyan")))

    def _hotnode(self, *arguments):
        say("", f"$ hotnode {' '.join(arguments)}")
        if subprocess.run([HOTNODE, *arguments], cwd=self._directory, env=self._env).returncode:
            raise DemoError(f"hotnode {arguments[0]} failed. The log:\n{self._log.read_text()}")

    def _phase(self, name):
        return next(p["status"]["phase"] for p in self._cluster.all("pods") if name_of(p) == name)

    def _tell_events(self):
        """Prints the new ones, and returns the reasons of all."""
        events = self._cluster.all("events")
        for event in (each for each in events if name_of(each) not in self._told):
            self._told.add(name_of(event))
            about = event["involvedObject"]
            say(f"   {about['kind']} {about['name']}: {event['message']}")
        return [event["reason"] for event in events]

    def _show_cluster(self):
        nodes = [(name_of(n), _size(n["status"]["capacity"])) for n in self._cluster.all("nodes")]
        say("", *table(("NODE", "CAPACITY"), nodes))
        say("", *table(("POD", "REQUESTS", "STATUS", "NODE"), map(_row, self._cluster.all("pods"))))


def _free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def _size(resources):
    size = amounts(resources)
    return f"{size.cpu / 1000:g} CPU, {format_bytes(size.memory)}"


def _row(pod):
    phase, requests = pod["status"]["phase"], pod["spec"]["containers"][0]["resources"]["requests"]
    status = paint((phase, "green" if phase == "Running" else "yellow"))
    return name_of(pod), _size(requests), status, pod["spec"].get("nodeName", "-")
