"""The rules of `LiveResize`, `Ballooning`, `RestartResize`, `MemoryGauge` and NUMA cells."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pytest

from cloudprovider.sdk import (
    BackendError,
    Ballooning,
    GiB,
    GroupSpec,
    LiveResize,
    Machine,
    MachineState,
    MemoryGauge,
    NoCapacityError,
    Reboot,
    RefusedError,
    ResizeMode,
    ResizeSpec,
    RestartResize,
    Size,
)
from cloudprovider.sdk.conformance.lab import Lab, living, reference, with_protocol
from cloudprovider.sdk.conformance.listing import room_on
from cloudprovider.sdk.conformance.subject import AnyBackend
from cloudprovider.sdk.conformance.tracing import Traced, Watcher
from cloudprovider.sdk.conformance.verdicts import core_would


def _resize_spec(lab: Lab, *modes: ResizeMode) -> ResizeSpec:
    spec = lab.subject.group.resize
    what = f"group with resize mode {' or '.join(modes)}"
    return lab.need(spec if spec and spec.mode in modes else None, what)


def one_step_larger(machine: Machine) -> Size:
    assert machine.limits
    assert machine.limits.smallest.fits_in(machine.size)
    size = (machine.size + Size(1, machine.limits.memory_step)).at_most(machine.limits.largest)
    assert size != machine.size, "the group leaves no room to grow"
    return size


def _resizer(backend: AnyBackend, mode: ResizeMode) -> Callable[[Machine, Size], None]:
    return (
        with_protocol(Ballooning, backend).balloon
        if mode is ResizeMode.BALLOON
        else with_protocol(LiveResize, backend).resize
    )


def _resize_live(lab: Lab, mode: ResizeMode, machine: Machine, size: Size) -> Machine:
    """Watches it for any sign of a restart, and returns it once it has the size."""

    def look() -> list[MachineState]:
        listing = lab.backend.list_machines(machine.host)
        states = [each.state for each in living(listing) if each.name == machine.name]
        # A listing that lags may go back to the time of the launch.
        is_stale = listing.lag and MachineState.STOPPED not in states
        return [MachineState.RUNNING] if is_stale else states

    watcher, seen = Watcher(lab, look), []
    with Traced(lab) as traced:
        resize = partial(_resizer(traced.backend, mode), machine, size)
        lab.persist(partial(traced.step_through, resize, lambda: seen.extend(watcher.glance())))
    seen.append(lab.persist(look))
    resized = lab.wait_for(machine.name, f"have {size}", size=size)
    with core_would("kill a node's pods, with no drain, whenever it resizes the node"):
        down = [states for states in seen if states != [MachineState.RUNNING]]
        assert not down, f"during a live resize it was {', '.join(down[0]) or 'not listed'}"
        assert resized.boot_id == machine.boot_id, "a live resize changed its boot_id"
        for protocol, name in (Reboot, "reboot"), (RestartResize, "stop"):
            code = getattr(getattr(lab.backend, name, None), "__code__", None)
            has_restarted = isinstance(lab.backend, protocol) and code in traced.has_run
            assert not has_restarted, f"a live resize called {name}"
    return resized


def _there_and_back(lab: Lab, mode: ResizeMode, machine: Machine) -> None:
    before = lab.listing(machine.host).room
    grown = _resize_live(lab, mode, machine, one_step_larger(machine))
    if before and grown.size.memory > machine.size.memory:
        with core_would("hand out the memory that a grown machine has taken a second time"):
            lab.until(lambda: room_on(lab, machine.host).memory < before.memory, "room to fall")
    assert grown.limits
    with core_would("wait for each shrink until its deadline, and never get the room back"):
        _resize_live(lab, mode, grown, machine.size.at_least(grown.limits.smallest))


def _beyond_the_room(lab: Lab) -> list[tuple[Size, bool]]:
    """Sizes that the host has no room for, and for each whether that is certain.

    Many hosts lend more vCPUs than they have. Too much memory is asked for only with the author's
    leave, because a backend that does not check could exhaust its host.
    """
    size = lab.persist(partial(lab.backend.describe, lab.subject.group)).size
    room, oversized = lab.listing(lab.placements()[0].host).room, lab.subject.oversized_group
    if room is None:
        is_larger = oversized and oversized.size and not oversized.size.fits_in(size)
        return [(oversized.size, True)] if oversized and oversized.size and is_larger else []
    # With enough to spare for memory that is rounded down to whole steps.
    memory = [(size + Size(0, (room.memory // GiB + 4) * GiB), True)] if oversized else []
    return [(size + Size(room.cpu + 1, 0), False), *memory]


def _able_to_reach(lab: Lab, spec: ResizeSpec, ceiling: Size) -> Machine | None:
    """Returns None if the backend makes no machine with such a ceiling."""
    most = replace(spec, max_cpu=ceiling.cpu, max_memory=ceiling.memory)
    group: GroupSpec[Any] = replace(lab.subject.group, resize=most)
    try:
        lab.backend.validate_group(group)
        launch = lab.launch(group)
        lab.persist(partial(lab.backend.create, launch))
    except (ValueError, BackendError):
        return None
    return lab.wait_for(launch.name, "run", state=MachineState.RUNNING)


class ResizeRules:
    @core_would("resize twice when it repeats a call, or lose the machine's record")
    def test_live_resize_sets_an_absolute_size(self, lab: Lab) -> None:
        backend = with_protocol(LiveResize, lab.backend)
        _resize_spec(lab, ResizeMode.HOTPLUG)
        machine = lab.running()
        size = one_step_larger(machine)
        for resizer in backend, with_protocol(LiveResize, lab.connect()):
            lab.persist(partial(resizer.resize, machine, size))
            grown = lab.wait_for(machine.name, f"have {size}", size=size)
            assert (grown.provider_id, grown.record) == (machine.provider_id, machine.record)

    @core_would("wait for each growth until its deadline, while the pod stays pending")
    def test_live_resize_grows_and_shrinks_without_a_restart(self, lab: Lab) -> None:
        with_protocol(LiveResize, lab.backend)
        _there_and_back(lab, _resize_spec(lab, ResizeMode.HOTPLUG).mode, lab.running())

    @core_would("take a resize that cannot work for done, or resize another cluster's machine")
    def test_live_resize_refuses_what_is_out_of_limits_or_not_ours(self, lab: Lab) -> None:
        backend = with_protocol(LiveResize, lab.backend)
        _resize_spec(lab, ResizeMode.HOTPLUG)
        machine = lab.running()
        assert machine.limits
        largest = machine.limits.largest
        for excess in Size(1, 0), Size(0, machine.limits.memory_step):
            lab.fails(RefusedError, partial(backend.resize, machine, largest + excess))
        lab.fails(
            BackendError,
            partial(with_protocol(LiveResize, lab.stranger()).resize, machine, largest),
        )
        assert [each.size for each in lab.listed(machine.name)] == [machine.size]

    @core_would("not learn that the host is full, and keep a pod waiting for a growth that fails")
    def test_a_resize_on_a_full_host_raises_no_capacity(self, lab: Lab) -> None:
        if not isinstance(lab.backend, Ballooning):
            with_protocol(LiveResize, lab.backend)
        spec = _resize_spec(lab, ResizeMode.HOTPLUG, ResizeMode.BALLOON)
        resize, was_full = _resizer(lab.backend, spec.mode), False
        for ceiling, is_certain in _beyond_the_room(lab):
            if not (machine := _able_to_reach(lab, spec, ceiling)):
                continue
            assert machine.limits
            size, room = machine.limits.largest.at_most(ceiling), lab.listing(machine.host).room
            if size == ceiling or (room and not (size - machine.size).fits_in(room)):
                grow, was_full = partial(resize, machine, size), True
                if is_certain:
                    lab.fails(NoCapacityError, grow)
                    assert [each.size for each in lab.listed(machine.name)] == [machine.size]
                else:
                    with suppress(RefusedError):
                        lab.attempt(grow, NoCapacityError)
            lab.remove(reference(machine))
        lab.need(was_full or None, "machine that could outgrow its host")

    @core_would("promise pods memory that the guest lacks, or never give the host any back")
    def test_a_balloon_moves_both_ways_and_the_hosts_room_follows(self, lab: Lab) -> None:
        backend = with_protocol(Ballooning, lab.backend)
        spec = _resize_spec(lab, ResizeMode.HOTPLUG, ResizeMode.BALLOON)
        group = replace(lab.subject.group, resize=replace(spec, mode=ResizeMode.BALLOON))
        shape = lab.persist(partial(lab.backend.describe, group))
        machine = lab.running(lab.launch(group))
        assert machine.size == shape.size
        assert shape.boot_size
        assert machine.limits
        assert machine.limits.largest.fits_in(shape.boot_size)
        too_large = shape.boot_size + Size(0, machine.limits.memory_step)
        lab.fails(RefusedError, partial(backend.balloon, machine, too_large))

        larger = _resize_live(lab, ResizeMode.BALLOON, machine, one_step_larger(machine))
        lab.persist(partial(backend.balloon, machine, larger.size))
        lab.wait_for(machine.name, f"keep {larger.size}", size=larger.size)
        least = lab.listing(machine.host).room
        _resize_live(lab, ResizeMode.BALLOON, larger, machine.size)
        if least and larger.size.memory > machine.size.memory:
            lab.until(lambda: room_on(lab, machine.host).memory > least.memory, "room to rise")

    @core_would("shrink a guest below the memory that it is using")
    def test_spare_memory_is_unknown_or_within_the_machines(self, lab: Lab) -> None:
        if not isinstance(lab.backend, MemoryGauge):
            pytest.skip("the backend has no MemoryGauge")
        machine = lab.running()
        spare = lab.persist(partial(lab.backend.spare_memory, machine))
        assert spare is None or 0 <= spare <= machine.size.memory

    @core_would("publish NUMA zones that the node does not have")
    def test_numa_cells_share_the_size_and_growth_adds_none(self, lab: Lab) -> None:
        if not lab.backend.has_numa:
            pytest.skip("the backend has no NUMA")
        machine = lab.running(lab.launch(replace(lab.subject.group, numa_cells=2)))
        assert len(machine.cells) == 2
        assert sum(machine.cells, Size(0, 0)) == machine.size
        resize = lab.subject.group.resize
        if isinstance(lab.backend, LiveResize) and resize and resize.mode is ResizeMode.HOTPLUG:
            size = one_step_larger(machine)
            lab.persist(partial(lab.backend.resize, machine, size))
            assert len(lab.wait_for(machine.name, f"have {size}", size=size).cells) == 2

    @core_would("leave a drained node stopped, or at the wrong size, when it repeats a step")
    def test_each_step_of_a_restart_resize_can_be_repeated(self, lab: Lab) -> None:
        backends = (
            with_protocol(RestartResize, lab.backend),
            with_protocol(RestartResize, lab.connect()),
        )
        names, machine = _resize_spec(lab, ResizeMode.RESTART).types, lab.running()
        offered = lab.persist(partial(backends[0].types_for, machine, [machine.type, *names]))
        sizes = {each.name: each.size for each in offered}
        assert sizes.pop(machine.type, None) == machine.size, "it could not go back to its own type"
        assert sizes, "the group names no other type"
        assert sizes.keys() <= set(names)
        target, size = sizes.popitem()

        for backend in backends:
            lab.persist(partial(backend.stop, machine))
        stopped = lab.wait_for(machine.name, "stop", state=MachineState.STOPPED)
        for backend in backends:
            lab.persist(partial(backend.retype, stopped, target))
        for backend in backends:
            lab.persist(partial(backend.start, stopped))
        grown = lab.wait_for(machine.name, "run again", state=MachineState.RUNNING, type=target)
        assert grown.size == size
        assert (grown.provider_id, grown.record) == (machine.provider_id, machine.record)

    @core_would("drain a node for a type that it cannot have, or stop another cluster's machine")
    def test_restart_resize_refuses_unknown_types_and_what_is_not_ours(self, lab: Lab) -> None:
        backend = with_protocol(RestartResize, lab.backend)
        _resize_spec(lab, ResizeMode.RESTART)
        machine = lab.running()
        lab.fails(RefusedError, partial(backend.types_for, machine, ["no.such-type"]))
        lab.attempt(partial(with_protocol(RestartResize, lab.stranger()).stop, machine))
        assert lab.states(machine.name) == [MachineState.RUNNING]
