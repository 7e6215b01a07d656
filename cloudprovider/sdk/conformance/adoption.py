"""The rules of `Adoption` and `Headroom`. They need `Subject.handmade`."""

from dataclasses import replace
from functools import partial

from cloudprovider.sdk import (
    Adoptee,
    Adoption,
    Headroom,
    LiveResize,
    Machine,
    MachineRef,
    MachineState,
    RefusedError,
)
from cloudprovider.sdk.conformance.lab import Lab, reference, with_protocol
from cloudprovider.sdk.conformance.subject import AnyBackend
from cloudprovider.sdk.conformance.verdicts import core_would

_RECORD = {"group": "adopted", "step": "new", "note": ""}


def by_hand(lab: Lab) -> str:
    with_protocol(Adoption, lab.backend)
    return lab.enter_context(lab.need(lab.subject.handmade, "handmade hook")(lab.cluster))


def _search(lab: Lab, name: str, backend: AnyBackend | None = None) -> list[Adoptee]:
    backend = backend or lab.backend
    find = with_protocol(Adoption, backend).find_adoptee
    found = (lab.persist(partial(find, host, name, lab.subject.group)) for host in backend.hosts())
    return [each for each in found if each]


def _find(lab: Lab, name: str) -> Adoptee:
    found = _search(lab, name)
    assert len(found) == 1, f"{name} is found on {len(found)} hosts"
    return found[0]


def adopt(lab: Lab, name: str) -> Machine:
    machine = _find(lab, name).machine
    lab.persist(partial(with_protocol(Adoption, lab.backend).adopt, machine, _RECORD))
    return lab.wait_for(machine.name, "be listed once adopted", record=_RECORD)


def _essence(machine: Machine) -> tuple[object, ...]:
    return machine.name, machine.provider_id, machine.host, machine.state, machine.size


def _assert_unharmed(lab: Lab, name: str, machine: Machine, resources: set[object]) -> None:
    assert _essence(_find(lab, name).machine) == _essence(machine)
    assert lab.resources() == resources


class AdoptionRules:
    @core_would("change an owner's machine before the user has agreed to adopt it")
    def test_finding_a_machine_to_adopt_changes_nothing(self, lab: Lab) -> None:
        name = by_hand(lab)
        before, adoptee = lab.resources(), _find(lab, name)
        assert (adoptee.machine.state, adoptee.machine.record) == (MachineState.RUNNING, {})
        assert adoptee.machine.provider_id
        assert adoptee.changes
        assert not lab.listed(adoptee.machine.name)
        assert not _search(lab, f"{lab.cluster}-never-made")
        _assert_unharmed(lab, name, adoptee.machine, before)

    @core_would("disturb a machine by adopting it, or lose it at the next listing")
    def test_an_adopted_machine_is_listed_as_it_was_found(self, lab: Lab) -> None:
        name = by_hand(lab)
        found, restarted = _find(lab, name).machine, lab.connect()
        for backend in lab.backend, restarted:
            lab.persist(partial(with_protocol(Adoption, backend).adopt, found, _RECORD))
        listed = lab.wait_for(found.name, "be listed once adopted", lab.connect(), record=_RECORD)
        again = _find(lab, name).machine
        assert _essence(listed) == _essence(found) == _essence(again)
        assert again.record == _RECORD
        lab.save(listed, {**_RECORD, "step": "later"})

    @core_would("have no last guard against destroying a machine that it did not make")
    def test_delete_refuses_an_adopted_machine(self, lab: Lab) -> None:
        name = by_hand(lab)
        before, machine = lab.resources(), adopt(lab, name)
        # What marks it as adopted must outlast a new record, and a restart.
        later = {**_RECORD, "step": "later"}
        lab.save(machine, later)
        for backend in lab.backend, lab.connect():
            for target in reference(machine), MachineRef(machine.name, machine.host):
                lab.fails(RefusedError, partial(backend.delete, target))
        lab.wait_for(machine.name, "keep its record", record=later)
        _assert_unharmed(lab, name, machine, before)

    @core_would("harm a machine that it lets go, or take it up again at the next listing")
    def test_a_released_machine_runs_on_and_can_be_adopted_again(self, lab: Lab) -> None:
        name = by_hand(lab)
        before, machine = lab.resources(), adopt(lab, name)
        for backend in lab.backend, lab.connect():
            lab.persist(partial(with_protocol(Adoption, backend).release, machine))
        assert not lab.listed(machine.name), "still listed after its release"
        restarted = lab.connect()
        lab.until(lambda: not lab.listed(machine.name, restarted), "its mark to go")
        lab.attempt(partial(restarted.delete, reference(machine)), RefusedError)
        _assert_unharmed(lab, name, machine, before)
        assert _essence(adopt(lab, name)) == _essence(machine)

    @core_would("take, release or delete a machine that another cluster has adopted")
    def test_another_cluster_leaves_an_adopted_machine_alone(self, lab: Lab) -> None:
        name = by_hand(lab)
        machine, stranger = adopt(lab, name), lab.stranger()
        assert not lab.listed(machine.name, stranger)
        lab.fails(RefusedError, partial(_search, lab, name, stranger))
        lab.fails(
            RefusedError,
            partial(with_protocol(Adoption, stranger).adopt, machine, {"step": "stolen"}),
        )
        lab.attempt(partial(with_protocol(Adoption, stranger).release, machine))
        lab.attempt(partial(stranger.delete, reference(machine)))
        found = lab.wait_for(machine.name, "stay adopted", lab.connect(), record=_RECORD)
        assert _essence(found) == _essence(machine)

    @core_would("adopt a machine that an autoscaler may delete")
    def test_a_machine_that_a_cluster_made_cannot_be_adopted(self, lab: Lab) -> None:
        with_protocol(Adoption, lab.backend)
        machine = lab.running()
        for backend in lab.backend, lab.stranger():
            lab.fails(RefusedError, partial(_search, lab, machine.name, backend))

    @core_would("restart an owner's machine and gain nothing, or forget that it is adopted")
    def test_a_boot_with_headroom_lets_an_adopted_machine_grow(self, lab: Lab) -> None:
        with_protocol(Headroom, lab.backend)
        name, group = by_hand(lab), lab.subject.group
        machine = adopt(lab, name)
        assert _find(lab, name).headroom, "the handmade machine has room for its group already"
        backends = with_protocol(Headroom, lab.backend), with_protocol(Headroom, lab.connect())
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
        lab.fails(RefusedError, partial(lab.backend.delete, reference(machine)))

    @core_would("change an owner's machine when it only means to start it again")
    def test_a_boot_without_a_group_adds_no_headroom(self, lab: Lab) -> None:
        backend, name = with_protocol(Headroom, lab.backend), by_hand(lab)
        machine = adopt(lab, name)
        lab.attempt(partial(with_protocol(Headroom, lab.stranger()).shut_down, machine))
        assert lab.states(machine.name) == [MachineState.RUNNING]
        lab.persist(partial(backend.shut_down, machine))
        lab.persist(partial(backend.boot, replace(machine, state=MachineState.STOPPED), None))
        booted = lab.wait_for(machine.name, "run again", state=MachineState.RUNNING)
        assert (_essence(booted), booted.limits) == (_essence(machine), machine.limits)
