"""The rules of the optional protocols. Each is skipped for a backend without that protocol."""

import math
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

import pytest

from cloudprovider.sdk import (
    BackendError,
    Ballooning,
    Console,
    ImageStore,
    LiveHosts,
    LiveResize,
    Machine,
    MachineRef,
    MachineState,
    MemoryGauge,
    Ping,
    Pricing,
    RefusedError,
    ResizeMode,
    ResizeSpec,
    RestartResize,
    Size,
)
from cloudprovider.sdk.conformance.lab import AnyBackend, Lab, reference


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


def _live(backend: AnyBackend) -> LiveResize:
    if not isinstance(backend, LiveResize):
        pytest.skip("the backend has no LiveResize")
    return backend


def _restarting(backend: AnyBackend) -> RestartResize:
    if not isinstance(backend, RestartResize):
        pytest.skip("the backend has no RestartResize")
    return backend


class OptionalRules:
    def test_live_resize_sets_an_absolute_size(self, lab: Lab) -> None:
        backend = _live(lab.backend)
        _resize_spec(lab, ResizeMode.HOTPLUG)
        machine = lab.running()
        size = one_step_larger(machine)
        for resizer in backend, _live(lab.connect()):
            lab.persist(partial(resizer.resize, machine, size))
            grown = lab.wait_for(machine.name, f"have {size}", size=size)
            assert grown.state is MachineState.RUNNING
            assert (grown.provider_id, grown.record) == (machine.provider_id, machine.record)

    def test_live_resize_refuses_what_is_out_of_limits_or_not_ours(self, lab: Lab) -> None:
        backend = _live(lab.backend)
        _resize_spec(lab, ResizeMode.HOTPLUG)
        machine = lab.running()
        assert machine.limits
        largest = machine.limits.largest
        for excess in Size(1, 0), Size(0, machine.limits.memory_step):
            with pytest.raises(RefusedError):
                backend.resize(machine, largest + excess)
        with pytest.raises(BackendError):
            _live(lab.connect(f"{lab.cluster}-2")).resize(machine, largest)
        assert [each.size for each in lab.listed(machine.name)] == [machine.size]

    def test_a_balloon_moves_both_ways_and_the_hosts_room_follows(self, lab: Lab) -> None:
        backend = lab.backend
        if not isinstance(backend, Ballooning):
            pytest.skip("the backend has no Ballooning")
        spec = _resize_spec(lab, ResizeMode.HOTPLUG, ResizeMode.BALLOON)
        group = replace(lab.subject.group, resize=replace(spec, mode=ResizeMode.BALLOON))
        shape, machine = lab.backend.describe(group), lab.running(lab.launch(group))
        assert machine.size == shape.size
        assert shape.boot_size
        assert machine.limits
        assert machine.limits.largest.fits_in(shape.boot_size)
        with pytest.raises(RefusedError):
            backend.balloon(machine, shape.boot_size + Size(0, machine.limits.memory_step))

        larger, rooms = one_step_larger(machine), []
        for size in larger, larger, machine.size:
            lab.persist(partial(backend.balloon, machine, size))
            lab.wait_for(machine.name, f"have {size}", size=size, state=MachineState.RUNNING)
            rooms.append(lab.backend.list_machines(machine.host).room)
        if rooms[0] and rooms[-1] and larger.memory > machine.size.memory:
            assert rooms[0].memory < rooms[-1].memory

    def test_spare_memory_is_unknown_or_within_the_machines(self, lab: Lab) -> None:
        if not isinstance(lab.backend, MemoryGauge):
            pytest.skip("the backend has no MemoryGauge")
        machine = lab.running()
        spare = lab.persist(partial(lab.backend.spare_memory, machine))
        assert spare is None or 0 <= spare <= machine.size.memory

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

    def test_each_step_of_a_restart_resize_can_be_repeated(self, lab: Lab) -> None:
        _restarting(lab.backend)
        names, machine = _resize_spec(lab, ResizeMode.RESTART).types, lab.running()
        offered = _restarting(lab.backend).types_for(machine, [machine.type, *names])
        sizes = {each.name: each.size for each in offered}
        assert sizes.pop(machine.type, None) == machine.size, "it could not go back to its own type"
        assert sizes, "the group names no other type"
        assert sizes.keys() <= set(names)
        target, size = sizes.popitem()

        backends = _restarting(lab.backend), _restarting(lab.connect())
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

    def test_restart_resize_refuses_unknown_types_and_what_is_not_ours(self, lab: Lab) -> None:
        backend = _restarting(lab.backend)
        _resize_spec(lab, ResizeMode.RESTART)
        machine = lab.running()
        with pytest.raises(RefusedError):
            backend.types_for(machine, ["no.such-type"])
        with suppress(BackendError):
            _restarting(lab.connect(f"{lab.cluster}-2")).stop(machine)
        assert [each.state for each in lab.listed(machine.name)] == [MachineState.RUNNING]

    def test_a_host_is_added_and_removed_without_a_restart(self, lab: Lab) -> None:
        backend = lab.backend
        if not isinstance(backend, LiveHosts):
            pytest.skip("the backend has no LiveHosts")
        more, settings = lab.need(lab.subject.more_hosts, "more_hosts"), lab.backend.settings
        before, machine, launch = set(lab.backend.hosts()), lab.running(), lab.launch()
        with ExitStack() as outage:
            for host in before if lab.subject.silence else ():
                outage.enter_context(lab.need(lab.subject.silence, "silence hook")(host))
            backend.set_hosts(more)
        assert set(lab.backend.hosts()) > before
        placements = lab.persist(partial(lab.backend.describe, lab.subject.group)).placements
        added = [each for each in placements if each.host not in before]
        assert added, "nothing is placed on the new host"
        try:
            assert lab.running(replace(launch, placement=added[0])).host == added[0].host
        finally:
            lab.remove(MachineRef(launch.name, added[0].host))
        backend.set_hosts(settings)
        assert set(lab.backend.hosts()) == before
        assert [each.provider_id for each in lab.listed(machine.name)] == [machine.provider_id]

    def test_static_addresses_stay_with_a_machine_and_show_to_other_clusters(
        self, lab: Lab
    ) -> None:
        ranges = lab.backend.describe(lab.subject.group).address_ranges
        lab.need(ranges or None, "group with static addresses")
        launch, stranger = lab.launch(), lab.connect(f"{lab.cluster}-2")
        given, machine = set(launch.addresses), lab.running(launch)
        assert given <= set(machine.addresses)
        later = {**machine.record, "step": "later"}
        lab.persist(partial(lab.backend.save_record, machine, later))
        found = lab.wait_for(machine.name, "show its record", lab.connect(), record=later)
        assert given <= set(found.addresses)

        def foreign(backend: AnyBackend) -> set[str]:
            return given & set(backend.list_machines(machine.host).foreign_addresses)

        assert (foreign(lab.backend), foreign(stranger)) == (set(), given)
        lab.remove(reference(machine))
        lab.until(lambda: not foreign(stranger), "its addresses to be free")

    def test_a_ping_fails_only_for_a_silent_host(self, lab: Lab) -> None:
        if not isinstance(lab.backend, Ping):
            pytest.skip("the backend has no Ping")
        host = lab.backend.hosts()[0]
        lab.persist(partial(lab.backend.ping, host))
        with lab.need(lab.subject.silence, "silence")(host), pytest.raises(BackendError):
            lab.backend.ping(host)

    def test_a_price_is_finite_and_not_negative(self, lab: Lab) -> None:
        if not isinstance(lab.backend, Pricing):
            pytest.skip("the backend has no Pricing")
        price = lab.backend.hourly_price(lab.subject.group)
        assert price is None or 0 <= price < math.inf

    def test_the_console_is_text_even_before_any_output(self, lab: Lab) -> None:
        if not isinstance(lab.backend, Console):
            pytest.skip("the backend has no Console")
        assert isinstance(lab.persist(partial(lab.backend.console_tail, lab.running())), str)

    def test_an_image_is_uploaded_once_and_never_replaced(self, lab: Lab) -> None:
        if not isinstance(lab.backend, ImageStore):
            pytest.skip("the backend has no ImageStore")
        image, other = lab.need(lab.subject.images, "images")
        push = partial(lab.backend.push_image, lab.backend.hosts()[0], lab.cluster + image.suffix)
        sent: list[int] = []
        assert push(image, sent.append)
        assert sum(sent) == image.stat().st_size
        with pytest.raises(RefusedError):
            push(other, sent.append)
        assert not push(image, sent.append)
