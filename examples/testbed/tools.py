"""etcd and the Kubernetes programs. `python -m testbed.tools [VERSION]` installs them."""

import re
import shutil
import sys
from pathlib import Path

from cloudprovider.image import BuildError, Online, cache_directory, conda, kubernetes
from testbed.errors import SetupError

__all__ = [
    "KUBERNETES_VERSION",
    "PROGRAMS",
    "Online",
    "Tools",
    "cache_directory",
    "find",
    "version_of",
]

KUBERNETES_VERSION = "1.34.3"
PROGRAMS = (
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubeadm",
    "kubectl",
    "kubelet",
)

Tools = dict[str, Path]


def find(version: str | None = None, online: Online = list) -> Tools:
    """Return each program's path: from PATH if all are there, else from conda-forge.

    They come as a set so that their versions agree. PATH's set must have `version`, if one is
    given. `online` wraps the install command, for a caller that has left the network.
    """
    on_path = {name: Path(path) for name in PROGRAMS if (path := shutil.which(name))}
    if len(on_path) == len(PROGRAMS) and version in (None, version_of(on_path)):
        return on_path
    directory = _install(version or KUBERNETES_VERSION, online)
    return {name: directory / name for name in PROGRAMS}


def version_of(tools: Tools) -> str:
    """The Kubernetes version, such as `1.34.3`."""
    return kubernetes.version_of(tools["kubeadm"])


def _install(version: str, online: Online) -> Path:
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        raise SetupError(f"{version!r} is not a Kubernetes version such as {KUBERNETES_VERSION}")
    name = f"kubernetes-{version}"
    if not (conda.installed(name) or conda.available()):
        raise SetupError(
            f"Kubernetes {version} is not on PATH: install micromamba, which can fetch it from "
            f"conda-forge, or put {', '.join(PROGRAMS)} on PATH"
        )
    try:
        return conda.install(name, ["etcd", f"kubernetes={version}"], online)
    except BuildError as error:
        raise SetupError(f"micromamba could not install Kubernetes {version}: {error}") from error


if __name__ == "__main__":
    try:
        print(find(sys.argv[1] if sys.argv[1:] else None)["kube-apiserver"].parent)
    except SetupError as error:
        sys.exit(f"error: {error}")
