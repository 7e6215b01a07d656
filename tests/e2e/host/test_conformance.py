from dataclasses import replace

import pytest

from cloudprovider.sdk import GiB, Size
from cloudprovider.sdk.conformance import Conformance, Subject
from tests.support import tiny_guest
from tests.support.libvirt_hosts import GROWS, backend_for, group
from tests.support.stock_host import ON_KVM, PATIENCE


class TestStockHost(Conformance):
    @pytest.fixture
    def subject(self, stock):
        files, settings = tiny_guest.build(), ON_KVM | {"timeout": "40s"}
        return Subject(
            backend=lambda cluster: backend_for(stock.tls_uri, cluster=cluster, **settings),
            group=group(resize=GROWS),
            oversized_group=replace(group(), size=Size(1, 2**20 * GiB)),
            misconfigured_group=group(image="missing.qcow2"),
            silence=lambda _: stock.hung(),
            resources=stock.contents,
            images=(files / "tiny.qcow2", files / "initrd"),
            timeout=PATIENCE,
        )
