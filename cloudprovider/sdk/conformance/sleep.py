"""The rules of `Sleep`, in each mode that the backend's `validate_group` accepts."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from cloudprovider.sdk import BackendError, Machine, MachineState, Size, Sleep, SleepMode
from cloudprovider.sdk.conformance.lab import Lab, reference, with_protocol
from cloudprovider.sdk.conformance.verdicts import core_would


def _modes(lab: Lab) -> list[SleepMode]:
    with_protocol(Sleep, lab.backend)
    modes = []
    for mode in SleepMode:
        with suppress(ValueError):
            lab.backend.validate_group(replace(lab.subject.group, standby=mode))
            modes.append(mode)
    return lab.need(modes or None, "group that can have standby machines")


def _sleep(lab: Lab, machine: Machine, mode: SleepMode) -> Machine:
    """Each call is repeated by a backend that remembers nothing."""
    for backend in lab.backend, lab.connect():
        lab.persist(partial(with_protocol(Sleep, backend).sleep, machine, mode))
    return lab.wait_for(machine.name, "be listed as stopped", state=MachineState.STOPPED)


def _wake(lab: Lab, machine: Machine) -> Machine:
    for backend in lab.connect(), lab.backend:
        lab.persist(partial(with_protocol(Sleep, backend).wake, machine))
    return lab.wait_for(machine.name, "run again", state=MachineState.RUNNING)


def _assert_room(lab: Lab, machine: Machine, awake: Size | None) -> None:
    def is_right() -> bool:
        room = lab.listing(machine.host).room
        if awake and room and not machine.takes_room:
            return (awake + machine.size).fits_in(room)
        return room == awake

    lab.until(is_right, f"room to agree with takes_room={machine.takes_room}")


class SleepRules:
    @core_would("wake a node that is not the one it put to sleep, or that cannot rejoin")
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

    @core_would("count a sleeper's room twice, or not at all")
    def test_a_sleepers_room_is_free_only_if_it_says_so(self, lab: Lab) -> None:
        modes, machine = _modes(lab), lab.running()
        awake = lab.listing(machine.host).room
        for mode in modes:
            asleep = _sleep(lab, machine, mode)
            assert asleep.takes_room or mode is SleepMode.SAVED, "a paused machine keeps its memory"
            _assert_room(lab, asleep, awake)
            woken = _wake(lab, asleep)
            assert woken.takes_room
            _assert_room(lab, woken, awake)

    @core_would("wait for a standby node that never comes up, once its saved state is lost")
    def test_a_wake_boots_a_machine_whose_state_is_lost(self, lab: Lab) -> None:
        _modes(lab)
        power_off, machine = lab.need(lab.subject.power_off, "power_off hook"), lab.running()
        power_off(machine)
        _wake(lab, lab.wait_for(machine.name, "stop", state=MachineState.STOPPED))

    @core_would("fill the host with the saved memory of deleted machines")
    def test_a_deleted_sleeper_takes_all_its_parts_with_it(self, lab: Lab) -> None:
        modes, before = _modes(lab), lab.resources()
        lab.need(lab.subject.resources, "resources hook")
        for mode in modes:
            lab.remove(reference(_sleep(lab, lab.running(), mode)))
            lab.assert_resources_return_to(before)

    @core_would("stop or start another cluster's machine")
    def test_another_cluster_cannot_put_a_machine_to_sleep_or_wake_it(self, lab: Lab) -> None:
        mode, machine = _modes(lab)[0], lab.running()
        stranger = with_protocol(Sleep, lab.stranger())
        lab.fails(BackendError, partial(stranger.sleep, machine, mode))
        assert lab.states(machine.name) == [MachineState.RUNNING]
        asleep = _sleep(lab, machine, mode)
        lab.fails(BackendError, partial(stranger.wake, asleep))
        assert lab.states(machine.name) == [MachineState.STOPPED]
