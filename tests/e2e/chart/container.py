"""The Dockerfile, built by buildah with no registry: its base is made here, as Debian makes it."""

import resource
import shutil
import tempfile
from pathlib import Path

from cloudprovider.image.commands import contained
from cloudprovider.image.workshop import cache_directory, locked
from testbed.processes import run
from tests.support import machine, programs

REPOSITORY, TAG = "localhost/hotnode", "journey"
_BASE = "localhost/debian:bookworm-slim"
_SOURCE = Path(__file__).parents[3]
_STORE = cache_directory() / "containers"
_LOCAL_AUTHORITIES = "/usr/local/share/ca-certificates"


def build(archive):
    """Write the image as `docker save` would. Layers that have not changed come from the cache."""
    machine.require("mmdebstrap")
    with locked(_STORE.with_suffix(".lock")):
        if _BASE not in _buildah("images", "--format={{.Name}}:{{.Tag}}").split():
            _make_base()
        name = f"{REPOSITORY}:{TAG}"
        options = ["--isolation=chroot", "--layers", "--pull=never", f"--build-arg=BASE={_BASE}"]
        _buildah("build", *options, *_own_limits(), f"--tag={name}", _SOURCE)
        _buildah("push", name, f"docker-archive:{archive}:{name}")


def _own_limits():
    """By default buildah asks for higher ones, which root cannot have everywhere."""
    for name, kind in (("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC)):
        yield "--ulimit={}={}:{}".format(name, *resource.getrlimit(kind))


def _make_base():
    with tempfile.TemporaryDirectory() as scratch:
        root = f"{scratch}/debian.tar"
        slim = ("doc", "info", "locale", "man")
        options = [
            "--variant=minbase",
            "--dpkgopt=force-unsafe-io",
            *(f"--dpkgopt=path-exclude=/usr/share/{part}/*" for part in slim),
            '--aptopt=DPkg::Post-Invoke {"find /var/cache/apt -type f -delete"}',
        ]
        if Path(_LOCAL_AUTHORITIES).exists():
            # pip must trust whatever proxy this machine does.
            options.append(f"--customize-hook=copy-in {_LOCAL_AUTHORITIES} /usr/local/share")
        run(machine.online(contained(["mmdebstrap", *options, "bookworm", root])))
        draft = _buildah("from", "scratch").strip()
        _buildah("add", draft, root, "/")
        _buildah("config", "--env=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", draft)
        _buildah("commit", "--rm", draft, _BASE)


def _buildah(*arguments):
    program = programs.buildah()
    # conda-forge's build does not look for its own policy and helpers.
    prefix, home = program.parents[1], _STORE / "home"
    shutil.copytree(prefix / "etc/containers", home / ".config/containers", dirs_exist_ok=True)
    env = ["env", f"HOME={home}", f"CONTAINERS_HELPER_BINARY_DIR={prefix}/lib/podman"]
    store = [f"--root={_STORE}/root", f"--runroot={_STORE}/run", "--storage-driver=overlay"]
    return run(machine.online(contained([*env, program, *store, *arguments])))
