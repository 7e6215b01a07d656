"""A failure or a crash at every step of create and delete, on a real host."""

import hashlib
from contextlib import suppress
from itertools import count

import libvirt
import pytest

from cloudprovider.sdk import (
    BackendError,
    MachineRef,
    MachineState,
    MisconfiguredError,
    TryAgainError,
)
from testbed.hypervisor import POOL, HypervisorError
from tests.backends.libvirt.faults import Crash, crash, fail, interrupting, lose_the_answer
from tests.support.libvirt_hosts import contents, group, launch, listed

WITH_A_DISK = group(disks=[{"size": "1Gi", "pool": "other"}])


@pytest.fixture
def restart(host, connect, network):
    """Makes a backend that remembers nothing. Afterwards, other people's files must be intact."""

    def digests():
        files = (host.pool_directory / name for name in ("tiny.qcow2", "theirs.img"))
        return [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]

    host.virsh("vol-create-as", POOL, "theirs.img", "1M")
    name, before = network(), digests()
    yield lambda: connect(host.uri, network=name)
    assert digests() == before


@pytest.mark.parametrize(
    ("fault", "recovery"),
    [(fail, "create"), (lose_the_answer, "delete"), (crash, "create"), (crash, "delete")],
)
def test_an_interrupted_create_ends_as_one_whole_machine_or_nothing(
    host, other_pool, restart, fault, recovery
):
    before = contents(host)
    for step in count(1):
        request = launch(WITH_A_DISK)
        with interrupting(step, fault) as tried:
            try:
                restart().create(request)
            except TryAgainError:
                pass
            except BackendError:
                assert contents(host) == before, f"{tried} failed for good"

        backend = restart()
        found = listed(backend, request.name)
        assert found or contents(host) == before, f"{tried} left something that is not listed"
        if found and found.state is MachineState.INCOMPLETE:
            with pytest.raises(HypervisorError):
                host.virsh("start", request.name)
        if recovery == "create":
            assert backend.create(request).state is MachineState.RUNNING, tried
            assert request.name in host.virsh("list", "--autostart", "--name").split()
            made = contents(host) - before
            assert len(made) == len(["domain", "disk", "extra", "seed", "console", "address"]), (
                tried
            )
            assert b"CD001\x01" in next(host.pool_directory.glob("*.seed")).read_bytes()
        backend.delete(MachineRef(request.name, "a"))
        assert contents(host) == before, tried
        if len(tried) < step:
            break
    assert "create" in tried


def test_a_machine_that_ran_before_a_crash_is_never_incomplete(host, restart):
    request = launch()
    with pytest.MonkeyPatch.context() as patch, suppress(Crash):
        patch.setattr(libvirt.virDomain, "setMetadata", lambda *_: crash(lambda: None))
        restart().create(request)
    host.virsh("destroy", request.name)
    assert listed(restart(), request.name).state is MachineState.STOPPED


@pytest.mark.parametrize("fault", [fail, crash])
def test_an_interrupted_delete_stays_listed_until_a_repeat_finishes_it(
    host, other_pool, restart, fault
):
    before = contents(host)
    for step in count(1):
        name = restart().create(launch(WITH_A_DISK)).name
        with interrupting(step, fault) as tried, suppress(TryAgainError, MisconfiguredError):
            restart().delete(MachineRef(name, "a"))

        found = listed(restart(), name)
        assert found or contents(host) == before, f"{tried} left something that is not listed"
        assert not found or found.state is not MachineState.INCOMPLETE
        restart().delete(MachineRef(name, "a"))
        assert contents(host) == before, tried
        if len(tried) < step:
            break
    assert "undefineFlags" in tried
