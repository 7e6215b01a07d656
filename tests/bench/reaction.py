"""From a pod being marked unschedulable to the backend call, and how many resizes a burst costs.

The scheduler and the ReplicaSet controller are real. The baseline is the least that any provider
would have to wait for: one write to the API server, as of the journal.
"""

import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from testbed.controlplane import ControlPlane
from tests.support.cluster import CONTROLLERS, PODS, Cluster, find_tools
from tests.support.growth import full_node
from tests.support.histories import history
from tests.support.site import Site
from tests.support.waiting import until

RUNS, BURSTS, REPLICAS = 11, 8, 10
RESIZE = {"maxCpu": 128, "maxMemory": "16Gi", "auto": True, "growthLimit": {"max": 100}}


def reaction(site, machine, pod):
    def refused_at(pods):
        mine = (each for each in pods if each["metadata"]["name"] == pod)
        return any(each["status"].get("conditions") for each in mine) and time.monotonic()

    before = site.size_of(machine)
    with history(site.cluster.api, PODS, refused_at) as moments:
        site.cluster.create_pod(pod, cpu=1)
        until(lambda: site.size_of(machine) != before, interval=0.005)
        called = time.monotonic()
    site.node_of(pod)
    site.outcome(machine)
    return called - next(filter(None, moments))


def resizes_for_a_burst(site, machine, name):
    cluster = site.cluster
    resizes, running = len(cluster.events("Growing")), len(cluster.running_pods())
    cluster.create_workload("Deployment", name, cpu=1, replicas=REPLICAS)
    until(lambda: len(cluster.running_pods()) == running + REPLICAS)
    site.outcome(machine)
    return len(cluster.events("Growing")) - resizes


def one_write(cluster, number):
    began = time.monotonic()
    cluster.api.create(
        "/api/v1/namespaces/default/configmaps", {"metadata": {"name": f"c{number}"}}
    )
    return time.monotonic() - began


def main():
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hotnode-")))
        plane = ControlPlane(directory / "plane", find_tools(), controllers=CONTROLLERS)
        site = Site(Cluster(stack.enter_context(plane)), directory, stack)
        machine = full_node(site, RESIZE)
        rows = {
            "unschedulable to the backend call": [
                reaction(site, machine, f"p{n}") for n in range(RUNS)
            ],
            "one write to the API server": [one_write(site.cluster, n) for n in range(RUNS)],
        }
        for name, times in rows.items():
            print(f"{name:36} {statistics.median(times):.3f} s ({min(times):.3f}-{max(times):.3f})")
        resizes = [resizes_for_a_burst(site, machine, f"burst{n}") for n in range(BURSTS)]
        print(f"resizes for a Deployment of {REPLICAS}, in {BURSTS} runs: {resizes}")
