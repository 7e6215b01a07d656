"""What `hotnode image build` makes of its arguments, before it downloads or builds anything."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cloudprovider.image import BuildError, Copy, debian, kubernetes
from tests.support.provider import hotnode_in_process

OFFERED = ["1.24.3", "1.30.3", "1.34.0", "1.34.10", "1.34.3", "1.35.0rc1"]


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    """Runs the command, which must fail in one line and leave no trace."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    Path("taken").write_text("mine")
    Path("tree").mkdir()
    os.mkfifo("tree/pipe")

    def run(*arguments):
        result = hotnode_in_process("image", "build", "--kubernetes=1.34.3", *arguments)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
        assert sorted(each.name for each in tmp_path.iterdir()) == ["taken", "tree"]
        assert Path("taken").read_text() == "mine"
        return result.stderr

    return run


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--kubernetes=latest", "'latest' is not a Kubernetes version: write one such as"),
        ("--kubernetes=1.24.3", "too old"),
        ("--kubernetes=1.38", "needs containerd 2"),
        ("--package=jq;reboot", "'jq;reboot' is not a Debian package"),
        ("--package=--force", "not a Debian package"),
        ("--package=systemd-", "not a Debian package"),
        ("--package=\x1b[2J", r"'\x1b[2J' is not"),
        ("--package=./agent.deb", "add it with --file"),
        ("--file=absent:/etc/x", "'absent' does not exist"),
        ("--file=absent", "'absent' does not exist"),
        ("--file=taken", "write SOURCE:/path/in/the/image"),
        ("--file=", "write SOURCE:/path/in/the/image"),
        ("--file=taken:etc/x", "start it with /"),
        ("--file=taken:/etc/../../x", "leave out .."),
        ("--file=tree", "pipe' is not a file, directory or link"),
        ("--output=taken", "taken exists already"),
        ("--output=tree", "such as tree/node.qcow2"),
        ("--output=absent/node.qcow2", "there is no directory absent"),
    ],
)
def test_a_bad_argument_is_refused_with_its_fix(refusal, argument, message):
    assert message in refusal(argument)


def test_it_asks_for_root(refusal, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert "run it with sudo" in refusal()


def test_missing_programs_are_named_with_their_packages(refusal, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr("shutil.which", lambda name: name not in ("mcopy", "sfdisk"))
    assert "sfdisk, mcopy not found: run apt-get install fdisk mtools" in refusal()


@pytest.mark.parametrize(
    ("text", "version"), [("v1.34.3", "1.34.3"), ("1.34", "1.34.10"), (" v1.30 ", "1.30.3")]
)
def test_a_version_is_read_as_people_write_it(text, version):
    assert kubernetes.choose(kubernetes.parse(text), OFFERED) == version


@pytest.mark.parametrize(
    ("text", "choices"), [("1.34.2", "1.34.0, 1.34.3, 1.34.10"), ("1.35", "1.30.3, 1.34.10")]
)
def test_a_version_that_is_not_on_offer_is_answered_with_those_that_are(text, choices):
    with pytest.raises(BuildError, match=f"no Kubernetes {text}: choose from {choices}, or"):
        kubernetes.choose(kubernetes.parse(text), OFFERED)


def test_programs_on_path_are_taken_only_if_both_have_the_version(tmp_path, monkeypatch):
    def provide(name, answer):
        (tmp_path / name).write_text(f"#!/bin/sh\necho {answer}\n")
        (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("cloudprovider.image.conda.available", lambda: False)
    provide("kubeadm", "v1.36.1")
    provide("kubelet", "Kubernetes v1.36.1")
    programs = {name: tmp_path / name for name in ("kubeadm", "kubelet")}
    assert kubernetes.find((1, 36), list) == ("1.36.1", programs)

    provide("kubelet", "Kubernetes v1.36.0")
    with pytest.raises(BuildError, match="install micromamba"):
        kubernetes.find((1, 36), list)


def test_packages_may_come_as_a_list_in_one_argument():
    names = debian.package_names(["jq,g++", "nfs-common=1:2.6.2-4 lvm2"])
    assert names == ["jq", "g++", "nfs-common=1:2.6.2-4", "lvm2"]


def test_a_source_may_have_a_colon_in_its_name(tmp_path):
    (directory := tmp_path / "a:b").mkdir()
    assert Copy.parse(str(directory)) == Copy(directory, "/")
    assert Copy.parse(f"{directory}:/opt") == Copy(directory, "/opt")


def test_the_testbeds_command_needs_nothing_installed():
    command = [sys.executable, "-S", "-m", "testbed.image", "--help"]
    checkout = Path(__file__).parents[3]
    usage = subprocess.check_output(command, cwd=checkout, env={"PYTHONPATH": "examples"})
    assert all(flag in usage for flag in (b"--kubernetes", b"--output", b"--testbed", b"--fresh"))
