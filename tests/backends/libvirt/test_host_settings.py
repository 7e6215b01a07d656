"""Hosts that differ from one another, and that come and go."""

import threading
from dataclasses import replace

import libvirt
import pytest
from pydantic import ValidationError

from cloudprovider.sdk import MiB, MisconfiguredError, Size
from providers.libvirt import LibvirtSettings
from tests.support import tiny_guest
from tests.support.libvirt_hosts import (
    UNRESERVED,
    contents,
    group,
    launch,
    ref,
    settings,
)
from tests.support.waiting import until


def entry(name, uri, **keys):
    return {"name": name, "uri": uri, **keys}


def with_hosts(*hosts, **changes):
    return LibvirtSettings.model_validate(settings([], hosts=hosts, **changes))


def test_a_host_has_its_own_zone_pool_and_network(host, second_host, connect, network, other_pool):
    own = entry("a", host.uri, zone="rack-a", pool=other_pool.name, network=network())
    backend = connect(hosts=[own, entry("b", second_host.uri)], zone="hall")
    assert backend.describe(group()).zones == {"a": "rack-a", "b": "hall"}
    assert [backend.list_machines(name).zone for name in "ab"] == ["rack-a", "hall"]
    (finding,) = backend.check([group()])
    assert finding.problem == "a: pool other has no volume tiny.qcow2"
    assert backend.check([replace(group(), hosts=("b",))]) == []

    backend.push_image("a", "tiny.qcow2", tiny_guest.build() / "tiny.qcow2", lambda _: None)
    made = backend.create(launch())
    assert own["network"] in host.virsh("domiflist", made.name)
    assert len(list(other_pool.glob(f"{made.name}.*"))) == 3

    backend.set_hosts(with_hosts(entry("a", host.uri)))
    backend.delete(ref(made))
    assert [file.name for file in other_pool.iterdir()] == ["tiny.qcow2"]
    assert contents(host) == set(host.volumes())


@pytest.mark.parametrize(
    ("keys", "changes", "message"),
    [
        ({"zone": "rack a"}, {}, "becomes a Node label"),
        ({"zone": "a" * 64}, {}, "becomes a Node label"),
        ({"bridge": "br0", "network": "n"}, {}, "not both"),
        ({}, {"bridge": None}, "here or for host a"),
    ],
)
def test_bad_host_settings_are_explained(keys, changes, message):
    with pytest.raises(ValidationError, match=message):
        with_hosts(entry("a", "qemu:///system", **keys), **changes)


def test_hosts_come_and_go_and_the_others_keep_their_connections(mock_host, connect, monkeypatch):
    uris, opened, real = [mock_host() for _ in range(3)], [], libvirt.open
    monkeypatch.setattr(libvirt, "open", lambda uri: opened.append(uri) or real(uri))
    backend = connect(*uris[:2])
    room = backend.list_machines("a").room
    backend.ping("a")
    until(lambda: len(opened) == 3, "connections for listings, pings and the pool")

    smaller = entry("a", uris[0], reserved=UNRESERVED | {"cpu": 1})
    backend.set_hosts(with_hosts(smaller, entry("c", uris[2])))
    assert backend.hosts() == ("a", "c")
    assert [each.host for each in backend.describe(group()).placements] == ["a", "c"]
    assert backend.list_machines("a").room == room - Size(64, 0)
    assert opened == [uris[0]] * 3
    assert backend.list_machines("c").room == room
    with pytest.raises(MisconfiguredError, match="no libvirt host named b"):
        backend.list_machines("b")

    backend.set_hosts(with_hosts(entry("a", uris[1])))
    backend.ping("a")
    assert uris[1] in opened


def test_a_listing_has_the_pools_free_space_if_storage_tells(host, connect, monkeypatch):
    backend = connect(host.uri)
    free = until(lambda: backend.list_machines("a").free_disk)
    assert free % MiB == 0
    assert connect(host.uri, pool="missing").list_machines("a").free_disk is None

    answer = threading.Event()
    monkeypatch.setattr(libvirt.virStoragePool, "info", lambda _: answer.wait() and [0, 0, 0, MiB])
    stuck = connect(host.uri)
    assert stuck.list_machines("a").free_disk is None
    answer.set()
    until(lambda: stuck.list_machines("a").free_disk == MiB)
