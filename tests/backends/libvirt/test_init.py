"""`hotnode init libvirt`."""

import pytest
import yaml

from tests.support import tiny_guest
from tests.support.libvirt_hosts import BRIDGE, clear, contents, define, launch, plain_domain
from tests.support.provider import hotnode_in_process

TINY = tiny_guest.SETTINGS["image"]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "hotnode.yaml"


@pytest.fixture
def init(file):
    def init(*arguments):
        command = "init", "libvirt", "--no-kubernetes", "--force", "-c", file
        result = hotnode_in_process(*command, *arguments)
        if result.returncode == 0:
            result.text = file.read_text()
            written = yaml.safe_load(result.text)
            result.backend, result.group = (
                written["backends"]["libvirt"],
                written["groups"]["workers"],
            )
        return result

    return init


def assert_passes_check(file):
    result = hotnode_in_process("check", "-c", file)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_host_gets_what_it_has_and_nothing_is_changed(
    host, second_host, other_pool, init, file
):
    (other_pool / "node-1.9.0.qcow2").write_bytes((host.pool_directory / TINY).read_bytes())
    host.virsh("pool-refresh other")
    second_host.add_image(host.pool_directory / TINY, "node-1.9.0.qcow2")
    before = contents(host)
    try:
        result = init(host.uri, second_host.uri, "--set", f"bridge={BRIDGE}")
        assert_passes_check(file)
    finally:
        clear(second_host)
    assert result.group["machine"] == {"image": "node-1.9.0.qcow2"}
    assert result.backend["pool"] == "other"
    assert result.backend["hosts"] == [
        {"uri": host.uri},
        {"uri": second_host.uri, "pool": "default"},
    ]
    assert contents(host) == before


def test_a_vms_disk_is_no_image_and_the_steps_that_it_prints_supply_one(host, network, init, file):
    network()
    disk = f"<source file='/var/lib/libvirt/images/{TINY}'/><target dev='vda'/>"
    define(host, plain_domain("theirs", devices=f"<disk type='file'>{disk}</disk>"))
    result = init(host.uri)
    assert f"hotnode image push --config {file} node.qcow2" in result.stderr
    (image := file.with_name("node.qcow2")).write_bytes((host.pool_directory / TINY).read_bytes())
    assert hotnode_in_process("image", "push", "--config", file, image).returncode == 0
    assert_passes_check(file)


def test_the_default_name_never_takes_over_another_providers_machines(host, connect, init, file):
    connect(host.uri, cluster="main").create(launch())
    assert "1 machine(s) there have the mark of cluster main" in init(host.uri).stderr
    assert not file.exists()
    meant = init(host.uri, "--cluster", "main")
    assert "warning: 1 machine(s)" in meant.stderr
    assert meant.group["machine"] == {"image": TINY}


def test_a_host_or_pool_that_is_not_there_is_named(host, init, tmp_path):
    assert "no started pool fast; it has default" in init(host.uri, "--set", "pool=fast").stderr
    result = init(host.uri, f"qemu+unix:///system?socket={tmp_path}/absent")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "absent" in result.stderr


def test_a_bridge_is_preferred_and_a_host_with_no_pool_is_told_so(host, network, init):
    other = network()
    host.virsh("pool-destroy default")
    try:
        result = init(host.uri)
    finally:
        host.virsh("pool-start default")
    assert (result.backend["bridge"], result.backend["pool"]) == (BRIDGE, "default")
    assert f"network {other}" in result.text
    assert "has no started storage pool" in result.stderr
