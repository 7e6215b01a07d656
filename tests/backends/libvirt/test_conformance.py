from dataclasses import replace

import pytest

from cloudprovider.sdk import GiB, Size
from cloudprovider.sdk.conformance import Conformance, Subject
from tests.support import tiny_guest
from tests.support.libvirt_hosts import GROWS, backend_for, contents, group, hung


class TestLibvirt(Conformance):
    @pytest.fixture
    def subject(self, hosts):
        by_name = dict(zip("ab", hosts, strict=False))
        uris = (hosts[0].tcp_uri, hosts[1].uri)
        files = tiny_guest.build()
        return Subject(
            backend=lambda cluster: backend_for(*uris, cluster=cluster, timeout="3s", zone="hall"),
            group=group(resize=GROWS),
            oversized_group=replace(group(), size=Size(1, 2**20 * GiB)),
            misconfigured_group=group(image="missing.qcow2"),
            silence=lambda name: hung(by_name[name]),
            resources=lambda: contents(hosts[0]) | contents(hosts[1]),
            power_off=lambda machine: by_name[machine.host].virsh("destroy", machine.name),
            images=(files / "tiny.qcow2", files / "initrd"),
        )
