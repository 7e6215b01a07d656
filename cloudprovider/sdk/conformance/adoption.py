"""The rules of `Adoption` and `Headroom`. They need `Subject.handmade`."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import pytest

from cloudprovider.sdk import (
    Adoptee,
    Adoption,
    BackendError,
    Headroom,
    LiveResize,
    Machine,
    MachineRef,
    MachineState,
    RefusedError,
)
from cloudprovider.sdk.conformance.lab import AnyBackend, Lab, reference

_RECORD = {"group": "adopted", "step": "new", "note": ""}


def _adopting(backend: AnyBackend) -> Adoption:
    if not isinstance(backend, Adoption):
        pytest.skip("the backend has no Adoption")
    return backend


def _with_headroom(backend: AnyBackend) -> Headroom:
    if not isinstance(backend, Headroom):
        pytest.skip("the backend has no Headroom")
    return backend


def by_hand(lab: Lab) -> str:
    _adopting(lab.backend)
    return lab.enter_context(lab.need(lab.subject.handmade, "handmade hook")(lab.cluster))


def _search(lab: Lab, name: str, backend: AnyBackend | None = None) -> list[Adoptee]:
    backend = backend or lab.backend
    find = _adopting(backend).find_adoptee
    found = (lab.persist(partial(find, host, name, lab.subject.group)) for host in backend.hosts())
    return [each for each in found if each]


def _find(lab: Lab, name: str) -> Adoptee:
    found = _search(lab, name)
    assert len(found) == 1, f"{name} is found on {len(found)} hosts"
    return found[0]


def adopt(lab: Lab, name: str) -> Machine:
    machine = _find(lab, name).machine
    lab.persist(partial(_adopting(lab.backend).adopt, machine, _RECORD))
    return lab.wait_for(machine.name, "be listed once adopted", record=_RECORD)


def _essence(machine: Machine) -> tuple[object, ...]:
    return machine.name, machine.provider_id, machine.host, machine.state, machine.size


def _assert_unharmed(lab: Lab, name: str, machine: Machine, resources: set[object]) -> None:
    assert _essence(_find(lab, name).machine) == _essence(machine)
    assert set((lab.subject.resources or set)()) == resources


class AdoptionRules:
    def test_finding_a_machine_to_adopt_changes_nothing(self, lab: Lab) -> None:
        name = by_hand(lab)
        before, adoptee = set((lab.subject.resources or set)()), _find(lab, name)
        assert (adoptee.machine.state, adoptee.machine.record) == (MachineState.RUNNING, {})
        assert adoptee.machine.provider_id
        assert adoptee.changes
        assert not lab.listed(adoptee.machine.name)
        assert not _search(lab, f"{lab.cluster}-never-made")
        _assert_unharmed(lab, name, adoptee.machine, before)

    def test_an_adopted_machine_is_listed_as_it_was_found(self, lab: Lab) -> None:
        name = by_hand(lab)
        found, restarted = _find(lab, name).machine, lab.connect()
        for backend in lab.backend, restarted:
            lab.persist(partial(_adopting(backend).adopt, found, _RECORD))
        listed = lab.wait_for(found.name, "be listed once adopted", lab.connect(), record=_RECORD)
        again = _find(lab, name).machine
        assert _essence(listed) == _essence(found) == _essence(again)
        assert again.record == _RECORD
        later = {**_RECORD, "step": "later"}
        lab.persist(partial(lab.backend.save_record, listed, later))
        lab.wait_for(found.name, "show its record", lab.connect(), record=later)

    def test_delete_refuses_an_adopted_machine(self, lab: Lab) -> None:
        name = by_hand(lab)
        before, machine = set((lab.subject.resources or set)()), adopt(lab, name)
        # What marks it as adopted must outlast a new record, and a restart.
        later = {**_RECORD, "step": "later"}
        lab.persist(partial(lab.backend.save_record, machine, later))
        restarted = lab.connect()
        lab.wait_for(machine.name, "show its record", restarted, record=later)
        for backend in lab.backend, restarted:
            for target in reference(machine), MachineRef(machine.name, machine.host):
                with pytest.raises(RefusedError):
                    lab.persist(partial(backend.delete, target))
        assert [each.record for each in lab.listed(machine.name)] == [later]
        _assert_unharmed(lab, name, machine, before)

    def test_a_released_machine_runs_on_and_can_be_adopted_again(self, lab: Lab) -> None:
        name = by_hand(lab)
        before, machine = set((lab.subject.resources or set)()), adopt(lab, name)
        for backend in lab.backend, lab.connect():
            lab.persist(partial(_adopting(backend).release, machine))
        assert not lab.listed(machine.name), "still listed after its release"
        restarted = lab.connect()
        lab.until(lambda: not lab.listed(machine.name, restarted), "its mark to go")
        with suppress(RefusedError):
            lab.persist(partial(restarted.delete, reference(machine)))
        _assert_unharmed(lab, name, machine, before)
        assert _essence(adopt(lab, name)) == _essence(machine)

    def test_another_cluster_leaves_an_adopted_machine_alone(self, lab: Lab) -> None:
        name = by_hand(lab)
        machine, stranger = adopt(lab, name), lab.connect(f"{lab.cluster}-2")
        assert not lab.listed(machine.name, stranger)
        with pytest.raises(RefusedError):
            _search(lab, name, stranger)
        with pytest.raises(RefusedError):
            lab.persist(partial(_adopting(stranger).adopt, machine, {"step": "stolen"}))
        with suppress(BackendError):
            _adopting(stranger).release(machine)
        with suppress(BackendError):
            stranger.delete(reference(machine))
        found = lab.wait_for(machine.name, "stay adopted", lab.connect(), record=_RECORD)
        assert _essence(found) == _essence(machine)

    def test_a_machine_that_a_cluster_made_cannot_be_adopted(self, lab: Lab) -> None:
        _adopting(lab.backend)
        machine = lab.running()
        for backend in lab.backend, lab.connect(f"{lab.cluster}-2"):
            with pytest.raises(RefusedError):
                _search(lab, machine.name, backend)

    def test_a_boot_with_headroom_lets_an_adopted_machine_grow(self, lab: Lab) -> None:
        _with_headroom(lab.backend)
        name, group = by_hand(lab), lab.subject.group
        machine = adopt(lab, name)
        assert _find(lab, name).headroom, "the handmade machine has room for its group already"
        backends = _with_headroom(lab.backend), _with_headroom(lab.connect())
        for backend in backends:
            lab.persist(partial(backend.shut_down, machine))
        stopped = lab.wait_for(machine.name, "stop", state=MachineState.STOPPED)
        for backend in backends:
            lab.persist(partial(backend.boot, stopped, group))
        booted = lab.wait_for(machine.name, "run again", state=MachineState.RUNNING)
        assert (_essence(booted), booted.record) == (_essence(machine), _RECORD)
        assert not _find(lab, name).headroom
        assert booted.limits
        largest = booted.limits.largest
        assert largest != booted.size
        if isinstance(lab.backend, LiveResize):
            lab.persist(partial(lab.backend.resize, booted, largest))
            lab.wait_for(machine.name, f"have {largest}", size=largest)
        with pytest.raises(RefusedError):
            lab.persist(partial(lab.backend.delete, reference(machine)))

    def test_a_boot_without_a_group_adds_no_headroom(self, lab: Lab) -> None:
        backend, name = _with_headroom(lab.backend), by_hand(lab)
        machine = adopt(lab, name)
        with suppress(BackendError):
            _with_headroom(lab.connect(f"{lab.cluster}-2")).shut_down(machine)
        assert [each.state for each in lab.listed(machine.name)] == [MachineState.RUNNING]
        lab.persist(partial(backend.shut_down, machine))
        lab.persist(partial(backend.boot, replace(machine, state=MachineState.STOPPED), None))
        booted = lab.wait_for(machine.name, "run again", state=MachineState.RUNNING)
        assert (_essence(booted), booted.limits) == (_essence(machine), machine.limits)
