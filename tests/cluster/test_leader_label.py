"""Two replicas with the shipped Deployment's variables, probes and rights, and its Service."""

import http.client
import signal

import pytest

from tests.support import pods
from tests.support.deployment import PODS, access_without, find, render
from tests.support.machine import free_port
from tests.support.provider import HOTNODE, Provider
from tests.support.waiting import until

LEASE = "/apis/coordination.k8s.io/v1/namespaces/hotnode/leases/hotnode-test"
LEADER = {"hotnode/leader": "true", "hotnode/leader-of": "test"}


class Replicas:
    def __init__(self, site):
        self._site, self._api = site, site.cluster.api
        shipped = render(site.cluster.plane)
        self._template = find(shipped, "Deployment", "hotnode")["spec"]["template"]
        self._selector = find(shipped, "Service", "hotnode")["spec"]["selector"]

    def start(self, name, labels=None, **spec):
        pod = {
            "metadata": {
                "name": name,
                "labels": self._template["metadata"]["labels"] | (labels or {}),
            },
            "spec": self._template["spec"] | spec,
        }
        pod = self._api.create(PODS, pod)
        del pod["spec"]["containers"][0]["volumeMounts"]
        directory = self._site.directory / name
        program = pods.stage(self._site.cluster.plane, directory, pod, HOTNODE)
        config = self._site.config() | {
            "kubernetes": {"leaderElection": True},
            "metrics": {"listen": f"127.0.0.1:{free_port()}"},
        }
        provider = self._site.stack.push(Provider(directory, config, program=program))
        return provider.start(wait=False)

    def is_ready(self, provider):
        path = self._template["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"]
        return status_of(provider, path) == 200

    def behind_the_service(self):
        selector = ",".join(f"{key}%3D{value}" for key, value in self._selector.items())
        return [p["metadata"]["name"] for p in self._api.items(f"{PODS}?labelSelector={selector}")]


@pytest.fixture
def replicas(site):
    return Replicas(site)


def status_of(provider, path):
    connection = http.client.HTTPConnection(provider.config["metrics"]["listen"], timeout=30)
    try:
        connection.request("GET", path)
        return connection.getresponse().status
    except ConnectionError:
        return None
    finally:
        connection.close()


def test_both_are_ready_and_the_service_follows_the_lease(replicas, cluster):
    first = replicas.start("first")
    until(lambda: replicas.behind_the_service() == ["first"])
    # As when a leader's container starts again. The first cannot be what takes this label off.
    first.process.send_signal(signal.SIGSTOP)
    second = replicas.start("second", LEADER)
    second.config["groups"]["workers"]["maxSize"] = 3
    until(lambda: replicas.is_ready(second))
    assert replicas.behind_the_service() == ["first"]
    assert status_of(second, "/readyz") == 503

    second.write_config()
    # Sooner than it would run out.
    cluster.api.patch(LEASE, {"spec": {"holderIdentity": ""}})
    until(lambda: replicas.is_ready(second) and replicas.behind_the_service() == ["second"])
    assert status_of(second, "/readyz") == 200
    assert second.log().index("the new config is in force") < second.log().index("serving")
    assert first.kill(signal.SIGCONT) == 1

    # The old leader's last writes land late, and another provider shares the namespace.
    cluster.api.patch(f"{PODS}/first", {"metadata": {"labels": LEADER}})
    cluster.api.patch(f"{PODS}/second", {"metadata": {"labels": dict.fromkeys(LEADER)}})
    others = LEADER | {"hotnode/leader-of": "other"}
    spec = cluster.api.get(f"{PODS}/first")["spec"]
    cluster.api.create(PODS, {"metadata": {"name": "other", "labels": others}, "spec": spec})
    until(lambda: replicas.behind_the_service() == ["second"])
    assert cluster.api.get(f"{PODS}/other")["metadata"]["labels"] == others


def test_one_that_may_not_label_its_pod_stops_before_it_takes_the_lease(replicas, cluster):
    access_without(cluster, "pods")
    provider = replicas.start("first", serviceAccountName="hotnode-without-pods")
    assert provider.process.wait(60) == 1
    assert 'cannot patch resource "pods"' in provider.log()
    assert "waiting for the lease" not in provider.log()
