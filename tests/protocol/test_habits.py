"""What a user of kubectl expects of a command."""

import json
import os
import pty
import re
import signal
import subprocess
import tomllib

import click
import pytest
import yaml

from cloudprovider.cli import commands
from testbed.certs import Authority
from tests.support.provider import HOTNODE, Provider, hotnode, hotnode_in_process
from tests.support.sim import Sim
from tests.support.wheel import ROOT

# Each of these would add from a tenth to a half to a command's start.
SLOW = {"pydantic", "structlog", "yaml", "rich", "httpx2", "boto3", "importlib.metadata"}
COMPLETE = """
source <(hotnode completion bash)
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
_hotnode_completion hotnode
printf '%s\\n' "${COMPREPLY[@]}"
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Over TLS, as in production, and with one machine."""
    directory = tmp_path_factory.mktemp("habits")
    config = Sim(directory / "sim").config()
    with Provider(directory, config, authority=Authority(directory / "ca")) as provider:
        provider.run_command = hotnode_in_process
        provider.add("workers")
        yield provider


def connection(provider):
    files = {
        f"HOTNODE_{k.upper()}": str(getattr(provider.identity, k)) for k in ("cert", "key", "ca")
    }
    return {"HOTNODE_ADDRESS": provider.address, **files}


def paths(command=commands.cli, path=()):
    yield path
    for name, inner in command.commands.items() if isinstance(command, click.Group) else ():
        yield from paths(inner, (*path, name))


def test_every_command_has_help():
    for path in paths():
        short, by_word = hotnode_in_process(*path, "-h"), hotnode_in_process("help", *path)
        assert short.returncode == by_word.returncode == 0
        assert short.stdout.startswith(" ".join(("Usage: hotnode", *path)))
        assert short.stdout == by_word.stdout
    assert hotnode_in_process().stdout == hotnode_in_process("-h").stdout


@pytest.mark.parametrize("word", ["version", "--version"])
def test_the_version_is_the_packages(word):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert hotnode_in_process(word).stdout == f"hotnode {version}\n"


def test_yaml_and_json_say_the_same(served):
    (name,) = served.machines()
    for command in ("status",), ("describe", name), ("template", "workers"):
        as_json = json.loads(served.cli(*command, "-o=json").stdout)
        assert yaml.safe_load(served.cli(*command, "-oyaml").stdout) == as_json
    assert "is not one of 'table', 'wide'" in served.cli("status", "-o", "csv", check=False).stderr


def test_wide_adds_columns(served):
    (name,) = served.machines()
    lines = served.cli("status", "-o", "wide").stdout.splitlines()
    table = (re.split("  +", x.strip()) for x in lines if x.startswith(("MACHINE", name)))
    row = dict(zip(*table, strict=True))
    assert re.fullmatch(r"\d+[sm]", row["AGE"])
    shown = [row[key] for key in ("ACTUAL", "LARGEST", "GROUP", "PROVIDER ID")]
    assert shown == ["2 CPU, 4Gi", "8 CPU, 16Gi", "workers", f"hotnode://test/{name}"]
    assert "PROVIDER ID" not in served.cli("status").stdout


def test_a_watch_on_a_terminal_has_colours_and_ends_on_ctrl_c(served):
    env = os.environ | connection(served) | {"TERM": "xterm", "NO_COLOR": "", "COLUMNS": "200"}
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", buffering=0) as screen:
        watch = subprocess.Popen(
            [HOTNODE, "status", "-w"], env=env, stdout=theirs, stderr=subprocess.PIPE
        )
        os.close(theirs)
        try:
            assert any(b"\x1b[32mrunning" in line for line in screen)
        finally:
            watch.send_signal(signal.SIGINT)
        assert (watch.communicate(timeout=60)[1], watch.returncode) == (b"", 130)


def test_bash_completes_commands_flags_and_the_providers_names(served, tmp_path):
    env = os.environ | connection(served) | {"PATH": f"{HOTNODE.parent}:{os.environ['PATH']}"}
    for words, expected in [
        (["res"], ["resize", "resume"]),
        (["status", "-o", "w"], ["wide"]),
        (["init", "li"], ["libvirt"]),
        (["describe", "w"], list(served.machines())),
        (["host", "drain", ""], ["sim"]),
        (["add", "--address", f"unix:{tmp_path}/absent", ""], []),
    ]:
        command = ["bash", "-c", COMPLETE, "bash", "hotnode", *words]
        result = subprocess.run(command, env=env, capture_output=True, text=True)
        assert result.stdout.split() == expected
        assert "error" not in result.stderr


@pytest.mark.parametrize("command", [("status",), ("status", "-o", "json"), ("resume",)])
def test_a_command_imports_nothing_slow(served, command):
    result = hotnode(*command, env=connection(served) | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert (result.returncode, "grpc" in imported) == (0, True)
    assert not imported & SLOW
