"""A real host, control plane and provider, for journeys on real guests."""

import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager

from cloudprovider.fleet.k8s.resources import parse_amounts
from cloudprovider.sdk import MiB
from testbed import hypervisor, image
from testbed.controlplane import ControlPlane
from testbed.hypervisor import Bridge, Hypervisor
from tests.support import machine
from tests.support.cluster import PODS, Cluster, find_tools, is_ready
from tests.support.libvirt_hosts import ROOMY, short_directory
from tests.support.provider import Provider, hotnode
from tests.support.waiting import until

IMAGE = "node.qcow2"
PATIENCE = 900
"""For anything that a guest does: it is emulated, on a machine that may be busy."""
# What a network add-on would write. Without one, no Node is Ready.
POD_NETWORK = """
mkdir -p /etc/cni/net.d
echo '{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge"}]}' \
    > /etc/cni/net.d/10-pods.conflist
"""


def eventually(condition, what=""):
    return until(condition, what, timeout=PATIENCE, interval=0.5)


@contextmanager
def running_lab(hosts=1):
    machine.require(*hypervisor.PROGRAMS)
    tools = find_tools()
    node_image = image.build(online=machine.online)
    with ExitStack() as stack:
        directory = stack.enter_context(short_directory())
        lan = stack.enter_context(Bridge(directory / "lan"))
        plane = stack.enter_context(ControlPlane(directory / "plane", tools, str(lan.address.ip)))
        started = [stack.enter_context(Hypervisor(directory / f"host{n}")) for n in range(hosts)]
        yield Lab(directory, lan, started, Cluster(plane), node_image)


class Lab:
    def __init__(self, directory, lan, hosts, cluster, node_image):
        self.directory, self.lan, self.cluster = directory, lan, cluster
        self.host, self.hosts = hosts[0], hosts
        self.node_image = node_image
        self.provider = None
        self._key = directory / "ssh-key"

    def group(self, *, ssh=False, **changes):
        """The config of a group that joins with kubeadm. `ssh` lets `shell` into its machines."""
        bootstrap = {"type": "kubeadm", "apiServer": self.cluster.endpoint}
        if ssh:
            bootstrap["sshKeys"] = [self.public_key()]
        return {
            "backend": "kvm",
            "maxSize": 10,
            "cpu": 1,
            "memory": "2Gi",
            "disk": "10Gi",
            "bootstrap": bootstrap,
            "joinTimeout": f"{PATIENCE}s",
            "machine": {"image": IMAGE},
            **changes,
        }

    @contextmanager
    def serving(self, groups, *, kubernetes=True, authority=None, backends=None, **backend):
        """Push the image and run the provider. Prints and stops any guest that is left.

        Keywords adjust the backend `kvm`, and `backends` are further ones.
        """
        way_out = {} if "network" in backend else {"bridge": self.lan.name}
        kvm = {"type": "libvirt", "hosts": [{"uri": self.host.uri}], "virtualization": "tcg"}
        config = {"backends": {"kvm": kvm | ROOMY | way_out | backend}, "groups": groups}
        config["backends"] |= backends or {}
        if kubernetes:
            config["kubernetes"] = {"kubeconfig": self.cluster.kubeconfig}
        with short_directory() as directory:
            self.provider = Provider(directory, config, authority=authority)
            if IMAGE not in self.host.volumes():
                self.offline("image", "push", self.node_image, "--name", IMAGE)
            try:
                with self.provider:
                    yield self.provider
            finally:
                for host in self.hosts:
                    for name in host.virsh("list", "--name").split():
                        print(f"--- console of {name}\n{host.console(name)[-6000:]}")
                        host.virsh("destroy", name)

    def offline(self, *arguments):
        """Run a command that takes the config, not the server's address."""
        result = hotnode(*arguments, "--config", self.provider.config_file)
        assert result.returncode == 0, result.stdout + result.stderr

    def add_node(self, group):
        """Scale up as the autoscaler does. Returns the new Node's name once it is Ready."""
        before = self.provider.machines()
        self.provider.client.increase(group, 1)
        (name,) = self.provider.machines().keys() - before.keys()

        def joined():
            found = self.provider.machines()[name]
            assert found["state"] != "failed", found["failure"]
            return found["state"] == "running" and name in self.cluster.ready_nodes()

        eventually(joined, f"{name} to join")
        return name

    def resize(self, name, cpu, memory, check=True):
        return self.provider.cli("resize", name, "--cpu", cpu, "--memory", memory, check=check)

    def resources(self, name, kind="allocatable"):
        """Millicores, bytes and counts."""
        return parse_amounts(self.cluster.node(name)["status"][kind])

    def growth(self, name, before):
        """What the Node offers beyond `before`: whole CPUs and MiB."""
        now = self.resources(name)
        return (now["cpu"] - before["cpu"]) / 1000, (now["memory"] - before["memory"]) / MiB

    def create_pod(self, name, cpu="100m", memory="16Mi", *, spec=None, **container):
        """A busybox that sleeps, unless it has a `command`. It has the label app=NAME."""
        main = {
            "name": "main",
            "image": image.WORKLOAD_IMAGE,
            "imagePullPolicy": "Never",
            "resources": {"requests": {"cpu": str(cpu), "memory": memory}},
            **container,
        }
        metadata = {"name": name, "labels": {"app": name}}
        body = {"metadata": metadata, "spec": {"containers": [main], **(spec or {})}}
        self.cluster.api.create(PODS, body)

    def wait_for_pod(self, name, phase="Running"):
        def reached():
            status = self.cluster.pod(name)["status"]
            assert status["phase"] in (phase, "Pending", "Running"), status
            return status["phase"] == phase

        eventually(reached, f"pod {name} to be {phase}")

    def wait_until_unschedulable(self, name):
        def refused():
            conditions = self.cluster.pod(name)["status"].get("conditions", [])
            return any("Insufficient" in each.get("message", "") for each in conditions)

        until(refused, f"the scheduler to find no room for {name}")

    def container(self, pod):
        """What changes if the pod's container restarts."""
        (status,) = self.cluster.pod(pod)["status"]["containerStatuses"]
        return status["containerID"], status["restartCount"], list(status["state"])

    def is_ready(self, name):
        return is_ready(self.cluster.node(name))

    def public_key(self):
        machine.require("ssh", "ssh-keygen")
        if not self._key.exists():
            subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", self._key], check=True)
        return self._key.with_suffix(".pub").read_text().strip()

    def ssh(self, name):
        """The command that logs in to the guest with this host name."""
        options = ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "BatchMode=yes"]
        command = ["ssh", "-F", "none", "-i", self._key, *(f"-o{each}" for each in options)]
        return [*command, f"debian@{self.lan.leases()[name]}"]

    def shell(self, name, script):
        """Run a script as root on a machine, and return its output."""
        command = [*self.ssh(name), "sudo", "sh", "-e"]
        done = subprocess.run(command, input=script, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def kubelet_starts(self, name):
        """Since the machine's last boot."""
        return int(self.shell(name, "journalctl -b -u kubelet _PID=1 | grep -c Started"))


class Outage:
    """A context manager that adds up the seconds for which `is_up` is false."""

    def __init__(self, is_up):
        self.seconds = 0
        self._is_up = is_up
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._poll)
        self._error = None

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()
        if self._error:
            raise self._error

    def _poll(self):
        last = time.monotonic()
        try:
            while not self._done.wait(0.2):
                up, now = self._is_up(), time.monotonic()
                self.seconds += 0 if up else now - last
                last = now
        except Exception as error:
            self._error = error
