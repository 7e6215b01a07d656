import shutil
from contextlib import ExitStack

import pytest

from tests.support import tiny_guest
from tests.support.libvirt_hosts import clear, short_directory


@pytest.fixture
def a(host):
    return host


@pytest.fixture
def b(second_host):
    yield second_host
    clear(second_host)


@pytest.fixture
def backend(a, b, connect):
    return connect(a.uri, b.uri)


@pytest.fixture
def storage():
    """Makes a directory with the tiny guest's files, as a pool of each (host, pool, path) given."""

    def make(*mounts):
        directory = stack.enter_context(short_directory())
        directory.chmod(0o755)
        shutil.copytree(tiny_guest.build(), directory, dirs_exist_ok=True)
        for host, pool, path in mounts:
            host.mount(directory, path)
            stack.callback(host.unmount, path)
            define = f"pool-define-as {pool} dir --target {path}"
            host.virsh(f"{define}; pool-start {pool}; pool-autostart {pool}")
            stack.callback(host.virsh, f"pool-destroy {pool}; pool-undefine {pool}")
        return directory

    with ExitStack() as stack:
        yield make
