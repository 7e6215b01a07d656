"""A build from start to end. All that can be checked is checked before the slow steps."""

import os
import platform
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cloudprovider.image import bootdisk, debian, kubernetes
from cloudprovider.image.commands import inside
from cloudprovider.image.errors import BuildError
from cloudprovider.image.files import Copy, copy_in
from cloudprovider.image.workshop import Online, Report, open_workshop, silent

PROGRAMS = {
    **debian.PROGRAMS,
    **bootdisk.PROGRAMS,
    "chroot": "coreutils",
    "setpriv": "util-linux",
    "unshare": "util-linux",
}
"""What a build runs, each with its Debian package."""

_GUEST = Path(__file__).with_name("guest")
_PACKAGES = (
    "linux-image-cloud-amd64,tiny-initramfs,grub-pc-bin,grub-efi-amd64-bin,"
    "systemd,systemd-sysv,systemd-resolved,systemd-timesyncd,udev,dbus,kmod,qemu-guest-agent,"
    "cloud-init,openssh-server,sudo,curl,ca-certificates,e2fsprogs,procps,busybox-static,"
    "containerd,runc,crun,containernetworking-plugins,iproute2,iptables,nftables,conntrack"
)


@dataclass(frozen=True, slots=True)
class Recipe:
    kubernetes: str
    """Such as `1.34.3`, `v1.34.3`, or `1.34` for the newest of that series."""
    packages: Sequence[str] = ()
    files: Sequence[Copy] = ()
    """A later one replaces what an earlier one, or the image, has at the same path."""


def build(
    recipe: Recipe,
    output: Path | None = None,
    *,
    fresh: bool = False,
    online: Online = list,
    report: Report = silent,
) -> Path:
    """Write a new qcow2 file, by default `node-VERSION.qcow2`, and return its path.

    `fresh` installs Debian again, for its updates.
    """
    wanted = kubernetes.parse(recipe.kubernetes)
    packages = debian.package_names([_PACKAGES, *recipe.packages])
    try:
        for copy in recipe.files:
            copy.check()
        if output:
            check_output(output)
        _check_machine()
        report(f"Finding Kubernetes {kubernetes.spell(wanted)}")
        version, programs = kubernetes.find(wanted, online)
        output = output or Path(f"node-{version}.qcow2")
        with open_workshop(online, report) as workshop, new_file(output) as draft:
            root = debian.unpack(packages, workshop, fresh=fresh)
            report(f"Adding Kubernetes {version} and the files")
            _customize(root, programs, recipe.files)
            report("Writing the disk")
            bootdisk.write_disk(root, workshop.scratch, draft)
    except OSError as error:
        raise BuildError(f"the build stopped: {error}") from error
    return output


def check_output(output: Path) -> None:
    if output.is_dir():
        raise BuildError(f"{output} is a directory: name a file, such as {output / 'node.qcow2'}")
    if os.path.lexists(output):
        raise BuildError(f"{output} exists already: give the new image another name")
    if not output.parent.is_dir():
        raise BuildError(f"there is no directory {output.parent}: make it first")


@contextmanager
def new_file(output: Path) -> Iterator[Path]:
    """Yield a draft, which takes the output's name only once it is whole."""
    check_output(output)
    draft = output.absolute().with_name(f".{output.name}.partial")
    try:
        draft.unlink(missing_ok=True)
        draft.touch(exist_ok=False)
    except OSError as error:
        raise BuildError(f"cannot write {output} ({error.strerror}): put it elsewhere") from error
    try:
        yield draft
        check_output(output)
        draft.rename(output)
    finally:
        draft.unlink(missing_ok=True)


def _check_machine() -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise BuildError("an image can be built only on x86-64 Linux: use such a machine or VM")
    if os.geteuid() != 0:
        raise BuildError("building an image needs root, to install Debian: run it with sudo")
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        packages = " ".join(sorted({PROGRAMS[program] for program in missing}))
        raise BuildError(f"{', '.join(missing)} not found: run apt-get install {packages}")


def _customize(root: Path, programs: dict[str, Path], extras: Sequence[Copy]) -> None:
    copy_in(Copy(_GUEST / "root", mode=0o644), root)
    for name, program in programs.items():
        copy_in(Copy(program, f"/usr/bin/{name}", mode=0o755), root)
    _run_script(root, "setup.sh", "setting up the image")
    for copy in extras:
        copy_in(copy, root)
    _run_script(root, "finish.sh", "finishing the image")


def _run_script(root: Path, script: str, purpose: str) -> None:
    inside(root, "sh", "-c", (_GUEST / script).read_text(), name=purpose)
