from contextlib import contextmanager
from dataclasses import replace

import pytest

from cloudprovider.sdk import GiB, Size
from cloudprovider.sdk.conformance import Conformance, Subject
from providers.libvirt import LibvirtSettings
from testbed.hypervisor import POOL
from tests.support import tiny_guest
from tests.support.libvirt_hosts import (
    GROWS,
    backend_for,
    contents,
    define,
    group,
    hung,
    plain_domain,
    settings,
)


@contextmanager
def handmade(host, name="theirs"):
    define(host, plain_domain(name, boots=True))
    host.virsh("start", name)
    tiny_guest.report(host, name)
    try:
        yield name
    finally:
        if name in host.virsh("list", "--name").split():
            host.virsh("destroy", name)
        host.virsh("undefine", name)
        (host.pool_directory / f"{name}.hotnode-0.console").unlink()
        host.virsh("pool-refresh", POOL)


class TestLibvirt(Conformance):
    @pytest.fixture
    def subject(self, hosts):
        by_name = dict(zip("ab", hosts, strict=False))
        uris = (hosts[0].tcp_uri, hosts[1].uri)
        files, keys = tiny_guest.build(), {"timeout": "3s", "zone": "hall"}
        return Subject(
            backend=lambda cluster: backend_for(*uris, cluster=cluster, **keys),
            group=group(resize=GROWS),
            oversized_group=replace(group(), size=Size(1, 2**20 * GiB)),
            misconfigured_group=group(image="missing.qcow2"),
            silence=lambda name: hung(by_name[name]),
            resources=lambda: contents(hosts[0]) | contents(hosts[1]),
            power_off=lambda machine: by_name[machine.host].virsh("destroy", machine.name),
            handmade=lambda _: handmade(hosts[0]),
            more_hosts=LibvirtSettings.model_validate(settings((*uris, hosts[2].uri), **keys)),
            images=(files / "tiny.qcow2", files / "initrd"),
        )
