from contextlib import ExitStack, closing

import pytest

from testbed.hypervisor import POOL
from tests.support import stock_host, stock_image, tiny_guest
from tests.support.libvirt_hosts import backend_for
from tests.support.stock_host import ON_KVM, POOL_PATH


@pytest.fixture(scope="session", params=stock_image.SUITES)
def stock(request):
    """Every test runs on one release before the next one boots."""
    with stock_host.running_stock_host(request.param) as host:
        with closing(backend_for(host.tls_uri, **ON_KVM)) as backend:
            for file in tiny_guest.build().iterdir():
                backend.push_image("a", file.name, file, lambda _: None)
        yield host


@pytest.fixture
def host(stock):
    """Whatever a test has made, it must have deleted through hotnode."""
    before = stock.contents()
    yield stock
    left = stock.contents() - before
    for name in stock.domains():
        stock.virsh(f"destroy {name}; undefine --nvram --remove-all-storage {name}")
    if left:
        stock.shell(f"rm -f {POOL_PATH}/*.console")
        stock.virsh("pool-refresh", POOL)
    assert not left


@pytest.fixture
def connect(host):
    """Makes backends, over TLS unless they are given a URI, and closes them afterwards."""
    with ExitStack() as stack:
        yield lambda uri=host.tls_uri, **changes: stack.enter_context(
            closing(backend_for(uri, **ON_KVM | changes))
        )
