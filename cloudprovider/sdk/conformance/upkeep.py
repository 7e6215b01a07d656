"""The rules of `Reboot` and `Migration`, and of the zones that a migration stays within."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import pytest

from cloudprovider.sdk import (
    BackendError,
    LiveResize,
    Machine,
    MachineState,
    Migration,
    Reboot,
    RefusedError,
    ResizeMode,
)
from cloudprovider.sdk.conformance.adoption import adopt, by_hand
from cloudprovider.sdk.conformance.lab import AnyBackend, Lab, reference
from cloudprovider.sdk.conformance.optional import one_step_larger


def _rebooting(backend: AnyBackend) -> Reboot:
    if not isinstance(backend, Reboot):
        pytest.skip("the backend has no Reboot")
    return backend


def _migrating(backend: AnyBackend) -> Migration:
    if not isinstance(backend, Migration):
        pytest.skip("the backend has no Migration")
    return backend


def _resources(lab: Lab) -> set[object]:
    return set((lab.subject.resources or set)())


def _grown(lab: Lab) -> Machine:
    """Where it can grow, so that a return to the size of its launch would show."""
    machine, resize = lab.running(), lab.subject.group.resize
    lab.callback(_remove_wherever_it_is, lab, machine.name)
    if not (isinstance(lab.backend, LiveResize) and resize and resize.mode is ResizeMode.HOTPLUG):
        return machine
    size = one_step_larger(machine)
    lab.persist(partial(lab.backend.resize, machine, size))
    return lab.wait_for(machine.name, f"have {size}", size=size)


def _remove_wherever_it_is(lab: Lab, name: str) -> None:
    for machine in lab.persist(partial(lab.listed, name)):
        lab.remove(reference(machine))


def _another_host(lab: Lab, machine: Machine) -> str:
    placements = lab.backend.describe(lab.subject.group).placements
    others = (each.host for each in placements if each.host != machine.host)
    return lab.need(next(others, None), "second host")


def _runs_as_before(lab: Lab, before: Machine, host: str) -> Machine:
    now = lab.wait_for(before.name, f"run on {host}", host=host, state=MachineState.RUNNING)
    assert (now.provider_id, now.record) == (before.provider_id, before.record)
    assert (now.size, now.limits) == (before.size, before.limits)
    return now


def _move(lab: Lab, machine: Machine, target: str) -> Machine:
    """Each call is repeated by a backend that remembers nothing."""
    backends = _migrating(lab.backend), _migrating(lab.connect())
    for backend in backends:
        lab.persist(partial(backend.migrate, machine, target))
    moved = _runs_as_before(lab, machine, target)
    for backend in backends:
        lab.persist(partial(backend.clear_after_migration, moved, machine.host))
    lab.until(lambda: len(lab.listed(machine.name)) == 1, "only one host to list it")
    return _runs_as_before(lab, machine, target)


class UpkeepRules:
    def test_a_reboot_keeps_the_machine_and_its_size(self, lab: Lab) -> None:
        backend, machine = _rebooting(lab.backend), _grown(lab)
        lab.persist(partial(backend.reboot, machine))
        _runs_as_before(lab, machine, machine.host)

    def test_a_reboot_starts_a_stopped_machine(self, lab: Lab) -> None:
        backend = _rebooting(lab.backend)
        power_off, machine = lab.need(lab.subject.power_off, "power_off hook"), _grown(lab)
        power_off(machine)
        stopped = lab.wait_for(machine.name, "stop", state=MachineState.STOPPED)
        lab.persist(partial(backend.reboot, stopped))
        _runs_as_before(lab, machine, machine.host)

    def test_another_cluster_cannot_reboot_a_machine(self, lab: Lab) -> None:
        stranger, machine = _rebooting(lab.connect(f"{lab.cluster}-2")), lab.running()
        with pytest.raises(BackendError):
            stranger.reboot(machine)
        _runs_as_before(lab, machine, machine.host)

    def test_a_migrated_machine_is_the_same_and_its_old_host_is_cleared(self, lab: Lab) -> None:
        _migrating(lab.backend)
        before, machine = _resources(lab), _grown(lab)
        moved = _move(lab, machine, _another_host(lab, machine))
        assert set(machine.addresses) <= set(moved.addresses)
        later = {**moved.record, "step": "later"}
        lab.persist(partial(lab.backend.save_record, moved, later))
        lab.wait_for(moved.name, "show its record", lab.connect(), record=later)
        lab.remove(reference(moved))
        lab.until(lambda: _resources(lab) == before, "all its parts to go, on both hosts")

    def test_clearing_spares_the_host_that_has_the_machine(self, lab: Lab) -> None:
        backend, machine = _migrating(lab.backend), _grown(lab)
        other, before = _another_host(lab, machine), _resources(lab)
        # As after a migration that never began.
        lab.persist(partial(backend.clear_after_migration, machine, other))
        for believed in machine, replace(machine, host=other):
            with pytest.raises(BackendError):
                backend.clear_after_migration(believed, machine.host)
        _runs_as_before(lab, machine, machine.host)
        assert _resources(lab) == before

    def test_a_migration_to_a_silent_host_leaves_the_machine_running(self, lab: Lab) -> None:
        backend = _migrating(lab.backend)
        silence, machine = lab.need(lab.subject.silence, "silence hook"), _grown(lab)
        target, before = _another_host(lab, machine), _resources(lab)
        with silence(target), pytest.raises(BackendError):
            backend.migrate(machine, target)
        lab.persist(partial(backend.clear_after_migration, machine, target))
        _runs_as_before(lab, machine, machine.host)
        assert _resources(lab) == before

    def test_another_cluster_cannot_migrate_a_machine(self, lab: Lab) -> None:
        stranger, machine = _migrating(lab.connect(f"{lab.cluster}-2")), _grown(lab)
        other, before = _another_host(lab, machine), _resources(lab)
        with pytest.raises(BackendError):
            stranger.migrate(machine, other)
        with suppress(BackendError):
            stranger.clear_after_migration(replace(machine, host=other), machine.host)
        _runs_as_before(lab, machine, machine.host)
        assert _resources(lab) == before

    def test_an_adopted_machines_disks_are_never_copied_or_removed(self, lab: Lab) -> None:
        backend = _migrating(lab.backend)
        machine = adopt(lab, by_hand(lab))
        target, before = _another_host(lab, machine), _resources(lab)
        try:
            lab.persist(partial(backend.migrate, machine, target))
        except RefusedError:
            lab.persist(partial(backend.clear_after_migration, machine, target))
        else:
            moved = _runs_as_before(lab, machine, target)
            assert _resources(lab) == before
            lab.persist(partial(backend.clear_after_migration, moved, machine.host))
            with pytest.raises(RefusedError):
                lab.persist(partial(lab.connect().delete, reference(moved)))
            # Its owner will look for it where it was.
            _move(lab, moved, machine.host)
        _runs_as_before(lab, machine, machine.host)
        assert _resources(lab) == before

    def test_a_listing_names_the_zone_that_the_shape_does(self, lab: Lab) -> None:
        shape = lab.backend.describe(lab.subject.group)
        hosts = {each.host for each in shape.placements}
        listed = {host: lab.persist(partial(lab.backend.list_machines, host)) for host in hosts}
        if not any(each.zone for each in listed.values()):
            pytest.skip("the backend has no zones in its listings")
        for host, listing in listed.items():
            assert listing.zone == shape.zones.get(host, "")
