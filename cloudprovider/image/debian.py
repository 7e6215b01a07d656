"""A Debian system with given packages, in a directory."""

import hashlib
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from cloudprovider.image.commands import ProgramError, contained, follow, run
from cloudprovider.image.errors import BuildError
from cloudprovider.image.workshop import Workshop

PROGRAMS = {"mmdebstrap": "mmdebstrap", "tar": "tar"}
# Not Debian 13: under emulation, as in the testbed, its kernel ignores hot-plugged vCPUs.
_SUITE, _TITLE = "bookworm", "Debian 12"
_FETCH = Path(__file__).with_name("fetch-packages.sh")
_PACKAGE = re.compile(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+](=[\w.+:~-]+)?", re.ASCII)
_SYSTEMS_KEPT = 4
_ADVICE = {
    r"Unable to locate package|no installation candidate|Version .* was not found": (
        f"give names and versions that {_TITLE} has in its main section"
    ),
    r"Failed to fetch": "check the network, or set http_proxy",
    r"NO_PUBKEY|is not signed": "install debian-archive-keyring",
    r"No space left|enough free space": "make room, or set XDG_CACHE_HOME",
    r"broken packages": "leave out the package that conflicts",
}


def package_names(texts: Iterable[str]) -> list[str]:
    """Each text may hold several, between commas or spaces."""
    names = [name for text in texts for name in text.replace(",", " ").split()]
    for name in names:
        if name.endswith(".deb"):
            raise BuildError(
                f"{name!r} is a file, not a package's name: add it with --file, "
                "and install it from a script in /etc/hotnode/build.d"
            )
        if not _PACKAGE.fullmatch(name):
            raise BuildError(f"{name!r} is not a Debian package: write a name such as nfs-common")
    return names


def unpack(packages: Iterable[str], workshop: Workshop, *, fresh: bool = False) -> Path:
    """Return the new system's root. Installing is the slow step, so its result is cached."""
    names = sorted(set(packages))
    digest = hashlib.sha256(" ".join(names).encode()).hexdigest()[:12]
    archive = workshop.cache / f"{_SUITE}-{digest}.tar"
    if fresh or not archive.exists():
        _install(names, workshop).rename(archive)
    archive.touch()
    by_use = sorted(workshop.cache.glob(f"{_SUITE}-*.tar"), key=lambda each: each.stat().st_mtime)
    for unused in by_use[:-_SYSTEMS_KEPT]:
        unused.unlink()
    workshop.report(f"Unpacking {_TITLE}")
    root = workshop.scratch / "root"
    root.mkdir()
    run(["tar", "--extract", "--numeric-owner", "--xattrs-include=*", "-f", archive, "-C", root])
    return root


def _install(packages: list[str], workshop: Workshop) -> Path:
    archive = workshop.scratch / "debian.tar"
    command = [
        "env",
        f"TMPDIR={workshop.scratch}",
        f"CACHE={workshop.cache / f'{_SUITE}-packages'}",
        f"PACKAGES={' '.join(packages)}",
        "mmdebstrap",
        "--verbose",
        "--variant=minbase",
        f"--include={','.join(packages)}",
        f'--setup-hook=sh {shlex.quote(str(_FETCH))} "$1"',
        "--skip=update",
        "--dpkgopt=force-unsafe-io",
        *(f"--dpkgopt=path-exclude=/usr/share/{part}/*" for part in ("man", "locale")),
        _SUITE,
        str(archive),
    ]

    def watch(line: str) -> None:
        if line.startswith("I: extracting archives"):
            workshop.report(f"Installing {_TITLE}, which takes minutes")

    workshop.report(f"Downloading the packages of {_TITLE} that are not in the cache")
    try:
        follow(workshop.online(contained(command)), watch, name="mmdebstrap")
    except ProgramError as error:
        raise BuildError(explain(error.lines) or str(error)) from error
    return archive


def explain(lines: list[str]) -> str | None:
    """The cause, from among the many lines of a failed installation, and its fix."""
    errors = [line for line in lines if line.startswith(("E: ", "dpkg: error"))]
    unmet = [line for line in lines if re.search(r" : (Depends|Conflicts|Breaks): ", line)]
    for pattern, fix in _ADVICE.items():
        if causes := [line.removeprefix("E: ") for line in errors if re.search(pattern, line)]:
            return f"{'; '.join((unmet or causes)[:3]).rstrip('.')}: {fix}"
    return f"installing {_TITLE} failed: {'; '.join(errors[:3])}" if errors else None
