import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import ValidationError

from cloudprovider.config import loading
from cloudprovider.sdk import GiB, MiB, MisconfiguredError, Placement, ResizeMode, Size
from providers.libvirt import LibvirtBackend, LibvirtSettings, MachineSettings
from providers.libvirt.settings import HostSettings
from providers.libvirt.settings.addresses import Addresses
from providers.libvirt.settings.machines import Device, Disk, Interface
from tests.support.libvirt_hosts import GROWS, group

ROOT = Path(__file__).parents[3]
NOWHERE = "qemu+unix:///system?socket=/nonexistent/socket"


def load(*uris, **changes):
    hosts = [{"uri": uri} for uri in uris]
    return LibvirtSettings.model_validate({"hosts": hosts, "bridge": "br0"} | changes)


@pytest.mark.parametrize(
    ("uri", "name"),
    [
        ("qemu+tls://kvm1/system", "kvm1"),
        ("qemu+ssh://root:hunter2@KVM1.lab:2222/system?keyfile=/key", "kvm1.lab-2222"),
        ("qemu:///system", "localhost"),
        (NOWHERE, "localhost-cb2ebe"),
    ],
)
def test_a_host_is_named_after_its_uri_without_credentials(uri, name):
    settings = load(uri)
    assert LibvirtBackend("lab", settings).hosts() == (name,)
    assert "hunter2" not in repr(settings)


def test_a_password_in_the_uri_stays_out_of_errors():
    backend = LibvirtBackend("lab", load("test+nonsense://root:hunter2@127.0.0.1/default"))
    with pytest.raises(MisconfiguredError, match=r"^127\.0\.0\.1: ") as raised:
        backend.list_machines("127.0.0.1")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("uris", "changes", "message"),
    [
        ((), {}, "at least one host"),
        (("kvm1",), {}, "must be a libvirt URI"),
        (("qemu+tcp://kvm1:port/system",), {}, "must be a libvirt URI"),
        (("qemu:///system", "qemu:///system"), {}, "same uri"),
        (("qemu+tls://kvm1/system", "qemu+ssh://kvm1/system"), {}, "give each its own name"),
        (("qemu:///system",), {"network": "default"}, "either bridge"),
        (("qemu:///system",), {"bridge": None}, "either bridge"),
        (("qemu:///system",), {"pool": "a\0b"}, "one line of text"),
        (("qemu:///system",), {"overcommit": {"cpu": "0"}}, "greater than 0"),
    ],
)
def test_bad_backend_settings_are_explained(uris, changes, message):
    with pytest.raises(ValidationError, match=message):
        load(*uris, **changes)


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"image": "/var/lib/libvirt/images/a.qcow2"}, "name of a volume in the pool"),
        ({"image": "a", "cmdline": "quiet"}, "set kernel too"),
    ],
)
def test_bad_machine_settings_are_explained(section, message):
    with pytest.raises(ValidationError, match=message):
        MachineSettings.model_validate(section)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"numa_cells": 33}, "at most 32 NUMA cells"),
        ({"size": None}, "needs cpu and memory"),
        ({"resize": replace(GROWS, max_cpu=256)}, "at most 255 vCPUs"),
        ({"resize": replace(GROWS, max_memory=300 * MiB)}, "steps of 128Mi"),
        ({"resize": replace(GROWS, mode=ResizeMode.RESTART)}, "use mode hotplug"),
    ],
)
def test_a_group_that_can_never_work_is_rejected(changes, message):
    with pytest.raises(ValueError, match=message):
        LibvirtBackend.validate_group(replace(group(), **changes))


def test_a_group_is_described_while_every_host_is_down(connect):
    shape = connect(NOWHERE, NOWHERE + "2").describe(group(Size(2, 4 * 10**9), disk=20 * GiB))
    assert shape.placements == (Placement("a"), Placement("b"))
    assert (shape.size, shape.disk) == (Size(2, 3815 * MiB), 20 * GiB)


def test_the_example_config_is_valid():
    workers = loading.load(ROOT / "examples/libvirt.yaml").groups["workers"]
    assert workers.spec.machine == MachineSettings(image="node-1.34.3.qcow2")


@pytest.mark.parametrize(
    "model", [LibvirtSettings, HostSettings, MachineSettings, Addresses, Disk, Interface, Device]
)
def test_the_manual_has_every_key(model):
    manual = (ROOT / "docs/libvirt.md").read_text() + (ROOT / "docs/hardware.md").read_text()
    assert [f.alias for f in model.model_fields.values() if f"`{f.alias}`" not in manual] == []


def test_without_the_binding_a_config_is_read_and_the_backend_names_the_extra():
    script = """
import sys
sys.modules["libvirt"] = None
from cloudprovider.sdk import MisconfiguredError
from providers.libvirt import LibvirtBackend
config = {"hosts": [{"uri": "qemu:///system"}], "bridge": "br0"}
try:
    LibvirtBackend("lab", LibvirtBackend.settings_model.model_validate(config))
except MisconfiguredError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr == ""
    assert "pip install 'hotnode[libvirt]'" in done.stdout
