"""A backend's proposal, completed with what the core knows, and with what most users want."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any

from cloudprovider import app
from cloudprovider.authoring.clusters import Kubernetes
from cloudprovider.authoring.rendering import render
from cloudprovider.config import Config, ConfigError
from cloudprovider.config.schema import DEFAULT_ADDRESS
from cloudprovider.config.validation import nearest
from cloudprovider.fleet import modes
from cloudprovider.sdk import Commented, Discovery, Inquiry, Proposal, Reboot

GROUP = "workers"
_HEADING = (
    "Written by hotnode init. docs/configuration.md describes every key, and "
    "`hotnode schema --help` says how to get completion in an editor."
)


@dataclass(frozen=True)
class FirstConfig:
    text: str
    steps: list[str]
    """What to do before a check. `$CONFIG` stands for the file."""


def write(kind: str, inquiry: Inquiry, cluster: str, kubernetes: Kubernetes | None) -> FirstConfig:
    backend = _backend(kind)
    proposal = backend.discover(inquiry)
    keys = {
        "apiVersion": "hotnode/v1",
        "cluster": Commented(
            cluster, "Marks the machines as this provider's. Never change it once there are some."
        ),
        "listen": Commented(
            DEFAULT_ADDRESS, "For the autoscaler and the command. Beyond loopback it needs tls."
        ),
        **_connection(kubernetes),
        "backends": {kind: {"type": kind, **proposal.backend}},
        "groups": {GROUP: {"backend": kind, **_group(backend, proposal, kubernetes)}},
    }
    return FirstConfig(render(_HEADING, keys), [*proposal.steps, *_steps(kubernetes)])


def count_machines(config: Config) -> int:
    """Those that carry its cluster's mark already."""
    (backend,) = app.open_backends(config).values()
    with closing(backend):
        return sum(len(backend.list_machines(host).machines) for host in backend.hosts())


def _backend(kind: str) -> type[Discovery]:
    installed = entry_points(group="hotnode.backends")
    if kind not in installed.names:
        hint = nearest(kind, sorted(installed.names))
        raise ConfigError(f"no backend {kind!r} is installed{hint}")
    backend: type[Any] = installed[kind].load()
    if not issubclass(backend, Discovery):
        raise ConfigError(f"backend {kind} cannot write a config: start from its example")
    return backend


def _connection(kubernetes: Kubernetes | None) -> dict[str, object]:
    if kubernetes:
        path = {"kubeconfig": str(kubernetes.kubeconfig.absolute())}
        return {"kubernetes": Commented(path, "In a pod, write kubernetes: {} instead.")}
    return {
        "stateDir": Commented("hotnode-state", "Holds hotnode's state while kubernetes is off."),
        "kubernetes": Commented(
            {"kubeconfig": "admin.conf"},
            "Joins, drains, growth and upkeep need this, as do the keys that are off below.",
            off=True,
        ),
    }


def _group(backend: type, proposal: Proposal, kubernetes: Kubernetes | None) -> dict[str, object]:
    keys, off = dict(proposal.group), kubernetes is None
    resize = keys.get("resize")
    if isinstance(resize, Mapping) and modes.named(_mode_of(resize)).is_live:
        growth = "Grow a node for a pod that is stuck, and give the room back when it is idle."
        keys["resize"] = {**resize, "auto": Commented(True, growth, off)}
    repair = {"after": "10m"} | ({"restartFirst": True} if issubclass(backend, Reboot) else {})
    return keys | {
        "bootstrap": _bootstrap(kubernetes),
        "repair": Commented(repair, "Replace a node that stays unhealthy.", off),
        "rollout": Commented(
            {"auto": True}, "Replace the machines, a few at a time, when this group changes.", off
        ),
    }


def _mode_of(resize: Mapping[str, Any]) -> Any:
    mode = resize.get("mode", modes.DEFAULT)
    return mode.value if isinstance(mode, Commented) else mode


def _bootstrap(kubernetes: Kubernetes | None) -> Commented:
    if not (kubernetes and kubernetes.distribution):
        example = {"type": "kubeadm", "apiServer": "api.example.com:6443"}
        return Commented(example, "How a machine becomes a Node. See docs/nodes.md.", off=True)
    address = Commented(kubernetes.address, "New machines must be able to reach this.")
    keys = {"type": kubernetes.distribution, "apiServer": address}
    if kubernetes.distribution != "kubeadm":
        keys["version"] = Commented(kubernetes.release, "Each machine downloads this release.")
    return Commented(keys, "How a machine becomes a Node. sshKeys: [...] lets you log in to it.")


def _steps(kubernetes: Kubernetes | None) -> Iterator[str]:
    if not kubernetes:
        yield "For machines to become Nodes, turn on kubernetes and the other keys that are off."
    elif not kubernetes.distribution:
        yield "Fill in bootstrap: this cluster is of no kind that hotnode can join by itself."
    elif kubernetes.is_loopback:
        yield f"Set bootstrap.apiServer to one that machines reach, not {kubernetes.address}."
