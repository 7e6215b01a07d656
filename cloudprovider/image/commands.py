"""Runs the build's programs so that no process or mount outlives them."""

import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from cloudprovider.image.errors import BuildError

Command = Sequence[str | Path]
_UNSHARE = ("unshare", "--mount", "--pid", "--mount-proc", "--kill-child")


class ProgramError(BuildError):
    def __init__(self, program: str, output: str) -> None:
        # Only printable text: the output may quote names that came from anywhere.
        self.lines = [
            "".join(filter(str.isprintable, line)).strip()
            for line in output.splitlines()
            if line.strip()
        ]
        super().__init__(f"{program} failed: {'; '.join(self.lines[-4:]) or 'it gave no reason'}")


def run(command: Command, stdin: bytes = b"", *, name: str = "") -> bytes:
    """Return the command's output. `name` is what an error calls it."""
    with _start(command, stderr=subprocess.PIPE) as process:
        try:
            output, errors = process.communicate(stdin)
        finally:
            _end(process)
    if process.returncode != 0:
        raise ProgramError(name or str(command[0]), (errors or output).decode(errors="replace"))
    return output


def follow(command: Command, on_line: Callable[[str], None], *, name: str) -> None:
    """Run a long command, and pass on each line that it writes."""
    lines = []
    with _start(command, stderr=subprocess.STDOUT) as process:
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.close()
            for line in process.stdout:
                lines.append(line.decode(errors="replace"))
                on_line(lines[-1])
            process.wait()
        finally:
            _end(process)
    if process.returncode != 0:
        raise ProgramError(name, "".join(lines))


def contained(command: Command) -> list[str]:
    """Give a command namespaces of its own, which take its mounts and daemons with them."""
    return [*(_UNSHARE if _can_unshare() else ()), *map(str, command)]


def inside(root: Path, *command: str, stdin: bytes = b"", name: str = "") -> bytes:
    """Run a command in the image, where no path or link can lead out of it."""
    path = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
    chroot: Command = ["chroot", root, "env", "-i", path, *command]
    return run(contained(chroot), stdin, name=name or command[0])


@cache
def _can_unshare() -> bool:
    # An unprivileged container cannot, but neither can anything be mounted there.
    return subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0


def _start(command: Command, stderr: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["setpriv", "--pdeathsig=KILL", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        env=os.environ | {"LC_ALL": "C.UTF-8", "LANGUAGE": ""},
        umask=0o022,
        start_new_session=True,
    )


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is not None:
        return
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    # The pipe closes when the last of its children has gone, and so has stopped making files.
    if process.stdout and not process.stdout.closed:
        process.stdout.read()
    process.wait()
