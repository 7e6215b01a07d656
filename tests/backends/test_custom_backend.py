"""examples/custom-backend, installed with hotnode into an environment of its own."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from cloudprovider.sdk import MiB
from tests.support import machine
from tests.support.provider import Provider, hotnode
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/custom-backend"


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    machine.require("qemu-system-x86_64", "qemu-img")
    uv = shutil.which(ROOT / ".tools/uv/bin/uv") or shutil.which("uv") or machine.missing("uv")
    home = tmp_path_factory.mktemp("environment")
    run(uv, "venv", "--python", sys.executable, home)
    install = [uv, "pip", "install", "--python", home, "--constraint", ROOT / "requirements.lock"]
    # Without --refresh-package, uv would reuse a wheel that it built from older sources.
    fresh = ["--refresh-package", "hotnode", "--refresh-package", "hotnode-qemu"]
    run(*machine.online([*install, *fresh, f"{ROOT}[conformance]", EXAMPLE]))
    return home / "bin"


@pytest.fixture(autouse=True)
def only_what_is_installed(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


def test_it_passes_the_kit(programs, tmp_path):
    tests = shutil.copytree(EXAMPLE / "tests", tmp_path / "tests")
    output = run(programs / "pytest", "-v", "--basetemp", tmp_path / "work", tests, cwd=tmp_path)
    assert "test_a_deleted_machine_leaves_nothing_and_takes_nothing_else PASSED" in output


def test_it_serves_a_scale_up_whose_machines_outlive_the_provider(programs, tmp_path):
    config = yaml.safe_load((EXAMPLE / "hotnode.yaml").read_text())
    del config["listen"]
    config["backends"]["here"] |= {"accelerator": "tcg", "nic": "user,restrict=on"}
    config["groups"]["workers"]["memory"] = "512Mi"
    machines = tmp_path / "machines"
    machines.mkdir()
    run("qemu-img", "create", "-f", "qcow2", tmp_path / "node.qcow2", 64 * MiB)

    def processes():
        return [int(file.read_text()) for file in machines.glob("lab/*/pid")]

    with Provider(tmp_path, config, program=programs / "hotnode") as provider:
        check = hotnode("check", "--config", provider.config_file, program=programs / "hotnode")
        assert check.returncode == 0, check.stdout + check.stderr
        try:
            names = [each["name"] for each in provider.add("workers", 2)]
            started = processes()
            provider.restart().wait_for(2)
            assert len(started) == 2
            assert processes() == started
            provider.cli("delete", "--force", *names)
            provider.wait_for(0, state=None)
            assert list(machines.glob("lab/*")) == []
            until(lambda: not any(map(is_alive, started)), "QEMU to end")
        finally:
            for pid in processes():
                os.kill(pid, signal.SIGKILL)


def is_alive(pid):
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())  # A zombie's is empty.
    except (FileNotFoundError, ProcessLookupError):
        return False
