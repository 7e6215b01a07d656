"""A kind cluster on a Docker network that the VMs share. This has never been run."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

import yaml

from testbed.errors import SetupError
from testbed.processes import Server, run

PROGRAMS = ("docker", "kind")
BRIDGE = "hotnode0"
# Of the cluster, its network and the autoscaler's container.
_NAME = "hotnode-testbed"
_NODE = f"{_NAME}-control-plane"
_NET = "10.77.0"


def refuse_name_clash() -> None:
    """Called first, so that `remove` only ever meets what the testbed has made."""
    if any(_leftovers()):
        raise SetupError(f"Docker or kind already has something named {_NAME}: remove it first")


@contextlib.contextmanager
def cluster(directory: Path, kubectl: Path, version: str) -> Iterator[tuple[Path, str]]:
    """Yield the admin's kubeconfig, and the API server's address for the VMs."""
    kubeconfig = directory / "kind.conf"
    # Docker keeps to the first addresses, and DHCP gives the VMs the upper half.
    network = [f"--subnet={_NET}.0/24", f"--gateway={_NET}.1", f"--ip-range={_NET}.0/28"]
    bridge = f"--opt=com.docker.network.bridge.name={BRIDGE}"
    run(["docker", "network", "create", *network, bridge, _NAME])
    create = ["kind", "create", "cluster", f"--name={_NAME}", f"--kubeconfig={kubeconfig}"]
    environment = ["KIND_EXPERIMENTAL_PROVIDER=docker", f"KIND_EXPERIMENTAL_DOCKER_NETWORK={_NAME}"]
    run(["env", *environment, *create, f"--image=kindest/node:v{version}", "--wait=5m"])
    (node,) = json.loads(run(["docker", "container", "inspect", _NODE]))
    endpoint = f"{node['NetworkSettings']['Networks'][_NAME]['IPAddress']}:6443"
    admit_vms([str(kubectl), f"--kubeconfig={kubeconfig}"], endpoint)
    dhcp = ["dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--pid-file="]
    dhcp += ["--user=root", "--group=root", "--log-facility=-", "--bind-interfaces"]
    dhcp += [f"--interface={BRIDGE}", "--except-interface=lo"]
    dhcp += [f"--dhcp-range={_NET}.128,{_NET}.254,1h", f"--dhcp-leasefile={directory}/leases"]
    server = Server(dhcp, directory / "dnsmasq.log")
    try:
        server.wait_until(lambda: "DHCP" in server.log.read_text())
        yield kubeconfig, endpoint
    finally:
        server.stop()


def admit_vms(kubectl: list[str], endpoint: str) -> None:
    """Undo what holds only for kind's containers: Docker's DNS, and their cgroup layout."""
    for namespace, name in (
        ("kube-public", "cluster-info"),
        ("kube-system", "kubeadm-config"),
        ("kube-system", "kube-proxy"),
        ("kube-system", "kubelet-config"),
    ):
        target = ["configmap", name, f"--namespace={namespace}"]
        text = run([*kubectl, "get", *target, "--output=jsonpath={.data}"])
        data = json.loads(text.replace(f"{_NODE}:6443", endpoint))
        if name == "kubelet-config":
            settings = yaml.safe_load(data["kubelet"])
            settings.pop("cgroupRoot", None)
            data["kubelet"] = yaml.safe_dump(settings)
        run([*kubectl, "patch", *target, "--type=merge", f"--patch={json.dumps({'data': data})}"])


def autoscaler(directory: Path, version: str) -> list[str]:
    """The official image. On the host's network, it reaches both servers on loopback."""
    minor = version.rpartition(".")[0]
    image = f"registry.k8s.io/autoscaling/cluster-autoscaler:v{minor}.0"
    run(["docker", "pull", image])
    options = [f"--name={_NAME}", "--network=host", "--user=0", "--entrypoint=/cluster-autoscaler"]
    return ["docker", "run", *options, f"--volume={directory}:{directory}:ro", image]


def remove(directory: Path) -> None:
    container, node, network = _leftovers()
    if container:
        run(["docker", "container", "rm", "--force", _NAME])
    if node:
        delete = ["kind", "delete", "cluster", f"--name={_NAME}"]
        kubeconfig = f"--kubeconfig={directory}/kind.conf"
        run(["env", "KIND_EXPERIMENTAL_PROVIDER=docker", *delete, kubeconfig])
    if network:
        run(["docker", "network", "rm", _NAME])


def _leftovers() -> tuple[bool, bool, bool]:
    containers = run(["docker", "container", "ls", "--all", "--format={{.Names}}"]).split()
    networks = run(["docker", "network", "ls", "--format={{.Name}}"]).split()
    return _NAME in containers, _NODE in containers, _NAME in networks
