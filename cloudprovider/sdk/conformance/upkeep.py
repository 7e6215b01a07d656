"""The rules of `Reboot` and `Migration`."""

from dataclasses import replace
from functools import partial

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
from cloudprovider.sdk.conformance.lab import Lab, reference, with_protocol
from cloudprovider.sdk.conformance.resizing import one_step_larger
from cloudprovider.sdk.conformance.verdicts import core_would


def _grown(lab: Lab) -> Machine:
    """Where it can grow, so that a return to the size of its launch would show."""
    machine, resize = lab.running(), lab.subject.group.resize
    if not (isinstance(lab.backend, LiveResize) and resize and resize.mode is ResizeMode.HOTPLUG):
        return machine
    size = one_step_larger(machine)
    lab.persist(partial(lab.backend.resize, machine, size))
    return lab.wait_for(machine.name, f"have {size}", size=size)


def _boot_ids(lab: Lab, machine: Machine) -> set[str]:
    return {each.boot_id for each in lab.listed(machine.name)}


def _another_host(lab: Lab, machine: Machine) -> str:
    others = (each.host for each in lab.placements() if each.host != machine.host)
    return lab.need(next(others, None), "second host")


def _runs_as_before(lab: Lab, before: Machine, host: str) -> Machine:
    now = lab.wait_for(before.name, f"run on {host}", host=host, state=MachineState.RUNNING)
    assert (now.provider_id, now.record) == (before.provider_id, before.record)
    assert (now.size, now.limits) == (before.size, before.limits)
    return now


def _move(lab: Lab, machine: Machine, target: str) -> Machine:
    """Each call is repeated by a backend that remembers nothing."""
    backends = with_protocol(Migration, lab.backend), with_protocol(Migration, lab.connect())
    for backend in backends:
        lab.persist(partial(backend.migrate, machine, target))
    moved = _runs_as_before(lab, machine, target)
    for backend in backends:
        lab.persist(partial(backend.clear_after_migration, moved, machine.host))
    lab.until(lambda: len(lab.listed(machine.name)) == 1, "only one host to list it")
    return _runs_as_before(lab, machine, target)


class UpkeepRules:
    @core_would("shrink or lose a node by repairing it, or wait for a restart that never began")
    def test_a_reboot_keeps_the_machine_and_its_size(self, lab: Lab) -> None:
        backend, machine = with_protocol(Reboot, lab.backend), _grown(lab)
        lab.persist(partial(backend.reboot, machine))
        if machine.boot_id:
            lab.until(lambda: _boot_ids(lab, machine) - {machine.boot_id}, "a new boot_id")
        _runs_as_before(lab, machine, machine.host)

    @core_would("replace a stopped machine that a start would have repaired")
    def test_a_reboot_starts_a_stopped_machine(self, lab: Lab) -> None:
        backend = with_protocol(Reboot, lab.backend)
        power_off, machine = lab.need(lab.subject.power_off, "power_off hook"), _grown(lab)
        power_off(machine)
        stopped = lab.wait_for(machine.name, "stop", state=MachineState.STOPPED)
        lab.persist(partial(backend.reboot, stopped))
        _runs_as_before(lab, machine, machine.host)

    @core_would("restart another cluster's machine")
    def test_another_cluster_cannot_reboot_a_machine(self, lab: Lab) -> None:
        stranger, machine = with_protocol(Reboot, lab.stranger()), lab.running()
        lab.fails(BackendError, partial(stranger.reboot, machine))
        _runs_as_before(lab, machine, machine.host)

    @core_would("lose, double or change a machine when it empties a host")
    def test_a_migrated_machine_is_the_same_and_its_old_host_is_cleared(self, lab: Lab) -> None:
        with_protocol(Migration, lab.backend)
        before, machine = lab.resources(), _grown(lab)
        moved = _move(lab, machine, _another_host(lab, machine))
        assert set(machine.addresses) <= set(moved.addresses)
        lab.save(moved, {**moved.record, "step": "later"})
        lab.remove(reference(moved))
        lab.assert_resources_return_to(before)

    @core_would("destroy the only disk of a running machine after a failed migration")
    def test_clearing_spares_the_host_that_has_the_machine(self, lab: Lab) -> None:
        backend, machine = with_protocol(Migration, lab.backend), _grown(lab)
        other, before = _another_host(lab, machine), lab.resources()
        # As after a migration that never began.
        lab.persist(partial(backend.clear_after_migration, machine, other))
        for believed in machine, replace(machine, host=other):
            lab.fails(BackendError, partial(backend.clear_after_migration, believed, machine.host))
        _runs_as_before(lab, machine, machine.host)
        assert lab.resources() == before

    @core_would("keep the Node of a machine that was destroyed in a migration for an hour")
    def test_clearing_ends_for_a_machine_that_is_gone(self, lab: Lab) -> None:
        backend, machine = with_protocol(Migration, lab.backend), _grown(lab)
        other = _another_host(lab, machine)
        lab.remove(reference(machine))
        lab.attempt(partial(backend.clear_after_migration, machine, other), RefusedError)

    @core_would("stop a node, with no drain, by trying to move it")
    def test_a_migration_to_a_silent_host_leaves_the_machine_running(self, lab: Lab) -> None:
        backend = with_protocol(Migration, lab.backend)
        silence, machine = lab.need(lab.subject.silence, "silence hook"), _grown(lab)
        target, before = _another_host(lab, machine), lab.resources()
        with silence(target):
            lab.fails(BackendError, partial(backend.migrate, machine, target))
        lab.persist(partial(backend.clear_after_migration, machine, target))
        _runs_as_before(lab, machine, machine.host)
        assert lab.resources() == before

    @core_would("move another cluster's machine, or remove its disks")
    def test_another_cluster_cannot_migrate_a_machine(self, lab: Lab) -> None:
        stranger, machine = with_protocol(Migration, lab.stranger()), _grown(lab)
        other, before = _another_host(lab, machine), lab.resources()
        lab.fails(BackendError, partial(stranger.migrate, machine, other))
        lab.attempt(
            partial(stranger.clear_after_migration, replace(machine, host=other), machine.host)
        )
        _runs_as_before(lab, machine, machine.host)
        assert lab.resources() == before

    @core_would("copy or destroy an owner's disks when it empties a host")
    def test_an_adopted_machines_disks_are_never_copied_or_removed(self, lab: Lab) -> None:
        backend = with_protocol(Migration, lab.backend)
        machine = adopt(lab, by_hand(lab))
        target, before = _another_host(lab, machine), lab.resources()
        try:
            lab.persist(partial(backend.migrate, machine, target))
        except RefusedError:
            lab.persist(partial(backend.clear_after_migration, machine, target))
        else:
            moved = _runs_as_before(lab, machine, target)
            assert lab.resources() == before
            lab.persist(partial(backend.clear_after_migration, moved, machine.host))
            lab.fails(RefusedError, partial(lab.connect().delete, reference(moved)))
            # Its owner will look for it where it was.
            _move(lab, moved, machine.host)
        _runs_as_before(lab, machine, machine.host)
        assert lab.resources() == before
