"""The package as users get it: outside the checkout, and without libvirt."""

import sys

import pytest

from tests.support.provider import Provider, hotnode
from tests.support.sim import Sim
from tests.support.wheel import ROOT, build_wheel, uv


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    directory = tmp_path_factory.mktemp("install")
    wheel = build_wheel(directory)
    uv("venv", "--python", sys.executable, directory / "venv")
    uv("pip", "install", "--python", directory / "venv", "-c", ROOT / "requirements.lock", wheel)
    return directory / "venv/bin/hotnode"


def test_the_wheel_serves_a_scale_up(installed, tmp_path):
    with Provider(tmp_path, Sim(tmp_path).config(), program=installed) as provider:
        assert provider.cli("add", "workers", "1", "--wait").stdout.startswith("workers-")


def test_a_libvirt_config_says_which_extra_it_needs(installed, tmp_path):
    backends = {"kvm": {"type": "libvirt", "hosts": [{"uri": "test:///default"}], "bridge": "br0"}}
    provider = Provider(tmp_path, {"backends": backends, "groups": {}})
    result = hotnode("serve", "--config", provider.config_file, program=installed, timeout=120)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "[libvirt]" in result.stderr
