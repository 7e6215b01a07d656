"""The scripts in the testbed's `bin`, with that directory on PATH."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from testbed import commands
from testbed.state import State
from tests.support import machine


@pytest.fixture
def state(tmp_path: Path) -> Iterator[State]:
    state = State(tmp_path / "a testbed")
    with state.claim():
        yield state


@pytest.fixture
def virsh(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    program = tmp_path / "programs/virsh"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\necho "$GREETING" "$@"\n')
    program.chmod(0o700)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
    return program


def test_a_script_runs_the_real_program_whatever_is_on_path(state: State, virsh: Path) -> None:
    machine.require("nsenter", "flock")
    commands.write(state, [virsh.name, "--connect", "a b"], GREETING="it's")

    output = subprocess.check_output(["virsh", "list"], env={"PATH": str(state.bin)}, timeout=60)

    assert output == b"it's --connect a b list\n"


@pytest.mark.parametrize("entry", ["{parent}/a testbed/bin/", "a testbed/bin", "link"])
def test_up_does_not_take_an_earlier_script_for_the_program(
    state: State, virsh: Path, monkeypatch: pytest.MonkeyPatch, entry: str
) -> None:
    commands.write(state, ["virsh"])
    monkeypatch.chdir(state.directory.parent)
    Path("link").symlink_to(state.bin)
    monkeypatch.setenv("PATH", entry.format(parent=Path.cwd()), prepend=os.pathsep)
    assert shutil.which("virsh") != str(virsh)

    commands.hide_from_path()

    assert shutil.which("virsh") == str(virsh)


def test_a_program_on_a_relative_path_is_found_from_any_directory(
    virsh: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(virsh.parent)
    monkeypatch.setenv("PATH", ".")

    commands.hide_from_path()
    monkeypatch.chdir("/")

    assert shutil.which("virsh") == str(virsh)
