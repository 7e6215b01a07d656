"""The real autoscaler with the chart's flags, rights and certificate, as a plain process."""

from contextlib import ExitStack

import pytest

from testbed import autoscaler
from testbed.processes import Server
from tests.support import pods
from tests.support.chart import Release
from tests.support.cluster import cluster, control_plane
from tests.support.kubelets import Kubelets, sim_machines
from tests.support.provider import HOTNODE
from tests.support.sim import WORKERS, Sim
from tests.support.waiting import until

__all__ = ["cluster", "control_plane"]

QUICK = [
    "--scan-interval=1s",
    "--scale-down-delay-after-add=0s",
    "--scale-down-unneeded-time=1s",
    "--unremovable-node-recheck-timeout=1s",
    "--node-delete-delay-after-taint=0s",
]


@pytest.mark.skipif(not autoscaler.binary(), reason=f"needs {autoscaler.VARIABLE}")
def test_it_adds_a_node_and_drains_and_removes_it(cluster, tmp_path):
    sim, release = Sim(tmp_path / "sim"), Release(tmp_path, cluster.plane)
    bootstrap = {"type": "kubeadm", "apiServer": cluster.endpoint}
    config = sim.config({"workers": WORKERS | {"bootstrap": bootstrap}}) | {"cluster": "test"}
    release.install(
        {"config": config, "replicas": 1, "autoscaler": {"enabled": True, "extraArgs": QUICK}}
    )
    until(lambda: len(release.get("pods")) == 2)
    programs = {"hotnode": HOTNODE, "cluster-autoscaler": autoscaler.binary()}

    with ExitStack() as stack:
        for name, pod in release.get("pods").items():
            (container,) = pod["spec"]["containers"]
            program, hosts = programs[container["name"]], ["hotnode.hotnode.svc"]
            script = pods.stage(cluster.plane, tmp_path / name, pod, program, hosts)
            server = Server([script, *container["args"]], tmp_path / f"{container['name']}.log")
            stack.callback(lambda log=server.log: print(log.read_text()[-10_000:]))
            stack.callback(server.stop)
        stack.enter_context(Kubelets(cluster, sim_machines(sim.directory), config["groups"]))
        cluster.create_workload("Deployment", "web", replicas=1)
        until(cluster.running_pods, "a node for the pod", timeout=300)
        (first,) = sim.machines()
        cluster.create_node("roomy", cpu=64, memory="64Gi")
        until(lambda: first not in cluster.nodes(), "the node to go", timeout=300)

    assert not sim.machines()
    assert "web" in " ".join(
        event["involvedObject"]["name"] for event in cluster.events("ScaleDown")
    )
    assert "forbidden" not in (tmp_path / "cluster-autoscaler.log").read_text()
