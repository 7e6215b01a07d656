import io
from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import libvirt
import pycdlib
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
def handmade(host, boots, name="theirs"):
    define(host, plain_domain(name, boots=boots))
    host.virsh("start", name)
    if boots:
        tiny_guest.report(host, name)
    try:
        yield name
    finally:
        if name in host.virsh("list", "--name").split():
            host.virsh("destroy", name)
        host.virsh("undefine", name)
        (host.pool_directory / f"{name}.hotnode-0.console").unlink(missing_ok=True)
        host.virsh("pool-refresh", POOL)


def resources(host):
    """As `contents`, with no virsh to start: the kit asks at every step of a launch."""
    with closing(libvirt.open(host.uri)) as connection:
        names = [domain.name() for domain in connection.listAllDomains()]
    return contents(
        SimpleNamespace(directory=host.directory, volumes=host.volumes, domains=names.copy)
    )


def user_data(host, name):
    iso, data = pycdlib.PyCdlib(), io.BytesIO()
    iso.open(next(host.pool_directory.glob(f"{name}.*.seed")))
    iso.get_file_from_iso_fp(data, rr_path="/user-data")
    iso.close()
    return data.getvalue().decode()


class TestLibvirt(Conformance):
    @pytest.fixture
    def subject(self, hosts, request):
        # A guest takes seconds to boot, and only the rules of Headroom need one to obey them.
        boots = request.node.name.startswith("test_a_boot_")
        by_name = dict(zip("ab", hosts, strict=False))
        uris = (hosts[0].tcp_uri, hosts[1].uri)
        files, keys = tiny_guest.build(), {"timeout": "3s", "zone": "hall"}
        return Subject(
            backend=lambda cluster: backend_for(*uris, cluster=cluster, **keys),
            group=group(resize=GROWS),
            oversized_group=replace(group(), size=Size(1, 2**20 * GiB)),
            misconfigured_group=group(image="missing.qcow2"),
            silence=lambda name: hung(by_name[name]),
            resources=lambda: resources(hosts[0]) | resources(hosts[1]),
            power_off=lambda machine: by_name[machine.host].virsh("destroy", machine.name),
            handmade=lambda _: handmade(hosts[0], boots),
            user_data=lambda machine: user_data(by_name[machine.host], machine.name),
            more_hosts=LibvirtSettings.model_validate(settings((*uris, hosts[2].uri), **keys)),
            images=(files / "tiny.qcow2", files / "initrd"),
        )
