"""The parts of the testbed's kind mode that need no Docker."""

import json
import os

import pytest
import yaml

from testbed import kind
from testbed.controlplane import ControlPlane
from tests.support.cluster import find_tools

CONTAINER, ADDRESS = "hotnode-testbed-control-plane:6443", "10.77.0.2:6443"
SYSTEM = "/api/v1/namespaces/kube-system/configmaps"
CLUSTER_INFO = "/api/v1/namespaces/kube-public/configmaps/cluster-info"
DAEMON_SETS = "/apis/apps/v1/namespaces/kube-system/daemonsets"


@pytest.fixture
def plane(tmp_path):
    """Its own, because it is made to look like kind's, which nothing here can join."""
    with ControlPlane(tmp_path / "plane", find_tools(), controllers=()) as plane:
        for path in (CLUSTER_INFO, f"{SYSTEM}/kubeadm-config"):
            data = json.dumps(plane.api.get(path)["data"]).replace(plane.endpoint, CONTAINER)
            plane.api.patch(path, {"data": json.loads(data)})
        kubelet = plane.api.get(f"{SYSTEM}/kubelet-config")["data"]["kubelet"]
        kubelet += "cgroupRoot: /kubelet\n"
        plane.api.patch(f"{SYSTEM}/kubelet-config", {"data": {"kubelet": kubelet}})
        proxy = {"kubeconfig.conf": f"server: https://{CONTAINER}"}
        plane.api.create(SYSTEM, {"metadata": {"name": "kube-proxy"}, "data": proxy})
        labels = {"app": "kindnet"}
        endpoint = {"name": "CONTROL_PLANE_ENDPOINT", "value": CONTAINER}
        pod = {"containers": [{"name": "cni", "image": "kindnetd", "env": [endpoint]}]}
        template = {"metadata": {"labels": labels}, "spec": pod}
        spec = {"selector": {"matchLabels": labels}, "template": template}
        plane.api.create(DAEMON_SETS, {"metadata": {"name": "kindnet"}, "spec": spec})
        yield plane


def test_nothing_that_a_vm_reads_holds_only_for_a_container(plane, tmp_path):
    options = [f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={tmp_path / 'cache'}"]

    kind.admit_vms([str(plane.tools["kubectl"]), *options], ADDRESS)

    for path in (CLUSTER_INFO, f"{SYSTEM}/kubeadm-config", f"{SYSTEM}/kube-proxy", DAEMON_SETS):
        text = json.dumps(plane.api.get(path))
        assert (ADDRESS in text, CONTAINER in text) == (True, False), path
    kubelet = yaml.safe_load(plane.api.get(f"{SYSTEM}/kubelet-config")["data"]["kubelet"])
    assert (kubelet["kind"], "cgroupRoot" in kubelet) == ("KubeletConfiguration", False)


def test_a_docker_that_does_not_answer_is_an_obstacle_in_its_own_words(tmp_path, monkeypatch):
    docker = tmp_path / "docker"
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    docker.write_text("#!/bin/sh\necho 'Cannot connect to the Docker daemon' >&2; exit 1\n")
    docker.chmod(0o700)
    assert "Cannot connect to the Docker daemon" in kind.obstacle()

    docker.write_text("#!/bin/sh\n")
    assert kind.obstacle() is None


def test_a_failed_creation_gives_kinds_verdict_and_no_stack_trace(tmp_path):
    log, verdict = tmp_path / "kind.log", "ERROR: failed to create cluster: failed to init node"
    log.write_text(f"Creating cluster\n{verdict}\n" + "runtime.goexit\n" * 20)
    first, *rest = kind.failure(log).splitlines()
    assert (str(log) in first, rest) == (True, [verdict])
