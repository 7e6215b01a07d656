import shutil
from contextlib import ExitStack, closing
from itertools import count

import pytest

from tests.support.libvirt_hosts import backend_for, clear, running_bridge, running_host

_subnets = count(1)


@pytest.fixture(scope="session")
def libvirt_lan():
    with running_bridge() as bridge:
        yield bridge


def _shared_host():
    @pytest.fixture(scope="session")
    def fixture(libvirt_lan):
        with running_host() as host:
            yield host

    return fixture


first_host, second_host, third_host = _shared_host(), _shared_host(), _shared_host()


@pytest.fixture
def host(first_host):
    yield first_host
    clear(first_host)


@pytest.fixture
def hosts(host, second_host, third_host):
    yield host, second_host, third_host
    clear(second_host)
    clear(third_host)


@pytest.fixture
def connect():
    """Makes backends, and closes them afterwards."""
    with ExitStack() as stack:
        yield lambda *uris, **changes: stack.enter_context(closing(backend_for(*uris, **changes)))


@pytest.fixture
def backend(host, connect):
    return connect(host.uri)


@pytest.fixture
def network(host):
    """Makes a libvirt network with so many DHCP addresses, and returns its name."""
    made = []

    def add(addresses=8):
        number = next(_subnets)
        made.append(f"virtnet{number}")
        host.add_network(f"virtnet{number}", f"10.92.{number}.1/24", addresses=addresses)
        return f"virtnet{number}"

    yield add
    # Or the next test would find this one's reservations.
    for name in set(made) & set(host.virsh("net-list", "--name").split()):
        host.virsh("net-destroy", name)
    for name in set(made) & set(host.virsh("net-list", "--all", "--name").split()):
        host.virsh("net-undefine", name)


@pytest.fixture
def mock_host(tmp_path):
    """Makes the URI of a host of libvirt's test driver: 16 threads, 64Gi, and these domains."""

    def make(*domains, extra=""):
        file = tmp_path / f"node-{len(list(tmp_path.glob('node-*')))}.xml"
        file.write_text(
            "<node><cpu><nodes>1</nodes><sockets>1</sockets><cores>8</cores><threads>2</threads>"
            "<active>16</active><mhz>3000</mhz><model>x86_64</model></cpu>"
            f"<memory>{64 * 2**20}</memory>{''.join(domains)}{extra}</node>"
        )
        return f"test://{file}"

    return make


@pytest.fixture
def other_pool(host):
    """The directory of a second pool, which has its name."""
    host.virsh("pool-define-as", "other", "dir", "--target", "/var/lib/libvirt/other")
    host.virsh("pool-start other --build; pool-autostart other")
    yield host.directory / "lib/other"
    host.virsh("pool-destroy other; pool-undefine other")
    shutil.rmtree(host.directory / "lib/other")
