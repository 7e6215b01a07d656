"""Programs from conda-forge, by way of micromamba."""

import json
import shutil
from pathlib import Path

from cloudprovider.image.commands import run
from cloudprovider.image.workshop import Online, cache_directory, locked

_CHANNEL = ("--override-channels", "--channel=conda-forge")


def available() -> bool:
    return shutil.which("micromamba") is not None


def versions(package: str, online: Online) -> set[str]:
    command = ["micromamba", "search", "--json", *_CHANNEL, package]
    answer = json.loads(run(online(command), name="searching conda-forge"))
    return {each["version"] for each in answer["result"]["pkgs"]}


def installed(name: str) -> Path | None:
    """The directory of the programs that `install` put under this name."""
    prefix = cache_directory() / name
    return prefix / "bin" if (prefix / "complete").exists() else None


def install(name: str, packages: list[str], online: Online) -> Path:
    """Return the directory of the packages' programs, fetching them unless they are cached."""
    prefix = cache_directory() / name
    with locked(prefix.parent / "install.lock"):
        if not installed(name):
            shutil.rmtree(prefix, ignore_errors=True)
            command = ["micromamba", "create", "--yes", "--quiet", f"--prefix={prefix}", *_CHANNEL]
            try:
                run(online([*command, *packages]), name=f"fetching {' '.join(packages)}")
            except BaseException:
                shutil.rmtree(prefix, ignore_errors=True)
                raise
            (prefix / "complete").touch()
    return prefix / "bin"
