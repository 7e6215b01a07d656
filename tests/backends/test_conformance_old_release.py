"""Release 0.1.0's own backends, with their own tests unchanged, on today's SDK and kit."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support import machine
from tests.support.old_release import VARIABLE

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    if given := os.environ.get(VARIABLE):
        return Path(given)
    command = ["git", "-C", ROOT, "archive", "87f4df1"]
    archive = shutil.which("git") and subprocess.run(command, capture_output=True).stdout
    if not archive:
        pytest.skip(f"needs the repository's history, or {VARIABLE}")
    directory = tmp_path_factory.mktemp("old")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(directory, filter="data")
    return directory


def assert_passes(package, tests, directory):
    """Beside the tests, the old package comes before today's of the same name."""
    shutil.copytree(package, directory / package.name)
    shutil.copy(tests, directory)
    command = [sys.executable, "-m", "pytest", "-v", "--basetemp", "work", tests.name]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "test_a_half_made_machine_is_finished_by_the_next_create PASSED" in result.stdout
    return result.stdout


def test_its_sim_backend_passes(source, tmp_path):
    tests = source / "tests/backends/test_conformance_sim.py"
    output = assert_passes(source / "providers", tests, tmp_path)
    assert "test_a_reboot_keeps_the_machine_and_its_size SKIPPED" in output, "this is today's sim"


@pytest.mark.skipif(VARIABLE not in os.environ, reason=f"needs {VARIABLE}")
def test_its_example_passes(source, tmp_path):
    machine.require("qemu-system-x86_64", "qemu-img")
    example = source / "examples/custom-backend"
    assert_passes(example / "hotnode_qemu", example / "tests/test_qemu.py", tmp_path)
