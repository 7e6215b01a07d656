"""The testbed's libvirt, on a machine with systemd, AppArmor, KVM and a libvirtd of its own."""

import subprocess

from tests.support.wheel import ROOT

START_A_GUEST = """
from pathlib import Path
from testbed import hypervisor, virtualization
chosen, _ = virtualization.choose(None)
guest = Path("/tmp/guest.xml")
guest.write_text(
    f"<domain type='{chosen}'><name>private</name><memory unit='MiB'>64</memory>"
    "<os><type>hvm</type></os><devices><serial type='pty'/>"
    "<interface type='bridge'><source bridge='br0'/></interface></devices></domain>"
)
with hypervisor.Hypervisor(Path("/var/lib/private"), kvm=True) as host:
    host.virsh("create", str(guest))
    print(chosen, host.virsh("domstate", "private"))
"""


def test_the_testbed_picks_kvm_and_runs_a_guest_beside_the_hosts_own_libvirt(host):
    testbed = subprocess.check_output(["tar", "-c", "-C", ROOT / "examples", "testbed"])
    host.shell("tar -x -C /root", testbed)
    assert host.shell("cd /root; python3", START_A_GUEST.encode()).split() == ["kvm", "running"]
    assert host.domains() == []
