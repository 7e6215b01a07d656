"""Starts the parts of the testbed in order, and writes the commands that reach them."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import yaml

from testbed import commands, hypervisor, isolation, kind
from testbed.autoscaler import Autoscaler
from testbed.certs import Authority
from testbed.controlplane import ControlPlane
from testbed.hypervisor import Bridge, Hypervisor
from testbed.image import WORKLOAD_IMAGE
from testbed.processes import Command, Server, free_ports, listening, run
from testbed.state import State
from testbed.tools import Tools, version_of
from testbed.virtualization import Virtualization

HOTNODE = Path(sys.executable).with_name("hotnode")
_IMAGE = "node.qcow2"
# Emulated guests on a busy machine are slow to come, and nobody wants to wait for them to go.
_AUTOSCALER_OPTIONS = {
    "max-node-provision-time": "35m",
    "scale-down-delay-after-add": "1m",
    "scale-down-unneeded-time": "1m",
    "unremovable-node-recheck-timeout": "30s",
}


@dataclass(frozen=True, kw_only=True)
class Plan:
    state: State
    use_kind: bool
    virtualization: Virtualization
    tools: Tools
    image: Path
    autoscaler: Path | None


@dataclass(frozen=True)
class _Cluster:
    kubeconfig: Path
    endpoint: str
    bridge: str


def start(plan: Plan, stack: ExitStack, say: Callable[[str], None]) -> None:
    """Closing `stack` stops everything again."""
    directory = plan.state.directory
    if plan.use_kind:
        kind.pull_images(version_of(plan.tools), say)
    say("Starting the control plane")
    cluster = (_kind_cluster if plan.use_kind else _local_cluster)(plan, stack)
    say("Starting libvirt")
    host = stack.enter_context(Hypervisor(directory / "libvirt", kvm=plan.virtualization == "kvm"))

    authority, (port,) = Authority(directory / "tls"), free_ports(1)
    config = directory / "hotnode.yaml"
    config.write_text(_config(plan, cluster, host, authority, port))
    say("Pushing the node image")
    run([HOTNODE, "image", "push", plan.image, "--name", _IMAGE, "--config", config])
    say("Starting the provider")
    run([HOTNODE, "check", "--config", config])
    provider = Server([HOTNODE, "serve", "--config", config], directory / "hotnode.log")
    stack.callback(provider.stop)
    provider.wait_until(lambda: listening(port))

    if program := _autoscaler_program(plan):
        say("Starting the autoscaler")
        autoscaler = Autoscaler(
            program,
            directory,
            kubeconfig=cluster.kubeconfig,
            provider_port=port,
            identity=authority.client("autoscaler"),
            options=_AUTOSCALER_OPTIONS,
        )
        stack.enter_context(autoscaler)

    operator = authority.client("operator")
    commands.write(
        plan.state,
        [HOTNODE],
        HOTNODE_ADDRESS=f"127.0.0.1:{port}",
        HOTNODE_CA=operator.ca,
        HOTNODE_CERT=operator.cert,
        HOTNODE_KEY=operator.key,
    )
    commands.write(
        plan.state,
        [plan.tools["kubectl"]],
        KUBECONFIG=cluster.kubeconfig,
        KUBECACHEDIR=directory / "kubectl-cache",
    )
    commands.write(plan.state, ["virsh", "--connect", host.uri])
    (directory / "demo.yaml").write_text(_demo(plan))


def _local_cluster(plan: Plan, stack: ExitStack) -> _Cluster:
    isolation.leave_network()
    directory = plan.state.directory
    lan = stack.enter_context(Bridge(directory / "lan"))
    plane = ControlPlane(directory / "control-plane", plan.tools, str(lan.address.ip))
    stack.enter_context(plane)
    return _Cluster(plane.kubeconfig, plane.endpoint, lan.name)


def _kind_cluster(plan: Plan, stack: ExitStack) -> _Cluster:
    kind.refuse_name_clash()
    plan.state.uses_kind.touch()
    stack.callback(kind.remove, plan.state.directory)
    cluster = kind.cluster(plan.state.directory, plan.tools["kubectl"], version_of(plan.tools))
    return _Cluster(*stack.enter_context(cluster), kind.BRIDGE)


def _autoscaler_program(plan: Plan) -> Command | None:
    if plan.use_kind:
        return kind.autoscaler(plan.state.directory, version_of(plan.tools))
    return [plan.autoscaler] if plan.autoscaler else None


def _config(
    plan: Plan, cluster: _Cluster, host: Hypervisor, authority: Authority, port: int
) -> str:
    server = authority.server("hotnode")
    backend = {
        "type": "libvirt",
        "hosts": [{"name": "testbed", "uri": host.uri}],
        "pool": hypervisor.POOL,
        "bridge": cluster.bridge,
        "virtualization": plan.virtualization,
    }
    workers = {
        "backend": "vms",
        "maxSize": 3,
        "cpu": 1,
        "memory": "1536Mi",
        "disk": "8Gi",
        "bootstrap": {"type": "kubeadm", "apiServer": cluster.endpoint},
        "joinTimeout": "30m",
        "resize": {"maxCpu": 4, "maxMemory": "4Gi", "auto": True, "timeout": "10m"},
        "machine": {"image": _IMAGE},
    }
    config = {
        "apiVersion": "hotnode/v1",
        "cluster": "testbed",
        "listen": f"127.0.0.1:{port}",
        "tls": {"cert": str(server.cert), "key": str(server.key), "clientCA": str(server.ca)},
        "kubernetes": {"kubeconfig": str(cluster.kubeconfig)},
        "backends": {"vms": backend},
        "groups": {"workers": workers},
    }
    return yaml.safe_dump(config, sort_keys=False)


def _demo(plan: Plan) -> str:
    """Each pod fills most of a node."""
    image = kind.WORKLOAD_IMAGE if plan.use_kind else WORKLOAD_IMAGE
    return f"""\
apiVersion: apps/v1
kind: Deployment
metadata: {{name: demo}}
spec:
  progressDeadlineSeconds: 2100
  selector: {{matchLabels: {{app: demo}}}}
  template:
    metadata: {{labels: {{app: demo}}}}
    spec:
      nodeSelector: {{hotnode/group: workers}}
      containers:
        - name: demo
          image: {image}
          imagePullPolicy: IfNotPresent
          resources: {{requests: {{cpu: 600m, memory: 256Mi}}}}
"""
