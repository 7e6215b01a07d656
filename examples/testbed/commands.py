"""The scripts in a testbed's `bin`, which have the names of the programs that they run."""

import os
import shlex
import shutil
from pathlib import Path

from testbed.errors import SetupError
from testbed.processes import Command
from testbed.state import State


def hide_from_path() -> None:
    """Take every testbed's scripts off PATH, so that none is mistaken for the real program."""
    # Absolute, because the supervisor and the scripts run in other directories.
    entries = [Path(entry).absolute() for entry in os.get_exec_path()]
    os.environ["PATH"] = os.pathsep.join(str(entry) for entry in entries if not _is_bin(entry))


def write(state: State, command: Command, **environment: object) -> None:
    """A script that runs the command in this process's network namespace, from any shell."""
    program, *arguments = map(str, command)
    enter = [_located("nsenter"), f"--net=/proc/{os.getpid()}/ns/net"]
    stopped = [_located("flock"), "--shared", "--nonblock", str(state.lock), _located("true")]
    lines = [
        "#!/bin/sh",
        f"if {shlex.join(stopped)}; then",
        "    echo 'error: the testbed has stopped: bring it up again' >&2",
        "    exit 1",
        "fi",
        *(f"export {name}={shlex.quote(str(value))}" for name, value in environment.items()),
        f'exec {shlex.join([*enter, _located(program), *arguments])} "$@"',
    ]
    state.bin.mkdir(exist_ok=True)
    script = state.bin / Path(program).name
    script.write_text("\n".join(lines) + "\n")
    script.chmod(0o700)


def _is_bin(entry: Path) -> bool:
    directory = entry.resolve()
    state = State(directory.parent)
    return directory == state.bin and state.lock.exists()


def _located(program: str) -> str:
    if not (path := shutil.which(program)):
        raise SetupError(f"{program} not found")
    return path
