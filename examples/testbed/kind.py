"""A kind cluster on a Docker network that the VMs share."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path

import yaml

from testbed.errors import SetupError
from testbed.processes import Server, run

PROGRAMS = ("docker", "kind")
BRIDGE = "hotnode0"
WORKLOAD_IMAGE = "registry.k8s.io/pause:3.10"
# Of the cluster, its network and the autoscaler's container.
_NAME = "hotnode-testbed"
_NODE = f"{_NAME}-control-plane"
_NET = "10.77.0"


def obstacle() -> str | None:
    """Why the installed Docker cannot hold the cluster, if it cannot."""
    try:
        run(["docker", "network", "ls"])
    except SetupError as error:
        return str(error)
    return None


def refuse_name_clash() -> None:
    """Called first, so that `remove` only ever meets what the testbed has made."""
    if _containers() or _has_network():
        raise SetupError(f"Docker or kind already has something named {_NAME}: remove it first")


def pull_images(version: str, say: Callable[[str], None]) -> None:
    """Fetch those that Docker lacks. A wrong version then fails before anything is made."""
    for image in (_node_image(version), _autoscaler_image(version)):
        if not run(["docker", "image", "ls", "--quiet", image]):
            say(f"Pulling {image}")
            run(["docker", "pull", image])


@contextlib.contextmanager
def cluster(directory: Path, kubectl: Path, version: str) -> Iterator[tuple[Path, str]]:
    """Yield the admin's kubeconfig, and the API server's address for the VMs."""
    kubeconfig = directory / "kind.conf"
    _create_network()
    with contextlib.ExitStack() as running:
        dhcp = Server(_dnsmasq(directory), directory / "dnsmasq.log")
        running.callback(dhcp.stop)
        dhcp.wait_until(lambda: "started, version" in dhcp.log.read_text())
        create = _create_cluster(directory, kubeconfig, version)
        creation = Server(create, directory / "kind.log")
        running.callback(creation.stop)
        if not creation.succeeds():
            raise SetupError(failure(creation.log))
        (node,) = json.loads(run(["docker", "container", "inspect", _NODE]))
        endpoint = f"{node['NetworkSettings']['Networks'][_NAME]['IPAddress']}:6443"
        options = [f"--kubeconfig={kubeconfig}", f"--cache-dir={directory / 'kubectl-cache'}"]
        admit_vms([str(kubectl), *options], endpoint)
        yield kubeconfig, endpoint


def failure(log: Path) -> str:
    """kind gives its verdict first. What follows is kubeadm's output, ending in a stack trace."""
    lines = log.read_text(errors="replace").splitlines()
    verdict = [line for line in lines if line.startswith("ERROR: ")]
    return "\n".join([f"kind could not create the cluster. {log} has the details.", *verdict])


def admit_vms(kubectl: list[str], endpoint: str) -> None:
    """Undo what holds only for kind's containers: Docker's DNS, and their cgroup layout."""
    for namespace, name, part in (
        ("kube-public", "configmap/cluster-info", "data"),
        ("kube-system", "configmap/kubeadm-config", "data"),
        ("kube-system", "configmap/kube-proxy", "data"),
        ("kube-system", "configmap/kubelet-config", "data"),
        ("kube-system", "daemonset/kindnet", "spec"),
    ):
        target = [name, f"--namespace={namespace}"]
        text = run([*kubectl, "get", *target, "--output=json"])
        content = json.loads(text.replace(f"{_NODE}:6443", endpoint))[part]
        if "kubelet" in content:
            settings = yaml.safe_load(content["kubelet"])
            settings.pop("cgroupRoot", None)
            content["kubelet"] = yaml.safe_dump(settings)
        run([*kubectl, "patch", *target, "--type=merge", f"--patch={json.dumps({part: content})}"])


def autoscaler(directory: Path, version: str) -> list[str]:
    """The official image. On the host's network, it reaches both servers on loopback."""
    options = [f"--name={_NAME}", "--network=host", "--user=0", "--entrypoint=/cluster-autoscaler"]
    options.append(f"--volume={directory}:{directory}:ro")
    return ["docker", "run", *options, _autoscaler_image(version)]


def remove(directory: Path) -> None:
    _remove_containers()
    # A kind that was interrupted may have left a `docker run` behind, whose container comes late.
    run(["flock", _creation_lock(directory), "true"])
    _remove_containers()
    if _has_network():
        run(["docker", "network", "rm", _NAME])


def _node_image(version: str) -> str:
    return f"kindest/node:v{version}"


def _autoscaler_image(version: str) -> str:
    return f"registry.k8s.io/autoscaling/cluster-autoscaler:v{version.rpartition('.')[0]}.0"


def _create_network() -> None:
    # Docker keeps to the first addresses, and DHCP gives the VMs the upper half.
    addresses = [f"--subnet={_NET}.0/24", f"--gateway={_NET}.1", f"--ip-range={_NET}.0/28"]
    bridge = f"--opt=com.docker.network.bridge.name={BRIDGE}"
    run(["docker", "network", "create", *addresses, bridge, _NAME])
    if BRIDGE not in (link["ifname"] for link in json.loads(run(["ip", "-json", "link"]))):
        raise SetupError(
            "Docker's networks are not on this machine, as with Docker Desktop or a rootless or "
            "remote Docker, so no VM can join them: use --control-plane local"
        )


def _dnsmasq(directory: Path) -> list[str]:
    command = ["dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--pid-file="]
    command += ["--user=root", "--group=root", "--log-facility=-", "--bind-interfaces"]
    command += [f"--interface={BRIDGE}", "--except-interface=lo"]
    command += [f"--dhcp-range={_NET}.128,{_NET}.254,1h", f"--dhcp-leasefile={directory}/leases"]
    return command


def _creation_lock(directory: Path) -> str:
    """Held by `kind create` and by every process that it starts."""
    return str(directory / "kind.lock")


def _create_cluster(directory: Path, kubeconfig: Path, version: str) -> list[str]:
    command = ["flock", "--no-fork", _creation_lock(directory)]
    command += ["env", "KIND_EXPERIMENTAL_PROVIDER=docker"]
    command += [f"KIND_EXPERIMENTAL_DOCKER_NETWORK={_NAME}"]
    command += ["kind", "create", "cluster", f"--name={_NAME}", f"--kubeconfig={kubeconfig}"]
    return [*command, f"--image={_node_image(version)}", "--wait=5m"]


def _remove_containers() -> None:
    # This is all that `kind delete cluster` does, since the kubeconfig goes with the directory.
    if containers := _containers():
        run(["docker", "container", "rm", "--force", "--volumes", *containers])


def _containers() -> list[str]:
    names = run(["docker", "container", "ls", "--all", "--format={{.Names}}"]).split()
    return [name for name in names if name in (_NAME, _NODE)]


def _has_network() -> bool:
    return _NAME in run(["docker", "network", "ls", "--format={{.Name}}"]).split()
