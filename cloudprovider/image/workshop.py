"""Where a build works: the cache, and a scratch directory that never outlives it."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

Online = Callable[[list[str]], list[str]]
"""Wraps a command that downloads, for a caller that has left the network."""
Report = Callable[[str], None]
"""Is told of each phase as it begins."""


@dataclass(frozen=True, slots=True)
class Workshop:
    cache: Path
    scratch: Path
    online: Online
    report: Report


def silent(_: str) -> None:
    pass


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "hotnode"


@contextmanager
def locked(file: Path, report: Report = silent) -> Iterator[None]:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            report("Waiting for another build to finish")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def open_workshop(online: Online = list, report: Report = silent) -> Iterator[Workshop]:
    cache = cache_directory() / "images"
    scratch = cache / "scratch"
    with locked(cache / "build.lock", report):
        # A build that was killed outright could not clear up.
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            scratch.mkdir(mode=0o700)
            yield Workshop(cache, scratch, online, report)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
