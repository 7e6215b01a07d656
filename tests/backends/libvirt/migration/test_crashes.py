"""A crash at every step of a migration, and of clearing up after it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count

import pytest

from cloudprovider.sdk import MachineState, RefusedError, TryAgainError
from tests.backends.libvirt.faults import crash, interrupting
from tests.backends.libvirt.migration.relay import CONFIRM, FINISH, PERFORM, Relay
from tests.backends.libvirt.migration.steps import LIB, autostarts, made_in, move, parts_on
from tests.support.libvirt_hosts import group, launch, listed, ref
from tests.support.waiting import until


@pytest.fixture
def cut_off(a, b, connect):
    """Begins a move to b, and loses both hosts in place of one of libvirt's steps."""

    def cut(machine, step, **changes):
        with Relay(step) as relay, pytest.raises(TryAgainError):
            connect(relay.uri_for(a), relay.uri_for(b), **changes).migrate(machine, "b")
        assert relay.has_broken

    return cut


def test_a_crash_after_any_change_ends_with_one_whole_machine(a, b, backend):
    hosts, machine = {"a": a, "b": b}, backend.create(launch())
    whole = parts_on(a)
    for step in count(1):
        source, target = machine.host, "b" if machine.host == "a" else "a"
        with interrupting(step, crash) as tried:
            move(backend, machine, target)
        # Until it has arrived, the core may as well give up.
        if "migrate3" in tried or step % 4 == 0:
            machine = move(backend, machine, target)
        else:
            backend.clear_after_migration(machine, target)
        home, away = (source, target) if machine.host == source else (target, source)
        assert listed(backend, machine.name, home).state is MachineState.RUNNING, tried
        assert (parts_on(hosts[home]), parts_on(hosts[away])) == (whole, set()), tried
        assert autostarts(hosts[home]) == [machine.name], tried
        if len(tried) < step:
            break
    assert tried[-2:] == ["delete", "setMetadata"]


@pytest.mark.parametrize("step", [PERFORM, FINISH, CONFIRM])
def test_a_repeat_finishes_a_migration_that_lost_its_client(a, b, backend, cut_off, step):
    made = backend.create(launch())
    whole = parts_on(a)
    cut_off(made, step)
    assert autostarts(a) == autostarts(b) == []
    assert move(backend, made, "b") == replace(made, host="b")
    assert (parts_on(a), parts_on(b), autostarts(b)) == (set(), whole, [made.name])


def test_giving_up_resumes_a_guest_that_the_target_never_took_over(a, b, backend, cut_off):
    made = backend.create(launch())
    cut_off(made, FINISH)
    assert listed(backend, made.name).reason == "paused for a migration"
    with pytest.raises(RefusedError, match="may be running on another host"):
        backend.reboot(made)
    backend.clear_after_migration(made, "b")
    assert (listed(backend, made.name), parts_on(b), autostarts(a)) == (made, set(), [made.name])


def test_a_paused_source_costs_the_target_nothing(a, b, connect, storage, cut_off):
    shared = storage((a, "nfs", f"{LIB}/nfs"), (b, "nfs", f"{LIB}/nfs"))
    backend = connect(a.uri, b.uri, pool="nfs")
    made = backend.create(launch())
    cut_off(made, CONFIRM, pool="nfs")
    with pytest.raises(RefusedError, match="is on b"):
        backend.clear_after_migration(made, "b")
    backend.delete(ref(made))
    assert listed(backend, made.name, "b").state is MachineState.RUNNING
    assert made_in(shared) == {"qcow2", "seed", "console"}


def test_two_stopped_domains_are_left_for_a_person(a, b, backend, cut_off):
    made = backend.create(launch())
    cut_off(made, CONFIRM)
    for host in a, b:
        host.virsh("destroy", made.name)
    before = parts_on(a), parts_on(b)
    with pytest.raises(TryAgainError, match="either may be the newer"):
        backend.clear_after_migration(made, "b")
    with pytest.raises(RefusedError, match="may be running on another host"):
        backend.reboot(made)
    assert (parts_on(a), parts_on(b)) == before


def test_a_target_that_dies_midway_leaves_the_guest_running(a, b, backend, connect):
    made = backend.create(launch(group(boots=True)))
    slow = connect(a.uri, b.uri, migration={"bandwidth": "1Mi"})
    with ThreadPoolExecutor() as threads:
        attempt = threads.submit(slow.migrate, made, "b")
        until(lambda: "Memory processed" in a.virsh("domjobinfo", made.name))
        b.stop()
        try:
            assert isinstance(attempt.exception(), TryAgainError)
        finally:
            b.start()
    backend.clear_after_migration(made, "b")
    assert (listed(backend, made.name).state, parts_on(b)) == (MachineState.RUNNING, set())
    assert autostarts(a) == [made.name]
