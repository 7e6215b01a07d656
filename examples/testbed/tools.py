"""etcd and the Kubernetes programs. `python -m testbed.tools [VERSION]` installs them."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from testbed.errors import SetupError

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
Online = Callable[[list[str]], list[str]]


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hotnode"


def find(version: str | None = None, online: Online = list) -> Tools:
    """Return each program's path: from PATH if all are there, else from conda-forge.

    They come as a set so that their versions agree. PATH's set must have `version`, if one is
    given. `online` wraps the install command, for a caller that has left the network.
    """
    on_path = {name: Path(path) for name in PROGRAMS if (path := shutil.which(name))}
    if len(on_path) == len(PROGRAMS) and version in (None, version_of(on_path)):
        return on_path
    prefix = _install(version or KUBERNETES_VERSION, online)
    return {name: prefix / "bin" / name for name in PROGRAMS}


def version_of(tools: Tools) -> str:
    """The Kubernetes version, such as `1.34.3`."""
    output = subprocess.check_output([tools["kubeadm"], "version", "--output=short"], text=True)
    return re.split(r"[-+\s]", output.removeprefix("v"))[0]


def _install(version: str, online: Online) -> Path:
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        raise SetupError(f"{version!r} is not a Kubernetes version such as {KUBERNETES_VERSION}")
    prefix = cache_directory() / f"kubernetes-{version}"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            _create(prefix, version, online)
            (prefix / "complete").touch()
    return prefix


def _create(prefix: Path, version: str, online: Online) -> None:
    if not (micromamba := shutil.which("micromamba")):
        raise SetupError(
            f"Kubernetes {version} is not on PATH: install micromamba, which can fetch it from "
            f"conda-forge, or put {', '.join(PROGRAMS)} on PATH"
        )
    shutil.rmtree(prefix, ignore_errors=True)
    command = [micromamba, "create", "--yes", "--quiet", f"--prefix={prefix}"]
    command += ["--override-channels", "--channel=conda-forge", "etcd", f"kubernetes={version}"]
    result = subprocess.run(online(command), capture_output=True, text=True)
    if result.returncode != 0:
        reason = " ".join(result.stderr.split())
        raise SetupError(f"micromamba could not install Kubernetes {version}: {reason}")


if __name__ == "__main__":
    try:
        print(find(sys.argv[1] if sys.argv[1:] else None)["kube-apiserver"].parent)
    except SetupError as error:
        sys.exit(f"error: {error}")
