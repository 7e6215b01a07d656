"""The real autoscaler, control plane and provider, over mutual TLS. Machines are simulated."""

import contextlib
import os

import pytest

from testbed import autoscaler
from testbed.certs import Authority
from tests.support.cluster import cluster, control_plane
from tests.support.kubelets import Kubelets, sim_machines
from tests.support.provider import Provider
from tests.support.sim import Sim
from tests.support.waiting import until

__all__ = ["cluster", "control_plane"]

_QUICK = {
    "scan-interval": "500ms",
    "scale-down-delay-after-add": "0s",
    "scale-down-unneeded-time": "1s",
    "scale-down-unready-time": "1s",
    "unremovable-node-recheck-timeout": "1s",
    "node-delete-delay-after-taint": "0s",
    "kube-client-qps": 100,
    "expander": "least-waste",
}


def pytest_runtest_setup():
    if not os.environ.get(autoscaler.VARIABLE):
        pytest.skip(f"needs {autoscaler.VARIABLE}, the path of a cluster-autoscaler binary")


@pytest.fixture
def world(cluster, tmp_path):
    with contextlib.ExitStack() as stack:
        yield World(cluster, tmp_path, stack)


class World:
    def __init__(self, cluster, directory, stack):
        self._cluster, self._directory, self._stack = cluster, directory, stack
        self.sim = Sim(directory / "sim")

    def start(self, options=None, **groups):
        """Each keyword is a group, and its value changes a plain group of 2 CPUs and 4Gi."""
        cluster, enter = self._cluster, self._stack.enter_context
        bootstrap = {"type": "kubeadm", "apiServer": cluster.endpoint}
        plain = {"backend": "sim", "maxSize": 10, "cpu": 2, "memory": "4Gi", "bootstrap": bootstrap}
        groups = {name: plain | changes for name, changes in groups.items()}
        config = self.sim.config(groups) | {"kubernetes": {"kubeconfig": cluster.kubeconfig}}
        authority = Authority(self._directory / "tls")
        self.provider = enter(Provider(self._directory, config, authority=authority))
        self.kubelets = enter(Kubelets(cluster, sim_machines(self.sim.directory), groups))
        self.autoscaler = enter(
            autoscaler.Autoscaler(
                [autoscaler.binary()],
                self._directory,
                kubeconfig=cluster.kubeconfig,
                provider_port=int(self.provider.address.rpartition(":")[2]),
                identity=authority.client("autoscaler"),
                options=_QUICK | (options or {}),
            )
        )
        self._stack.callback(lambda: print(self.autoscaler.log.read_text()[-20_000:]))

    @property
    def nodes_asked_for(self):
        """By the autoscaler's own count, since it started."""
        return self.autoscaler.metric("scaled_up_nodes_total")

    def loops(self, count):
        """Wait for this many whole loops of the autoscaler."""
        target = self.autoscaler.loops() + count + 1
        until(lambda: self.autoscaler.loops() >= target, f"{count} loops of the autoscaler")

    def run_pod(self, name, **keys):
        """Return the name of the node that the pod comes to run on."""
        self._cluster.create_pod(name, **keys)
        return self.node_of(name)

    def node_of(self, name):
        pod = until(lambda: self._cluster.running_pods().get(name), f"pod {name} to run")
        return pod["spec"]["nodeName"]

    def wait_for_refusal(self, pod):
        def refused():
            events = self._cluster.events("NotTriggerScaleUp")
            return pod in {event["involvedObject"]["name"] for event in events}

        until(refused, f"the autoscaler to find no group for pod {pod}")

    def wait_until_empty(self):
        until(lambda: not self.sim.machines(), "the last machine to go")
        until(lambda: not self._cluster.nodes(), "the last Node to go")
        self.provider.wait_for(0, None)
