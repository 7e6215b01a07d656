"""The rules for a `create` that is cut short, as when the provider is killed."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from cloudprovider.sdk import Launch, MachineRef, MachineState
from cloudprovider.sdk.conformance.lab import Lab, living, reference
from cloudprovider.sdk.conformance.tracing import Killed, Traced, Watcher
from cloudprovider.sdk.conformance.verdicts import core_would

_STARTED = {MachineState.STARTING, MachineState.RUNNING}

States = tuple[MachineState, ...]
Stage = tuple[States, int]


class _Sight(NamedTuple):
    states: States
    parts: set[object]
    """What `Subject.resources` names, and did not before the launch."""

    @property
    def stage(self) -> Stage:
        """The same for any launch that has come as far."""
        return self.states, len(self.parts)


def _states(lab: Lab, host: str) -> States:
    return tuple(machine.state for machine in living(lab.backend.list_machines(host)))


def _create(lab: Lab, launch: Launch[Any], after_step: Callable[[], None]) -> bool:
    """By a backend that remembers nothing. Returns whether it was killed."""
    with Traced(lab) as traced:
        create = partial(traced.backend.create, launch)
        return lab.persist(partial(traced.step_through, create, after_step))


def _stages(lab: Lab, watcher: Watcher[_Sight], before: set[object]) -> set[Stage]:
    """Those of a launch that goes well, less any with a temporary file, which a kill may leave."""
    launch, sights = lab.launch(), []
    _create(lab, launch, lambda: sights.extend(watcher.glance()))
    machine = lab.wait_for(launch.name, "run", state=MachineState.RUNNING)
    parts = lab.resources()
    lab.remove(reference(machine))
    lab.assert_resources_return_to(before)
    fleeting = {each.stage for each in sights if not each.parts <= parts}
    return {each.stage for each in sights} - fleeting - {watcher.first.stage}


class CrashRules:
    @core_would("be left with a machine that never runs, or a stray one, after a crash in a launch")
    def test_a_half_made_machine_is_finished_by_the_next_create(self, lab: Lab) -> None:
        """One launch is killed at each of its stages in turn."""
        before, host = lab.resources(), lab.placements()[0].host
        watcher = Watcher(lab, lambda: _Sight(_states(lab, host), lab.resources() - before))
        stages, launch = _stages(lab, watcher, before), lab.launch()

        def kill_at_a_new_stage() -> None:
            for sight in watcher.glance():
                if sight.stage in stages:
                    stages.remove(sight.stage)
                    raise Killed

        # The core calls until one call returns, or a listing shows that the machine has started.
        while _create(lab, launch, kill_at_a_new_stage):
            listing = lab.listing(host)
            if not listing.lag and _STARTED & {each.state for each in living(listing)}:
                break
        size = lab.persist(partial(lab.backend.describe, launch.group)).size
        machine = lab.wait_for(
            launch.name, "be finished", state=MachineState.RUNNING, record=launch.record, size=size
        )
        assert len(lab.listed(launch.name)) == 1
        if lab.subject.user_data:
            assert lab.subject.user_data(machine) == launch.user_data
        lab.remove(reference(machine))
        lab.assert_resources_return_to(before)

    @core_would("leak what a launch had made by the time that it was given up")
    def test_a_half_made_machine_can_be_deleted(self, lab: Lab) -> None:
        before, launch = lab.resources(), lab.launch()
        watcher = Watcher(lab, partial(_states, lab, launch.placement.host))

        def kill_once_listed() -> None:
            if any(watcher.glance()):
                raise Killed

        if not _create(lab, launch, kill_once_listed):
            lab.wait_for(launch.name, "be listed")
        lab.remove(MachineRef(launch.name, launch.placement.host))
        lab.assert_resources_return_to(before)
