"""Programs that few tests need. Each is fetched into the cache by the first that asks for it."""

import os
import shutil
import tempfile
from pathlib import Path

from cloudprovider.image import conda
from cloudprovider.image.workshop import cache_directory, locked
from testbed.processes import run
from tests.support import machine


def helm():
    version = os.environ.get("HELM_VERSION", "4.1.3")
    return _from_conda(f"helm-{version}", f"kubernetes-helm={version}") / "helm"


def buildah():
    return _from_conda("buildah-1.43.0", "buildah=1.43.0", "netavark") / "buildah"


def sshd():
    """Debian's package would start a server on the developer's machine."""
    return _from_conda("openssh", "openssh") / "sshd"


def containerd():
    """The release that the node image has, with ctr beside it."""
    return _unpacked("containerd") / "containerd"


def prometheus():
    return _unpacked("prometheus") / "prometheus"


def promtool():
    """conda-forge's Prometheus comes without it."""
    return _unpacked("prometheus") / "promtool"


def _from_conda(name, *packages):
    if not (conda.installed(name) or conda.available()):
        machine.missing(f"micromamba, to fetch {name}")
    return conda.install(name, list(packages), machine.online)


def _unpacked(package):
    """A Debian package's programs. Installing it would start its service."""
    root = cache_directory() / f"debian-{package}"
    with locked(root.parent / "install.lock"):
        if not root.exists():
            if not shutil.which("apt-get"):
                machine.missing(f"apt-get, to fetch {package}")
            with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
                run(machine.online(["env", "--chdir", scratch, "apt-get", "download", package]))
                run(["dpkg-deb", "--extract", *Path(scratch).glob("*.deb"), f"{scratch}/root"])
                Path(scratch, "root").rename(root)
    return root / "usr/bin"
