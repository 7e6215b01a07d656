"""Plays the kubelet and kube-proxy for hotnode's own Deployment. Each pod is a process."""

import http.client
import signal
import threading

import yaml

from tests.support import pods
from tests.support.cluster import is_ready
from tests.support.deployment import NAMESPACE, PODS
from tests.support.machine import free_port
from tests.support.provider import HOTNODE, Provider, hotnode_in_process
from tests.support.waiting import until

_HOME = f"/api/v1/namespaces/{NAMESPACE}"


class Replicas:
    """A context manager. `images` maps a tag to the variables that make the command that release.

    A pod has its account, variables, probe and config, but loopback ports of its own and no TLS.
    """

    def __init__(self, plane, directory, images):
        self._plane, self._api, self._directory, self._images = plane, plane.api, directory, images
        self._running, self._error, self._stopping = {}, None, threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()
        for provider in self._running.values():
            provider.__exit__()
        if self._error:
            raise self._error

    def wait_for(self, tag, ready):
        """Wait for two pods of this release and no others. Returns the one behind the Service."""

        def rolled_out():
            assert not self._error
            found = self._api.items(PODS)
            selector = self._api.get(f"{_HOME}/services/hotnode")["spec"]["selector"].items()
            up = [pod["metadata"] for pod in found if is_ready(pod)]
            served = [each["name"] for each in up if selector <= each["labels"].items()]
            return (list(map(_tag, found)), len(up), len(served)) == (
                [tag] * 2,
                ready,
                1,
            ) and served

        return self._running[until(rolled_out, f"the pods of {tag}", timeout=600)[0]]

    def _run(self):
        try:
            while not self._stopping.wait(0.5):
                for pod in self._api.items(PODS):
                    self._sync(pod["metadata"]["name"], pod)
        except Exception as error:
            self._error = error

    def _sync(self, name, pod):
        if "deletionTimestamp" in pod["metadata"]:
            if provider := self._running.get(name):
                provider.kill(signal.SIGTERM)
            self._api.delete(f"{PODS}/{name}")
        elif provider := self._running.get(name):
            assert provider.process.poll() is None, provider.log()
            if (ready := _passes_probe(provider, pod)) != is_ready(pod):
                status = {
                    "phase": "Running",
                    "conditions": [{"type": "Ready", "status": f"{ready}"}],
                }
                self._api.patch(f"{PODS}/{name}/status", {"status": status})
        elif pod["spec"].get("nodeName"):
            self._running[name] = self._start(self._directory / name, pod)

    def _start(self, directory, pod):
        del pod["spec"]["containers"][0]["volumeMounts"]
        config = yaml.safe_load(
            self._api.get(f"{_HOME}/configmaps/hotnode")["data"]["hotnode.yaml"]
        )
        del config["listen"], config["tls"], config["admin"]
        config["metrics"] = {"listen": f"127.0.0.1:{free_port()}"}
        program = pods.stage(self._plane, directory, pod, HOTNODE)
        provider = Provider(directory, config, env=self._images[_tag(pod)], program=program)
        provider.run_command = hotnode_in_process
        return provider.start(wait=False)


def _tag(pod):
    return pod["spec"]["containers"][0]["image"].rpartition(":")[2]


def _passes_probe(provider, pod):
    connection = http.client.HTTPConnection(provider.config["metrics"]["listen"], timeout=30)
    try:
        connection.request("GET", pod["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"])
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
