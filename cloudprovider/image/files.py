"""Copies files into the image.

The image's own tar unpacks them, in a chroot, so every path and link is read as the node will
read it, and none leads to the machine that builds.
"""

import os
import stat
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from cloudprovider.image.commands import ProgramError, inside
from cloudprovider.image.errors import BuildError


@dataclass(frozen=True, slots=True)
class Copy:
    source: Path
    """A file, or a directory whose contents are merged into the target."""
    target: str = "/"
    """A file goes into it if it is a directory in the image, or ends with a slash."""
    mode: int | None = None
    """For every file, in place of its own."""

    @classmethod
    def parse(cls, text: str) -> "Copy":
        """Read `SOURCE:TARGET`, or the name of a directory that is laid out like the image."""
        source, colon, target = text.rpartition(":")
        if colon and source and not os.path.lexists(text):
            return cls(Path(source).expanduser(), target)
        if not text or Path(text).is_file():
            raise BuildError(f"say where {text!r} goes: write SOURCE:/path/in/the/image")
        return cls(Path(text).expanduser())

    def check(self) -> None:
        if not self.source.exists():
            raise BuildError(f"{str(self.source)!r} does not exist: give a file or a directory")
        if not self.target.startswith("/") or ".." in PurePosixPath(self.target).parts:
            raise BuildError(
                f"{self.target!r} is not a path in the image: start it with /, and leave out .."
            )
        for path in _walk(self.source.resolve()):
            if not (path.is_symlink() or path.is_dir() or path.is_file()):
                raise BuildError(f"{str(path)!r} is not a file, directory or link: leave it out")


def copy_in(copy: Copy, root: Path) -> None:
    source, target = copy.source.resolve(), PurePosixPath(copy.target)
    if source.is_file() and (copy.target.endswith("/") or _is_directory(root, target)):
        target /= copy.source.name
    archive = root / ".hotnode-files.tar"
    with tarfile.open(archive, "x") as tar:
        for path in _walk(source):
            member = tar.gettarinfo(path, f".{target / path.relative_to(source)}")
            member.uid = member.gid = 0
            member.uname = member.gname = "root"
            if copy.mode is not None:
                member.mode = 0o755 if member.isdir() else copy.mode
            if member.isreg():
                with path.open("rb") as file:
                    tar.addfile(member, file)
            else:
                tar.addfile(member)
    # Directories that the image has keep their modes, and /lib stays a link to /usr/lib.
    options = ("--no-overwrite-dir", "--keep-directory-symlink", "--same-permissions")
    name = f"copying {str(copy.source)!r}"
    inside(root, "tar", "--extract", *options, f"--file=/{archive.name}", name=name)
    archive.unlink()


def _walk(path: Path) -> Iterator[Path]:
    """A link is copied as a link, and not followed."""
    yield path
    if stat.S_ISDIR(path.lstat().st_mode):
        for child in sorted(path.iterdir()):
            yield from _walk(child)


def _is_directory(root: Path, path: PurePosixPath) -> bool:
    try:
        inside(root, "test", "-d", str(path))
    except ProgramError:
        return False
    return True
