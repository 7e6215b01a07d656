"""The provider on a real control plane, with sim machines whose Nodes simulated kubelets keep.

It has only the rights that examples/deploy grants.
"""

import urllib.request

from tests.support.deployment import restricted_access
from tests.support.kubelets import Kubelets, sim_machines
from tests.support.machine import free_port
from tests.support.provider import Provider, hotnode_in_process
from tests.support.sim import WORKERS, Sim
from tests.support.waiting import until


class Site:
    def __init__(self, cluster, directory, stack):
        self.cluster, self.directory, self.stack = cluster, directory, stack
        self.sim = Sim(directory / "sim")
        self.kubeadm = {"type": "kubeadm", "apiServer": cluster.endpoint}
        self.kubernetes = restricted_access(cluster)

    def config(self, groups=None, backend=None, **workers):
        """Keywords adjust the group `workers`, and each of `groups` adjusts another such group."""
        plain = WORKERS | {"bootstrap": self.kubeadm}
        groups = {
            name: plain | keys for name, keys in {"workers": workers, **(groups or {})}.items()
        }
        return self.sim.config(groups, backend) | {"kubernetes": self.kubernetes}

    def start(self, config=None, **keys):
        config = config or self.config(**keys)
        self.provider = self.stack.enter_context(Provider(self.directory, config))
        self.client = self.provider.client
        self.provider.run_command = hotnode_in_process
        kubelets = Kubelets(self.cluster, sim_machines(self.sim.directory), config["groups"])
        self.kubelets = self.stack.enter_context(kubelets)
        return self.provider

    def add(self, count=1, group="workers"):
        """Return the new machines' names, once their initial resources are recorded."""
        names = [machine["name"] for machine in self.provider.add(group, count)]
        until(lambda: all("hotnode/initial-resources" in self.annotations(name) for name in names))
        return names

    def reconfigure(self, group="workers", **keys):
        self.provider.config["groups"][group] |= keys
        self.provider.write_config()

    def with_metrics(self):
        """The config's section, which `metric` needs."""
        return {"metrics": {"listen": f"127.0.0.1:{free_port()}"}}

    def metric(self, sample):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        page = opener.open(f"http://{self.provider.config['metrics']['listen']}/metrics").read()
        lines = (line.rpartition(" ") for line in page.decode().splitlines())
        return next(float(value) for name, _, value in lines if name == sample)

    def successor_of(self, name):
        """Wait until the machine and its Node have gone, and another has taken over."""

        def taken_over():
            machines = self.provider.machines()
            new = [m for m in machines.values() if m["replaces"] == name and not m["takingOver"]]
            return name not in machines and not self.cluster.node(name) and new

        return until(taken_over, f"{name} to be replaced", timeout=180)[0]["name"]

    def waits_for(self, name, text):
        """Wait until the status gives this as what holds up a machine's upkeep, or any one's."""

        def says_so():
            machines = [m for m in self.provider.machines().values() if name in (None, m["name"])]
            return any(text in m.get("upkeep", {}).get("waitingFor", "") for m in machines)

        until(says_so, f"{name} to wait, with '{text}'")

    def machine(self, name):
        return self.provider.machines()[name]

    def id_of(self, name):
        return self.machine(name)["providerId"]

    def annotations(self, name):
        return self.cluster.node(name)["metadata"].get("annotations", {})

    def taints(self, name):
        return [taint["key"] for taint in self.cluster.node(name)["spec"].get("taints", [])]

    def run_pod(self, name, **keys):
        """Return the node that the pod comes to run on."""
        self.cluster.create_pod(name, **keys)
        return self.node_of(name)

    def node_of(self, pod):
        return until(lambda: self.cluster.running_pods().get(pod), f"pod {pod}")["spec"]["nodeName"]

    def event(self, reason, about=None):
        def matching():
            events = self.cluster.events(reason)
            return [event for event in events if about in (None, event["involvedObject"]["name"])]

        return until(matching, f"an Event {reason}")[0]

    def barrier(self):
        """Wait until the provider has acted on all before now: it cleans up after a new machine."""
        (name,) = self.add()
        self.client.delete("workers", self.id_of(name))
        until(lambda: not self.cluster.node(name))

    def size_of(self, name):
        return self.sim.machines()[name].size

    def outcome(self, name):
        """Wait for the machine's resize to end."""

        def ended():
            resize = self.machine(name).get("resize")
            return resize and resize["state"] != "running" and resize

        return until(ended)

    def explain(self, pod):
        """Empty until the provider's watch has brought it the pod."""
        return self.provider.cli("explain", pod, check=False).stdout

    def wait_until_unschedulable(self, pod):
        """In the provider's eyes, which see it a little after the API server's."""
        until(lambda: (said := self.explain(pod)) and "Nothing to do" not in said, f"pod {pod}")
