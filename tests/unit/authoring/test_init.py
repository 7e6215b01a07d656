"""`hotnode init`, as far as the core does it."""

import re
from importlib.metadata import EntryPoint, EntryPoints
from pathlib import Path

import pytest
import yaml

from cloudprovider import config
from cloudprovider.authoring import first_config
from cloudprovider.authoring.rendering import render
from cloudprovider.sdk import Commented
from tests.support.provider import hotnode_in_process


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)


def init(*arguments):
    return hotnode_in_process("init", *arguments)


def test_with_no_cluster_it_says_so_and_the_keys_that_are_off_can_be_turned_on():
    result = init("sim", "a", "b", "-c", "my site.yaml")
    assert "Found no kubeconfig" in result.stderr
    assert "hotnode serve --config 'my site.yaml'" in result.stderr
    assert hotnode_in_process("check", "-c", "my site.yaml").returncode == 0

    text = Path("my site.yaml").read_text()
    uncommented = re.sub(r"(?m)^( *)# (?= *[a-z]\w+:( \S+)?$)", r"\1", text)
    settings = config.parse(uncommented.encode(), "on", Path()).groups["workers"].settings
    assert all((settings.grows, settings.repair, settings.rollout.auto, settings.bootstrap))


def test_a_file_is_overwritten_only_when_asked():
    (file := Path("hotnode.yaml")).write_text("mine")
    assert "hotnode.yaml exists" in init("sim").stderr
    assert init("sim", "--force", "--cluster", "No Name").returncode == 1
    assert yaml.safe_load(init("sim", "-c", "-").stdout)["cluster"] == "main"
    assert file.read_text() == "mine"
    assert init("sim", "--force").returncode == 0
    assert "workers" in config.load(file).groups


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["libvrt"], "did you mean libvirt?"),
        (["libvirt"], "name the hosts"),
        (["libvirt", "kvm1"], "must be a libvirt URI"),
        (["libvirt", "--set", "pol=a"], "--set pol is unknown: use pool, bridge, network"),
        (["ec2"], "name one region"),
        (["ec2", "Ireland"], "'Ireland' is not a region"),
        (["sim", "--set", "pool"], "is not KEY=VALUE"),
        (["sim", "--cluster", "Prod"], "'Prod' is not a valid name"),
        (["sim", "--kubeconfig", "absent"], "or add --no-kubernetes"),
        (["sim", "-c", "absent/hotnode.yaml"], "cannot write absent/hotnode.yaml"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(arguments, message):
    result = init(*arguments)
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]
    assert not list(Path().glob("**/*.yaml"))


@pytest.mark.parametrize(
    ("release", "join"),
    [
        ("v1.34.3+k3s1", {"type": "k3s", "apiServer": "[::1]:6443", "version": "v1.34.3+k3s1"}),
        (
            "v1.34.3+rke2r1",
            {"type": "rke2", "apiServer": "[::1]:9345", "version": "v1.34.3+rke2r1"},
        ),
        ("v1.34.3-eks-1a2b", None),
    ],
)
def test_the_join_follows_the_clusters_distribution(monkeypatch, release, join):
    answers = {"/version": {"gitVersion": release}}
    monkeypatch.setattr("cloudprovider.kube.Api.get", lambda _, path: answers.get(path))
    Path("admin.conf").write_text(
        "{current-context: a, contexts: [{name: a, context: {cluster: a}}],"
        " clusters: [{name: a, cluster: {server: 'https://[::1]:6443'}}]}"
    )
    result = init("sim", "--kubeconfig", "admin.conf", "-c", "-")
    assert yaml.safe_load(result.stdout)["groups"]["workers"].get("bootstrap") == join
    assert ("Fill in bootstrap" in result.stderr) is (join is None)


def test_a_backend_need_not_take_part(monkeypatch):
    plain = EntryPoint("sim", "cloudprovider.sdk:Backend", "hotnode.backends")
    monkeypatch.setattr(first_config, "entry_points", lambda group: EntryPoints([plain]))
    assert "backend sim cannot write a config" in init("sim").stderr


@pytest.mark.parametrize(
    "text", ["yes", "1.10", "a: b # c", "a\nb: c", "a\u2028b", "ü\x1b", "- ['", ""]
)
def test_text_from_a_host_stays_text(text):
    keys = {"a": Commented(text, text), "b": [{"c": Commented(text, text), "d": [text]}]}
    written = render(text, keys | {"e": Commented({"f": [text]}, text, off=True)})
    assert yaml.safe_load(written) == {"a": text, "b": [{"c": text, "d": [text]}]}
