import gzip
import os
import subprocess

import pytest

from cloudprovider.sdk import GiB, MiB, ResizeMode, ResizeSpec, Size
from testbed.hypervisor import POOL
from tests.support.libvirt_hosts import GROWS, contents, group, hung, launch

VAST_BALLOON = ResizeSpec(mode=ResizeMode.BALLOON, max_memory=2**16 * GiB)


def described(findings):
    return [f"{finding.severity}: {finding.problem}; {finding.fix}" for finding in findings]


def test_a_sound_set_up_has_no_findings(host, connect, network):
    groups = [group(boots=True, resize=GROWS, firmware="uefi", disk=GiB)]
    name = network()
    for way_out in ({}, {"network": name}, {"bridge": name}):
        backend = connect(host.uri, **way_out)
        backend.create(launch())
        before = contents(host)
        assert backend.check(groups) == []
        assert contents(host) == before


@pytest.mark.parametrize(
    ("changes", "spec", "expected"),
    [
        ({"pool": "x"}, group(), "error: a: there is no pool x; virsh pool-define-as x"),
        ({"bridge": "x"}, group(), "error: a: there is no bridge x; create it"),
        ({"network": "x"}, group(), "error: a: there is no network x; define it"),
        ({"virtualization": "kvm"}, group(), "error: a: KVM is not available; enable"),
        ({"reserved": {"disk": "1Ei"}}, group(), "error: a: pool default is full; free"),
        ({}, group(image="x"), "error: a: pool default has no volume x; upload it"),
        ({}, group(kernel="x"), "error: a: pool default has no volume x; upload it"),
        ({}, group(disk=MiB), "error: a: image tiny.qcow2 is 64Mi, larger than the disk"),
        ({}, group(Size(1, 2**20 * GiB)), "warning: a: a machine of group workers"),
        ({}, group(machineType="pc-q35-0.1"), "error: a: QEMU has no machine type pc-q35-0.1"),
        ({}, group(resize=VAST_BALLOON), "error: a: no machine of group workers can start: in"),
        ({}, group(removeCpus=True), "warning: group workers sets removeCpus"),
    ],
)
def test_each_fault_is_one_finding_with_its_fix(host, connect, changes, spec, expected):
    (finding,) = described(connect(host.uri, **changes).check([spec]))
    assert finding.startswith(expected)


def test_an_image_in_another_format_is_reported(host, backend):
    file = host.pool_directory / "node.vmdk"
    subprocess.run(["qemu-img", "create", "-q", "-f", "vmdk", file, "1M"], check=True)
    (finding,) = described(backend.check([group(image=file.name)]))
    assert "is in vmdk format; convert it" in finding


def test_an_image_that_is_compressed_or_lacks_its_backing_file_is_reported(host, backend):
    (host.pool_directory / "node.gz").write_bytes(gzip.compress(os.urandom(4096)))
    overlay = ["-u", "-b", "/absent.qcow2", "-F", "qcow2", host.pool_directory / "overlay", "1M"]
    subprocess.run(["qemu-img", "create", "-q", "-f", "qcow2", *overlay], check=True)
    for name, problem in (("node.gz", "is compressed"), ("overlay", "overlay on /absent.qcow2")):
        (finding,) = described(backend.check([group(image=name)]))
        assert problem in finding


def test_a_stopped_pool_is_reported(host, backend):
    host.virsh("pool-destroy", POOL)
    try:
        (finding,) = described(backend.check([group()]))
    finally:
        host.virsh("pool-start", POOL)
    assert "pool default is not started" in finding


def test_each_host_is_checked_even_if_another_hangs(hosts, connect):
    hosts[0].add_image(hosts[0].pool_directory / "tiny.qcow2", "new.qcow2")
    backend = connect(*(host.uri for host in hosts), timeout="4s")
    with hung(hosts[2]):
        findings = backend.check([group(image="new.qcow2")])
    assert [finding.problem for finding in findings] == [
        "b: pool default has no volume new.qcow2",
        "c: no answer in 4s",
    ]


def test_a_nat_network_is_a_warning_across_several_hosts_only(connect, mock_host):
    nat = (
        "<network><name>n</name><forward mode='nat'/><ip address='10.9.0.1' prefix='24'/></network>"
    )
    uris = [mock_host(extra=nat), mock_host(extra=nat)]
    warning = "warning: a: network n is behind NAT"
    for count in (1, 2):
        findings = described(connect(*uris[:count], network="n").check([]))
        assert any(finding.startswith(warning) for finding in findings) == (count == 2)


def test_what_somebody_did_to_a_machine_by_hand_is_reported(host, backend):
    name = backend.create(launch()).name
    host.virsh("autostart", "--disable", name)
    expected = f"warning: a: {name} will not start with its host; virsh autostart {name}"
    assert described(backend.check([])) == [expected]
    host.virsh("destroy", name)
    host.virsh("undefine", name)
    (finding,) = described(backend.check([]))
    assert finding.startswith(f"warning: a: no configured host has the domain of {name}.hotnode-")
