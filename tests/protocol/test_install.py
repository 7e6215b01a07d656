"""The package as users get it: outside the checkout, and without libvirt."""

import json

import pytest

from tests.support.provider import Provider, hotnode, hotnode_in_process
from tests.support.sim import Sim
from tests.support.wheel import build_wheel, first_machine, install


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    directory = tmp_path_factory.mktemp("install")
    return install(build_wheel(directory), directory)


def test_the_wheel_takes_a_user_from_init_to_a_first_machine(installed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with first_machine(installed, "sim") as name:
        assert list(Sim(tmp_path / "hotnode-sim").machines()) == [name]


def test_the_wheel_has_the_whole_schema(installed):
    packaged = hotnode("schema", program=installed).stdout
    assert json.loads(packaged) == json.loads(hotnode_in_process("schema").stdout)


def test_a_libvirt_config_says_which_extra_it_needs(installed, tmp_path):
    backends = {"kvm": {"type": "libvirt", "hosts": [{"uri": "test:///default"}], "bridge": "br0"}}
    provider = Provider(tmp_path, {"backends": backends, "groups": {}})
    result = hotnode("serve", "--config", provider.config_file, program=installed, timeout=120)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "[libvirt]" in result.stderr
