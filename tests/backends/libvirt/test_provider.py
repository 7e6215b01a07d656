"""The provider on real hosts, driven through gRPC and the command line alone."""

from dataclasses import replace

import pytest

from cloudprovider.sdk import MiB
from tests.support import tiny_guest
from tests.support.libvirt_hosts import contents, define, foreign_domain, hung, settings
from tests.support.provider import Provider, hotnode
from tests.support.tiny_guest import report
from tests.support.waiting import until
from tests.support.wire import OUT_OF_RESOURCES

IDLE = {"image": tiny_guest.SETTINGS["image"]}


def config(*uris, machine=tiny_guest.SETTINGS, **changes):
    backend = {"type": "libvirt", "inventoryInterval": "500ms", **settings(uris, **changes)}
    workers = {
        "backend": "kvm",
        "maxSize": 10,
        "cpu": 1,
        "memory": "512Mi",
        "disk": "1Gi",
        "resize": {"maxCpu": 4, "maxMemory": "2Gi"},
        "machine": machine,
    }
    return {"backends": {"kvm": backend}, "groups": {"workers": workers}}


def answering(provider):
    return {host["name"] for host in provider.status()["hosts"] if host["answering"]}


def test_two_guests_boot_one_grows_in_place_and_only_ours_are_removed(host, tmp_path):
    define(host, foreign_domain("theirs"))
    host.virsh("start", "theirs")
    before, image = contents(host), (host.pool_directory / "tiny.qcow2").read_bytes()
    with Provider(tmp_path, config(host.uri)) as provider:
        client = provider.client
        template = client.refresh().template_bytes("workers")
        grown, other = provider.add("workers", 2)
        first, other_first = report(host, grown["name"]), report(host, other["name"])
        assert (first.cpus, first.hostname) == (1, grown["name"])

        provider.cli("resize", grown["name"], "--cpu", "2", "--memory", "1Gi")
        expected = replace(first, cpus=2, memory=first.memory + 512 * MiB)
        report(host, grown["name"], lambda now: now == expected)
        for restart in (False, True):
            if restart:
                provider.restart()
            assert client.refresh().template_bytes("workers") == template
            assert client.group_of(grown["providerId"]) == "workers.resized"
            assert client.running("workers") == [other["providerId"]]

        client.delete("workers.resized", grown["providerId"])
        until(lambda: host.domains() == ["theirs", other["name"]])
        assert other["name"] in host.virsh("list", "--name").split()
        assert report(host, other["name"]) == other_first
        provider.cli("delete", other["name"], "--force")
        provider.wait_for(0, state=None)
    assert contents(host) == before
    assert host.virsh("list", "--name").split() == ["theirs"]
    assert (host.pool_directory / "tiny.qcow2").read_bytes() == image


def test_a_remote_host_that_loses_power_keeps_its_machine_and_brings_it_back_resized(
    host, tmp_path
):
    with Provider(tmp_path, config(host.tcp_uri)) as provider:
        (made,) = provider.add("workers")
        first = report(host, made["name"])
        provider.cli("resize", made["name"], "--cpu", "2", "--memory", "1Gi")
        host.stop()
        try:
            for restart in (False, True):
                if restart:
                    provider.restart()
                provider.wait_for(1, "unreachable")
                client = provider.client.refresh()
                assert list(client.instances("workers.resized")) == [made["providerId"]]
                assert (client.target("workers.resized"), client.target("workers")) == (1, 0)
        finally:
            host.start()

        report(
            host,
            made["name"],
            lambda now: now.boot != first.boot and now.cpus == 2 and now.memory > 900 * MiB,
        )
        (back,) = provider.wait_for(1)
        assert back["providerId"] == made["providerId"]
        until(lambda: provider.machines()[made["name"]]["actual"] == {"cpu": 2, "memory": "1Gi"})
        assert host.domains() == [made["name"]]


def test_a_hung_host_keeps_its_machines_while_the_other_two_take_launches(hosts, tmp_path):
    uris = [host.tcp_uri for host in hosts]
    with Provider(tmp_path, config(*uris, machine=IDLE, timeout="8s")) as provider:
        old = provider.add("workers", 3)
        assert [len(host.domains()) for host in hosts] == [1, 1, 1]
        with hung(hosts[0]):
            provider.wait_for(1, "unreachable")
            assert answering(provider) == {"b", "c"}
            new = provider.add("workers", 2)
            assert {machine["host"] for machine in new} == {"b", "c"}
            ids = {machine["providerId"] for machine in old + new}
            assert set(provider.client.refresh().instances("workers")) == ids
        provider.wait_for(5)
        assert provider.client.refresh().running("workers") == sorted(ids)
        assert [len(host.domains()) for host in hosts] == [1, 2, 2]


def test_of_two_launches_one_takes_the_last_room_and_one_reports_none(hosts, tmp_path, connect):
    full, free, _ = hosts
    define(full, foreign_domain("theirs"))
    full.virsh("start", "theirs")
    memory = connect(free.uri, overcommit={}).list_machines("a").room.memory
    tight = {"reserved": {"memory": f"{memory // MiB - 640}Mi"}, "overcommit": {"cpu": 64}}
    with Provider(tmp_path, config(full.uri, free.uri, machine=IDLE, **tight)) as provider:
        provider.client.increase("workers", 2)
        (made,) = provider.wait_for(1)
        (failure,) = until(lambda: provider.client.refresh().failed("workers")).values()
        assert failure.instanceErrorClass == OUT_OF_RESOURCES
        assert (full.domains(), free.domains()) == (["theirs"], [made["name"]])


@pytest.mark.parametrize("moment", ["etc/qemu/workers-*.xml", "lib/images/workers-*.seed"])
def test_a_provider_killed_during_a_launch_finishes_it_once(host, tmp_path, moment):
    before = contents(host)
    with Provider(tmp_path, config(host.uri, machine=IDLE)) as provider:
        provider.client.increase("workers", 1)
        until(lambda: any(host.directory.glob(moment)), interval=0.001)
        provider.restart()
        (made,) = provider.wait_for(1)
        assert host.virsh("list", "--name").split() == host.domains() == [made["name"]]
        assert len(contents(host) - before) == len(["domain", "disk", "seed", "console"])


def test_check_fails_until_the_image_is_pushed_to_every_host(hosts, tmp_path):
    uris = [host.tcp_uri for host in hosts[:2]]
    provider = Provider(tmp_path, config(*uris, machine={"image": "node.qcow2"}))
    options = ("--config", provider.config_file)
    checked = hotnode("check", *options)
    assert checked.returncode != 0
    assert "has no volume node.qcow2" in checked.stdout + checked.stderr

    image = tiny_guest.build() / "tiny.qcow2"
    pushed = hotnode("image", "push", image, "--name", "node.qcow2", *options)
    assert pushed.returncode == 0, pushed.stderr
    assert "b: uploading, 100%" in pushed.stderr
    for host in hosts[:2]:
        assert (host.pool_directory / "node.qcow2").read_bytes() == image.read_bytes()
    assert hotnode("check", *options).returncode == 0
