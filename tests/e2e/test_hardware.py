"""Static addresses, a second disk and more interfaces, as a guest with cloud-init has them."""

import errno
import re
import socket

from tests.e2e.lab import IMAGE, eventually
from tests.support.libvirt_hosts import contents

USER_DATA = """\
#cloud-config
runcmd:
  - |
    for _ in $(seq 120); do ip -4 address show eth2 | grep -q inet && break; sleep 1; done
    {
      ip -o address; ip -o link; ip -4 route; ip -6 route; grep ^n /run/systemd/resolve/resolv.conf
      echo disk1 $(blockdev --getsize64 /dev/disk/by-id/virtio-disk1)
    } | sed 's/^/seen: /'
    echo report ends
"""


def test_a_guest_has_its_static_addresses_its_disk_and_its_interfaces(lab):
    lab.host.add_network("storage", "10.78.0.1/24", addresses=8)
    lab.host.add_network("backup", "10.79.0.1/24", addresses=8)
    (lab.directory / "user-data").write_text(USER_DATA)
    v4 = {"range": "10.77.0.20-10.77.0.29", "prefix": 24, "gateway": "10.77.0.1"}
    v6 = {"range": "fd00:77::20-fd00:77::29", "prefix": 64, "gateway": "fd00:77::1"}
    storage = {"range": "10.78.0.20-10.78.0.29", "prefix": 24}
    group = lab.group(
        memory="512Mi",
        bootstrap={"userData": lab.directory / "user-data"},
        machine={
            "image": IMAGE,
            "addresses": [v4 | {"dns": ["10.77.0.2"]}, v6 | {"dns": ["fd00:77::2"]}],
            "disks": [{"size": "3Gi"}],
            "interfaces": [
                {"network": "storage", "mtu": 9000, "addresses": storage},
                {"network": "backup", "dhcp": True},
            ],
        },
    )
    with lab.serving({"db": group}, kubernetes=False) as provider:
        (added,) = provider.add("db")
        name = added["name"]
        eventually(lambda: "report ends" in lab.host.console(name), f"{name} to report")
        seen = "\n".join(re.findall(r"seen: (.*)", lab.host.console(name)))

        for expected in (
            r"eth0 +inet 10\.77\.0\.20/24",
            r"eth0 +inet6 fd00:77::20/64",
            r"eth1 +inet 10\.78\.0\.20/24",
            r"eth1: .* mtu 9000",
            r"eth2 +inet 10\.79\.0\.2/24",
            r"nameserver 10\.77\.0\.2",
            r"nameserver fd00:77::2",
            rf"disk1 {3 * 2**30}",
        ):
            assert re.search(expected, seen), expected
        defaults = re.findall(r"default via (\S+) dev (\w+)", seen)
        assert defaults == [("10.77.0.1", "eth0"), ("fd00:77::1", "eth0")]
        assert name not in lab.lan.leases()
        for address in ("10.77.0.20", "10.78.0.20"):
            assert eventually(lambda address=address: answers(address))
        addresses = ["10.77.0.20", "fd00:77::20", "10.78.0.20", "10.79.0.2"]
        eventually(lambda: provider.machines()[name]["addresses"] == addresses)

        provider.cli("delete", name, "--force")
        assert contents(lab.host) == {IMAGE}


def answers(address):
    with socket.socket() as probe:
        probe.settimeout(5)
        return probe.connect_ex((address, 22)) in (0, errno.ECONNREFUSED)
