"""Clones of one image, and their addresses."""

import hashlib
import re

import pytest

from cloudprovider.sdk import NoCapacityError
from tests.support import tiny_guest
from tests.support.libvirt_hosts import group, launch, ref
from tests.support.tiny_guest import IMAGE_MACHINE_ID, report

SAME_DHCP_IDENTITY = tiny_guest.SETTINGS["cmdline"] + " early-dhcp"


def test_clones_of_an_image_with_a_machine_id_each_get_their_own_identity(host, backend):
    names = [f"clone-{number}" for number in range(3)]
    for name in names:
        backend.create(launch(group(boots=True), name=name, user_data=f"for {name}"))
    reports = [report(host, name) for name in names]
    for name, guest in zip(names, reports, strict=True):
        assert guest.hostname == name
        assert guest.user_data == hashlib.md5(f"for {name}".encode()).hexdigest()
    assert len({guest.machine_id for guest in reports} - {IMAGE_MACHINE_ID}) == 3
    assert len({guest.address for guest in reports} - {""}) == 3


def test_on_a_libvirt_network_even_clones_with_one_dhcp_identity_differ(host, connect, network):
    backend = connect(host.uri, network=network())
    spec = group(boots=True, cmdline=SAME_DHCP_IDENTITY)
    names = [backend.create(launch(spec)).name for _ in range(2)]
    assert len({report(host, name).address for name in names} - {""}) == 2


def test_a_new_guest_gets_the_address_that_a_deleted_one_still_leases(host, connect, network):
    name = network(addresses=1)
    backend = connect(host.uri, network=name)
    addresses = set()
    for _ in range(2):
        made = backend.create(launch(group(boots=True)))
        addresses.add(address := report(host, made.name).address)
        with pytest.raises(NoCapacityError, match="no free address"):
            backend.create(launch())
        backend.delete(ref(made))
        assert f" {address}/24 " in host.virsh("net-dhcp-leases", name)
    assert len(addresses) == 1


def test_other_peoples_reservations_are_avoided_and_kept(host, connect, network):
    name = network(addresses=2)
    first = re.search(r"start='(.*?)'", host.virsh("net-dumpxml", name))[1]
    theirs = f"<host mac='52:54:00:00:00:01' ip='{first}'/>"
    host.virsh("net-update", name, "add", "ip-dhcp-host", theirs, "--live", "--config")
    before = host.virsh("net-dumpxml", name)
    backend = connect(host.uri, network=name)
    made = backend.create(launch())
    with pytest.raises(NoCapacityError):
        backend.create(launch())
    backend.delete(ref(made))
    assert host.virsh("net-dumpxml", name) == before
