"""Builds a self-booting Kubernetes node image from Debian's packages. Needs root on x86-64."""

import argparse
import fcntl
import hashlib
import io
import json
import os
import platform
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path

from testbed import bootdisk, tools
from testbed.errors import SetupError
from testbed.processes import run

PROGRAMS = ("mmdebstrap", "tar", *bootdisk.PROGRAMS)
WORKLOAD_IMAGE = "localhost/busybox:testbed"
"""In the testbed's flavour: a busybox that sleeps, which serves as the pause image too."""

_FILES = Path(__file__).with_name("image_files")
# Not Debian 13: under emulation, as in the testbed, its kernel ignores hot-plugged vCPUs.
_SUITE = "bookworm"
_PACKAGES = (
    "linux-image-cloud-amd64,tiny-initramfs,grub-pc-bin,grub-efi-amd64-bin,"
    "systemd,systemd-sysv,systemd-resolved,systemd-timesyncd,udev,dbus,kmod,"
    "cloud-init,openssh-server,sudo,curl,ca-certificates,e2fsprogs,procps,busybox-static,"
    "containerd,runc,containernetworking-plugins,iproute2,iptables,nftables,conntrack"
)


def build(
    kubernetes: str | None = None,
    *,
    testbed: bool = True,
    fresh: bool = False,
    online: tools.Online = list,
) -> Path:
    """Return the image's path in the cache, building it first unless it is there.

    `testbed` adds a pod network and a container image, so that pods run with no registry. `fresh`
    fetches Debian's packages again. `online` wraps the commands that download.
    """
    programs = tools.find(kubernetes, online)
    layers = [_FILES / "node", *([_FILES / "testbed"] if testbed else [])]
    cache = tools.cache_directory() / "images"
    cache.mkdir(parents=True, exist_ok=True)
    stem = f"{layers[-1].name}-{tools.version_of(programs)}"
    image = cache / f"{stem}-{_recipe_digest()}.qcow2"
    with (cache / "build.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if image.exists() and not fresh:
            return image
        _check_machine()
        with tempfile.TemporaryDirectory(dir=cache) as directory:
            scratch = Path(directory)
            root = _debian(cache, scratch, fresh, online)
            _customize(root, layers, programs)
            if testbed:
                _add_workload(root)
            bootdisk.write_disk(root, scratch, scratch / "image")
            for outdated in cache.glob(f"{stem}-*.qcow2"):
                outdated.unlink()
            (scratch / "image").rename(image)
    return image


def _recipe_digest() -> str:
    files = [Path(__file__), Path(bootdisk.__file__), *sorted(_FILES.rglob("*"))]
    return _sha256(b"".join(file.read_bytes() for file in files if file.is_file()))[:12]


def _check_machine() -> None:
    if os.geteuid() != 0 or platform.machine() != "x86_64":
        raise SetupError("building the node image needs root on an x86-64 machine")
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        raise SetupError(
            f"building the node image needs {', '.join(missing)}: on Debian, install "
            "mmdebstrap e2fsprogs dosfstools mtools fdisk qemu-utils"
        )


def _debian(cache: Path, scratch: Path, fresh: bool, online: tools.Online) -> Path:
    """Unpack Debian. Installing it is the slow step, so every image starts from one archive."""
    archive = cache / f"{_SUITE}-{_sha256(_PACKAGES.encode())[:12]}.tar"
    if fresh or not archive.exists():
        partial = scratch / "debian.tar"
        options = ["--variant=minbase", f"--include={_PACKAGES}", "--dpkgopt=force-unsafe-io"]
        options += [f"--dpkgopt=path-exclude=/usr/share/{part}/*" for part in ("man", "locale")]
        run(online(["mmdebstrap", "--quiet", *options, _SUITE, str(partial)]))
        partial.rename(archive)
    root = scratch / "root"
    root.mkdir()
    run(["tar", "--extract", "--numeric-owner", "--xattrs-include=*", "-f", archive, "-C", root])
    return root


def _customize(root: Path, layers: list[Path], programs: tools.Tools) -> None:
    for layer in layers:
        for file in filter(Path.is_file, layer.rglob("*")):
            run(["install", "-D", "--mode=644", file, root / file.relative_to(layer)])
    run(["install", "--mode=755", programs["kubelet"], programs["kubeadm"], root / "usr/bin"])
    clean_environment = ["env", "-i", "PATH=/usr/sbin:/usr/bin"]
    run(["chroot", root, *clean_environment, "sh"], "umask 022\n" + _read("setup.sh"))


def _read(name: str) -> str:
    return (_FILES / name).read_text()


def _add_workload(root: Path) -> None:
    """Write WORKLOAD_IMAGE in the format of `docker save`."""
    busybox = (root / "usr/bin/busybox").read_bytes()
    layer = _tar({"bin/busybox": busybox}, links={"bin/sh": "busybox", "bin/sleep": "busybox"})
    config = {
        "architecture": "amd64",
        "os": "linux",
        # As process 1, sleep itself would ignore SIGTERM.
        "config": {"Cmd": ["/bin/sh", "-c", "trap exit TERM; sleep inf & wait"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{_sha256(layer)}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [WORKLOAD_IMAGE], "Layers": ["layer.tar"]}]
    members = {
        "layer.tar": layer,
        "config.json": json.dumps(config).encode(),
        "manifest.json": json.dumps(manifest).encode(),
    }
    (root / "var/lib/testbed-workload.tar").write_bytes(_tar(members, links={}))


def _tar(files: Mapping[str, bytes], links: Mapping[str, str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))
        for name, target in links.items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
    return buffer.getvalue()


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m testbed.image", description=__doc__)
    add = parser.add_argument
    add("--kubernetes", metavar="VERSION", help=f"such as {tools.KUBERNETES_VERSION}")
    add("-o", "--output", type=Path, help="without it, only cache the testbed's own image")
    add("--testbed", action="store_true", help="add an offline pod network and container image")
    add("--fresh", action="store_true", help="fetch Debian's packages again, for their updates")
    arguments = parser.parse_args()
    output: Path | None = arguments.output
    try:
        if output and (output.exists() or not output.parent.is_dir()):
            raise SetupError(f"{output} must be a new file in a directory that exists")
        testbed = arguments.testbed or not output
        image = build(arguments.kubernetes, testbed=testbed, fresh=arguments.fresh)
        print(shutil.copyfile(image, output) if output else image)
    except (SetupError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
