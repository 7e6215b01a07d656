"""The provider on a real control plane, with sim machines whose Nodes simulated kubelets keep.

It has only the rights that examples/deploy grants.
"""

from tests.support.deployment import restricted_access
from tests.support.kubelets import Kubelets, sim_machines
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
