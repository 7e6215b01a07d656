"""Static addresses: their settings, the seed, and listings. tests/e2e has a guest apply them."""

import io

import pycdlib
import pytest
import yaml
from pydantic import ValidationError

from cloudprovider.sdk import AddressRange, MisconfiguredError
from tests.support.libvirt_hosts import contents, group, launch, listed

V4 = {"range": "10.0.5.20-10.0.5.99", "prefix": 24, "gateway": "10.0.5.1", "dns": ["10.0.5.2"]}
V6 = {"range": "FD00:5::20 - fd00:5:0::99", "prefix": 64, "gateway": "fe80::1"}


def seeded_network(host, name):
    iso, text = pycdlib.PyCdlib(), io.BytesIO()
    iso.open(next(host.pool_directory.glob(f"{name}.*.seed")))
    iso.get_file_from_iso_fp(text, rr_path="/network-config")
    iso.close()
    return yaml.safe_load(text.getvalue())["ethernets"]


@pytest.mark.parametrize(
    ("addresses", "message"),
    [
        (V4 | {"range": "10.0.5.0/24"}, "first and the last address"),
        (V4 | {"range": "10.0.5.20-99"}, "'99' is not an IP address"),
        (V4 | {"range": "10.0.5.99-10.0.5.20"}, "write 10.0.5.20-10.0.5.99"),
        (V4 | {"range": "10.0.5.20-fd00::1"}, "list two ranges"),
        (V4 | {"range": "10.0.5.20-10.0.6.9"}, "10.0.6.9 is outside 10.0.5.0/24"),
        (V4 | {"range": "10.0.5.20-10.0.5.255"}, "holds the broadcast address"),
        (V4 | {"range": "10.0.5.0"}, "holds the network address"),
        (V4 | {"range": "127.0.0.5"}, "cannot have the address"),
        (V4 | {"gateway": "10.0.5.20"}, "holds the gateway"),
        (V4 | {"gateway": "10.0.6.1"}, "gateway is outside"),
        (V4 | {"gateway": "fe80::1"}, "gateway is outside"),
        (V4 | {"dns": ["10.0.5.99"]}, "holds the DNS server"),
        (V4 | {"dns": ["ns.lab"]}, "not an IP address"),
        (V4 | {"prefix": 64}, "at most 32"),
        (V6 | {"gateway": "fe80::1%eth0"}, "not an IP address"),
        ([V4, V4], "one IPv4 range and one IPv6 range"),
    ],
)
def test_bad_addresses_are_explained(addresses, message):
    with pytest.raises(ValidationError, match=message):
        group(addresses=addresses)


def test_only_what_a_machine_is_given_counts_towards_its_digest():
    def counted(**keys):
        return group(**keys).machine.model_dump(mode="json", exclude_defaults=True)

    assert counted(addresses=[], disks=[], interfaces=[], devices=[]) == {"image": "tiny.qcow2"}
    assert counted(addresses=V4) == counted(addresses=[V4 | {"range": "10.0.5.9-10.0.5.200"}])
    assert counted(addresses=V4) != counted(addresses=V4 | {"gateway": "10.0.5.254"})


def test_addresses_are_seeded_stored_and_shown_to_other_clusters(host, connect, network):
    name = network()
    storage = {"network": name, "mtu": 1400, "addresses": {"range": "10.0.6.7", "prefix": 24}}
    spec = group(addresses=[V4, V6], interfaces=[storage])
    backend, given = connect(host.uri, network=name), ("10.0.5.21", "fd00:5::21", "10.0.6.7")
    assert backend.describe(spec).address_ranges == (
        AddressRange("10.0.5.20", "10.0.5.99"),
        AddressRange("fd00:5::20", "fd00:5::99"),
        AddressRange("10.0.6.7", "10.0.6.7"),
    )
    before = contents(host)
    with pytest.raises(MisconfiguredError, match="one address of each range"):
        backend.create(launch(spec, addresses=given[::-1]))
    assert contents(host) == before

    made = backend.create(launch(spec, addresses=given))
    backend.save_record(made, {"group": "other"})
    host.virsh("destroy", made.name)
    assert made.addresses == listed(backend, made.name).addresses == given
    assert backend.list_machines("a").foreign_addresses == ()
    assert connect(host.uri, cluster="other").list_machines("a").foreign_addresses == given
    assert "<host " not in host.virsh("net-dumpxml", name)
    first, second = seeded_network(host, made.name).values()
    assert first.pop("match")["macaddress"] in host.virsh("domiflist", made.name)
    assert first == {
        "set-name": "eth0",
        "addresses": ["10.0.5.21/24", "fd00:5::21/64"],
        "gateway4": "10.0.5.1",
        "gateway6": "fe80::1",
        "nameservers": {"addresses": ["10.0.5.2"]},
        "accept-ra": False,
    }
    assert (second["addresses"], second["mtu"]) == (["10.0.6.7/24"], 1400)


def test_a_range_that_dhcp_also_hands_out_is_a_warning(host, connect):
    host.add_network("overlap", "10.93.0.1/24", addresses=8)
    inside, beyond = (
        group(addresses={"range": f"10.93.0.{first}-10.93.0.99", "prefix": 24}) for first in (9, 10)
    )
    for way_out in ("network", "bridge"):
        backend = connect(host.uri, **{way_out: "overlap"})
        (finding,) = backend.check([inside])
        assert finding.severity == "warning"
        assert finding.problem.endswith("network overlap's DHCP range 10.93.0.2-10.93.0.9")
        assert backend.check([beyond]) == []
    (finding,) = backend.check([group(addresses={"range": "10.99.0.5-10.99.0.9", "prefix": 24})])
    assert finding.fix == "take them from 10.93.0.0/24"
