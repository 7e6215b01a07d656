"""The rules of `list_machines`: every machine, in its true state, and the room that is left."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest

from cloudprovider.sdk import GiB, Machine, MachineState, ResizeMode, RestartResize, Size
from cloudprovider.sdk.conformance.lab import Lab, living, reference
from cloudprovider.sdk.conformance.verdicts import core_would

_TAKE_FOR_GONE = "take a machine that is left out for gone, delete its Node, and leak the machine"
_IF_STOPPED_IS_LISTED_AS = {
    MachineState.INCOMPLETE: "take a stopped machine for half-made, and might delete it",
    MachineState.STARTING: "wait for a stopped machine to come up, and not say that it is stopped",
    MachineState.RUNNING: "count on a stopped machine, and not say that it is stopped",
}
_UNLIMITED = Size(10_000, 2**50)
"""A backend that rations only one resource has to give some large figure for the other."""
_AT_ONCE = 8


def is_room_for(size: Size, less: Size, more: Size) -> bool:
    """Whether two figures for a host's room are a machine of this size apart.

    The bounds allow for rounding and for a hypervisor's overhead, and for no other unit.
    """
    gap = more - less
    cpu = size.cpu <= gap.cpu <= 2 * size.cpu + 1
    memory = 0.98 * size.memory <= gap.memory <= 2 * size.memory + GiB
    any_cpu = gap.cpu == 0 and less.cpu >= _UNLIMITED.cpu
    any_memory = gap.memory == 0 and less.memory >= _UNLIMITED.memory
    return (cpu and (memory or any_memory)) or (memory and any_cpu)


def room_on(lab: Lab, host: str) -> Size:
    room = lab.listing(host).room
    assert room is not None, "the host reports its room only at times"
    return room


def _too_much_memory(lab: Lab) -> int | None:
    """More than any host can have left, if memory is all that makes the oversized group so."""
    group, oversized = lab.subject.group, lab.subject.oversized_group
    if not (oversized and oversized.size and group.size):
        return None
    smaller = replace(oversized, name=group.name, resize=group.resize, size=group.size)
    extra = oversized.size - group.size
    is_by_memory = smaller == group and extra.memory > 0 >= extra.cpu
    # A host that overcommits may still refuse one machine that is larger than itself.
    return 16 * oversized.size.memory if is_by_memory else None


def _stop(lab: Lab) -> Machine:
    backend, resize = lab.backend, lab.subject.group.resize
    can_stop = isinstance(backend, RestartResize) and resize and resize.mode is ResizeMode.RESTART
    own_way = backend.stop if isinstance(backend, RestartResize) and can_stop else None
    stop, machine = lab.need(lab.subject.power_off or own_way, "power_off hook"), lab.running()
    lab.persist(partial(stop, machine))
    return machine


class ListingRules:
    @core_would(_TAKE_FOR_GONE)
    def test_a_listing_goes_on_past_its_first_page(self, lab: Lab) -> None:
        launches = [lab.launch() for _ in range(lab.need(lab.subject.crowd, "crowd"))]
        addresses = [address for launch in launches for address in launch.addresses]
        assert len(set(addresses)) == len(addresses), "give the group an address for each machine"
        with ThreadPoolExecutor(_AT_ONCE) as threads:
            list(threads.map(lab.persist, (partial(lab.backend.create, one) for one in launches)))
        wanted, restarted = sorted(launch.name for launch in launches), lab.connect()

        def names() -> list[str]:
            listing = lab.listing(launches[0].placement.host, restarted)
            return sorted(machine.name for machine in living(listing))

        lab.eventually(lambda: names() == wanted)
        found = names()
        assert set(found) == set(wanted), f"{len(set(found))} of {len(wanted)} machines are listed"
        with core_would("take a machine that is listed twice for a copy, and leave it alone"):
            assert found == wanted

    @core_would("lose track of a machine while it is stopped, or never finish deleting it")
    def test_a_stopped_machine_is_listed_as_stopped_and_can_be_deleted(self, lab: Lab) -> None:
        before, machine = lab.resources(), _stop(lab)
        lab.eventually(lambda: lab.states(machine.name) == [MachineState.STOPPED])
        state = next(iter(lab.states(machine.name)), MachineState.TERMINATED)
        with core_would(_IF_STOPPED_IS_LISTED_AS.get(state, _TAKE_FOR_GONE)):
            assert state is not MachineState.TERMINATED, "it is left out, or listed as terminated"
            assert state is MachineState.STOPPED, f"it is listed as {state}"
        stopped = lab.wait_for(machine.name, "stop", lab.connect(), state=MachineState.STOPPED)
        assert (stopped.provider_id, stopped.record) == (machine.provider_id, machine.record)
        with core_would("take a stopped machine for one that somebody has resized"):
            assert stopped.size == machine.size
        lab.save(stopped, {**stopped.record, "step": "later"})
        lab.remove(reference(stopped))
        lab.assert_resources_return_to(before)

    @core_would("send launches and resizes to a full host, or refuse them while there is room")
    def test_room_falls_and_rises_by_a_machines_size(self, lab: Lab) -> None:
        host = lab.placements()[0].host
        if (before := lab.listing(host).room) is None:
            pytest.skip("the backend has no room in its listings")
        machine, room = lab.running(), partial(room_on, lab, host)
        # Only the rise is judged: `before` may still have counted an earlier test's machine.
        lab.eventually(lambda: is_room_for(machine.size, room(), before))
        during = room()
        lab.remove(reference(machine))
        assert lab.eventually(lambda: is_room_for(machine.size, during, room())), (
            f"room, in vCPUs and bytes, was {before!r} before a machine of {machine.size!r}, "
            f"{during!r} with it, and {room()!r} after it. Nothing else may use the host meanwhile"
        )
        assert machine.size.fits_in(room()), f"{machine.size!r} ran where room is only {room()!r}"
        if too_much := _too_much_memory(lab):
            assert room().memory < too_much, "its room would hold the oversized group many times"

    @core_would("migrate a machine out of its zone, and away from its pods' volumes")
    def test_a_listing_names_the_zone_that_the_shape_does(self, lab: Lab) -> None:
        shape = lab.persist(partial(lab.backend.describe, lab.subject.group))
        listed = {host: lab.listing(host) for host in {each.host for each in shape.placements}}
        if not any(each.zone for each in listed.values()):
            pytest.skip("the backend has no zones in its listings")
        for host, listing in listed.items():
            assert listing.zone == shape.zones.get(host, "")
