"""Which Kubernetes version a user means, and where its kubelet and kubeadm are."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from cloudprovider.image import conda
from cloudprovider.image.commands import run
from cloudprovider.image.errors import BuildError
from cloudprovider.image.workshop import Online

Version = tuple[int, ...]
PROGRAMS = ("kubeadm", "kubelet")
OLDEST, NEWEST = (1, 25), (1, 37)
_PACKAGE = "kubernetes-node"
_OWN = "put that version's kubelet and kubeadm on PATH"


def parse(text: str) -> Version:
    """Two numbers or three, as kubectl and people write them."""
    if not (match := re.fullmatch(r"[vV]?(1\.\d{1,3}(\.\d{1,3})?)", text.strip(), re.ASCII)):
        raise BuildError(f"{text!r} is not a Kubernetes version: write one such as 1.34.3 or 1.34")
    version = _numbers(match[1])
    if version < OLDEST:
        raise BuildError(
            f"Kubernetes {spell(version)} is too old: no cluster-autoscaler before "
            f"{spell(OLDEST)} can use hotnode, so choose {spell(OLDEST)} or later"
        )
    if version[:2] > NEWEST:
        raise BuildError(
            f"Kubernetes {spell(version)} is too new: after {spell(NEWEST)} it needs containerd 2, "
            "which Debian 12 lacks, so bring an image of your own"
        )
    return version


def spell(version: Version) -> str:
    return ".".join(map(str, version))


def version_of(program: Path) -> str:
    """Of a kubeadm or a kubelet, such as `1.34.3`."""
    arguments = ["version", "--output=short"] if program.name == "kubeadm" else ["--version"]
    match = re.search(r"\d+\.\d+\.\d+", run([program, *arguments]).decode(errors="replace"))
    if not match:
        raise BuildError(f"{program} does not say its version: take it off PATH")
    return match[0]


def find(wanted: Version, online: Online) -> tuple[str, dict[str, Path]]:
    """The full version and its programs: PATH's if they fit, else conda-forge's."""
    on_path = {name: Path(path) for name in PROGRAMS if (path := shutil.which(name))}
    if len(on_path) == len(PROGRAMS):
        version, *others = {version_of(program) for program in on_path.values()}
        if not others and _numbers(version)[: len(wanted)] == wanted:
            return version, on_path
    version = spell(wanted)
    if not conda.installed(f"{_PACKAGE}-{version}"):
        if not conda.available():
            raise BuildError(
                f"Kubernetes {version} is not on PATH: install micromamba, which can fetch it "
                f"from conda-forge, or {_OWN}"
            )
        version = choose(wanted, conda.versions(_PACKAGE, online))
    directory = conda.install(f"{_PACKAGE}-{version}", [f"{_PACKAGE}=={version}"], online)
    return version, {name: directory / name for name in PROGRAMS}


def choose(wanted: Version, offered: Iterable[str]) -> str:
    """The newest release that fits."""
    releases = sorted(_numbers(each) for each in offered if re.fullmatch(r"\d+\.\d+\.\d+", each))
    if fitting := [each for each in releases if each[: len(wanted)] == wanted]:
        return spell(fitting[-1])
    newest = {each[:2]: each for each in releases if OLDEST <= each[:2] <= NEWEST}
    near = [each for each in releases if each[:2] == wanted[:2]] or list(newest.values())
    if not near:
        raise BuildError(f"conda-forge lists no Kubernetes: check the network, or {_OWN}")
    raise BuildError(
        f"conda-forge has no Kubernetes {spell(wanted)}: "
        f"choose from {', '.join(map(spell, near))}, or {_OWN}"
    )


def _numbers(text: str) -> Version:
    return tuple(map(int, text.split(".")))
