"""Real hosts that are slow or hung."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial

import libvirt
import pytest

from cloudprovider.sdk import MachineState, TryAgainError
from providers.libvirt.connections.connection import in_background
from tests.support.libvirt_hosts import hung, launch
from tests.support.waiting import until

# libvirt holds the domain's lock while this runs.
HOOK = """#!/bin/sh
[ "$2" = prepare ] || exit 0
touch "/etc/libvirt/hooks/$1.held"
while [ -e "$0" ]; do sleep 0.1; done
"""
TIMEOUT = 4


@contextmanager
def holding_starts(host):
    """Yields a function that counts the starts that wait."""
    hook = host.directory / "etc/hooks/qemu"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(HOOK)
    hook.chmod(0o755)
    host.restart_libvirtd()
    try:
        yield lambda: len(list(hook.parent.glob("*.held")))
    finally:
        for file in hook.parent.iterdir():
            file.unlink()


def test_slow_starts_outlast_the_keepalive_and_the_host_answers_pings(hosts, connect):
    busy, frozen, _ = hosts
    backend = connect(busy.tcp_uri, frozen.tcp_uri, timeout=TIMEOUT)
    with ThreadPoolExecutor(8) as pool:
        with holding_starts(busy) as held:
            creates = [pool.submit(backend.create, launch())]
            until(held)
            creates += [pool.submit(backend.create, launch()) for _ in range(4)]
            listing = pool.submit(backend.list_machines, "a")

            # Long enough for a connection that libvirtd no longer reads to be dropped, twice.
            for _ in range(2):
                backend.ping("b")
                frozen.hang()
                try:
                    with pytest.raises(TryAgainError, match="keepalive"):
                        backend.ping("b")
                finally:
                    frozen.resume()
                backend.ping("a")
            assert not any(call.done() for call in (*creates, listing))
        assert {create.result().state for create in creates} == {MachineState.RUNNING}
        assert listing.result().machines


def test_calls_that_a_hung_host_drops_together_do_not_crash_the_process(host, connect):
    backend = connect(host.tcp_uri, timeout=TIMEOUT)
    for _ in range(2):
        backend.ping("a")
        with hung(host):
            # Each in a thread that ends with its call, and takes its stack along.
            calls = [in_background(partial(backend.ping, "a")) for _ in range(16)]
            wait(calls, timeout=2 * TIMEOUT)
        assert isinstance(calls[0].exception(), TryAgainError)
        wait(calls)
    assert backend.list_machines("a").machines == ()


def test_a_ping_during_a_slow_listing_needs_no_new_connection(host, connect, monkeypatch):
    opened, real_open = [], libvirt.open
    monkeypatch.setattr(libvirt, "open", lambda uri: opened.append(uri) or real_open(uri))
    with ThreadPoolExecutor() as pool, holding_starts(host) as held:
        backend = connect(host.tcp_uri)
        backend.list_machines("a")
        pool.submit(backend.create, launch())
        until(lambda: held() and len(opened) == 3)
        pool.submit(backend.list_machines, "a")
        backend.ping("a")
        assert len(opened) == 3
