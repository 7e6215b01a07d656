"""The rules of `Sleep`, in each mode that the backend's `validate_group` accepts."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import pytest

from cloudprovider.sdk import BackendError, Machine, MachineState, Size, Sleep, SleepMode
from cloudprovider.sdk.conformance.lab import AnyBackend, Lab, reference


def _sleeping(backend: AnyBackend) -> Sleep:
    if not isinstance(backend, Sleep):
        pytest.skip("the backend has no Sleep")
    return backend


def _modes(lab: Lab) -> list[SleepMode]:
    _sleeping(lab.backend)
    modes = []
    for mode in SleepMode:
        with suppress(ValueError):
            lab.backend.validate_group(replace(lab.subject.group, standby=mode))
            modes.append(mode)
    return lab.need(modes or None, "group that can have standby machines")


def _sleep(lab: Lab, machine: Machine, mode: SleepMode) -> Machine:
    """Each call is repeated by a backend that remembers nothing."""
    for backend in lab.backend, lab.connect():
        lab.persist(partial(_sleeping(backend).sleep, machine, mode))
    return lab.wait_for(machine.name, "be listed as stopped", state=MachineState.STOPPED)


def _wake(lab: Lab, machine: Machine) -> Machine:
    for backend in lab.connect(), lab.backend:
        lab.persist(partial(_sleeping(backend).wake, machine))
    return lab.wait_for(machine.name, "run again", state=MachineState.RUNNING)


def _room(lab: Lab, machine: Machine) -> Size | None:
    return lab.persist(partial(lab.backend.list_machines, machine.host)).room


class SleepRules:
    def test_a_sleeper_wakes_as_it_was_with_its_latest_record(self, lab: Lab) -> None:
        modes, before = _modes(lab), lab.running()
        for mode in modes:
            asleep, record = _sleep(lab, before, mode), {**before.record, "step": mode.value}
            assert (asleep.provider_id, asleep.size) == (before.provider_id, before.size)
            lab.persist(partial(lab.backend.save_record, asleep, record))
            now = _wake(lab, asleep)
            assert (now.provider_id, now.record) == (before.provider_id, record)
            assert (now.size, now.limits) == (before.size, before.limits)
            assert set(before.addresses) <= set(now.addresses)

    def test_a_sleepers_room_is_free_only_if_it_says_so(self, lab: Lab) -> None:
        modes, machine = _modes(lab), lab.running()
        awake = _room(lab, machine)
        for mode in modes:
            asleep, room = _sleep(lab, machine, mode), _room(lab, machine)
            assert asleep.takes_room or mode is SleepMode.SAVED, "a paused machine keeps its memory"
            if awake and room and not asleep.takes_room:
                assert (awake + machine.size).fits_in(room)
            else:
                assert room == awake
            assert _wake(lab, asleep).takes_room
            assert _room(lab, machine) == awake

    def test_a_wake_boots_a_machine_whose_state_is_lost(self, lab: Lab) -> None:
        _modes(lab)
        power_off, machine = lab.need(lab.subject.power_off, "power_off hook"), lab.running()
        power_off(machine)
        _wake(lab, lab.wait_for(machine.name, "stop", state=MachineState.STOPPED))

    def test_a_deleted_sleeper_takes_all_its_parts_with_it(self, lab: Lab) -> None:
        modes, resources = _modes(lab), lab.need(lab.subject.resources, "resources hook")
        before = set(resources())
        for mode in modes:
            lab.remove(reference(_sleep(lab, lab.running(), mode)))
            lab.until(lambda: set(resources()) == before, "all its parts to go")

    def test_another_cluster_cannot_put_a_machine_to_sleep_or_wake_it(self, lab: Lab) -> None:
        mode, machine = _modes(lab)[0], lab.running()
        stranger = _sleeping(lab.connect(f"{lab.cluster}-2"))
        with pytest.raises(BackendError):
            stranger.sleep(machine, mode)
        assert [each.state for each in lab.listed(machine.name)] == [MachineState.RUNNING]
        asleep = _sleep(lab, machine, mode)
        with pytest.raises(BackendError):
            stranger.wake(asleep)
        assert [each.state for each in lab.listed(machine.name)] == [MachineState.STOPPED]
