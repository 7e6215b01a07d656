"""Hot-plug with no Kubernetes, and the sibling group."""

from dataclasses import replace

import pytest

from cloudprovider.fleet import records
from cloudprovider.fleet.errors import RefusalError
from cloudprovider.sdk import GiB, MachineState, MiB, Size
from tests.support.world import World


def test_the_move_is_on_the_machine_before_the_hardware_changes():
    world = World()
    (slot,) = world.add()
    world.faults({"effect": "tryAgain", "operation": "saveRecord"})
    world.resize(slot, cpu=4)
    assert world.run(30).machines()[slot.name].size.cpu == 2
    world.faults()
    machine = world.run().machines()[slot.name]
    assert machine.size.cpu == 4
    assert records.decode(machine.record).resized


def test_a_resized_machine_counts_in_the_sibling_and_leaves_the_template_alone():
    world = World(minSize=2, maxSize=5)
    template = world.client.template_bytes("workers")
    assert world.client.groups() == {"workers": (2, 5), "workers.resized": (0, 0)}
    for slot in world.add(4)[:3]:
        world.resize(slot, cpu=8, memory=16 * GiB)
    client = world.run().client
    assert client.groups() == {"workers": (0, 2), "workers.resized": (2, 0)}
    assert (client.target("workers"), client.target("workers.resized")) == (1, 3)
    assert client.template_bytes("workers") == client.template_bytes("workers.resized") == template


@pytest.mark.parametrize("through", ["workers", "workers.resized"])
def test_either_id_deletes_a_resized_machine(through):
    world = World()
    (slot,) = world.add()
    world.resize(slot, cpu=3)
    world.run().client.refresh().delete(through, slot.id)
    assert world.client.groups()["workers"] == (0, 10)
    assert not world.run().machines()


def test_a_machine_moves_back_two_refreshes_after_it_is_its_initial_size():
    world = World()
    (slot,) = world.add()
    world.resize(slot, cpu=3)
    world.run().client.refresh()
    world.resize(slot, cpu=2)
    seen = [world.run(5).client.refresh().group_of(slot.id) for _ in range(3)]
    assert seen == ["workers.resized", "workers.resized", "workers"]


def test_the_sibling_is_listed_for_as_long_as_it_is_needed():
    world = World()
    (slot,) = world.add()
    world.resize(slot, cpu=3)
    world.run().groups["workers"].pop("resize")
    world.restart()
    assert "workers.resized" in world.client.groups()
    world.client.delete("workers", slot.id)
    assert list(world.run().client.groups()) == ["workers"]


def test_a_machine_resized_behind_our_back_moves_and_its_group_is_hidden_for_two_loops():
    world = World()
    grown, plain = world.add(2)
    world.change(grown.name, size=Size(6, 4 * GiB))
    assert world.run().client.refresh().group_of(grown.id) == "workers.resized"
    assert "workers" in world.client.groups(), "it still has a slot"
    world.client.delete("workers", plain.id)
    world.run().restart()
    listed = ["workers" in world.run(1).client.refresh().groups() for _ in range(5)]
    assert listed == [False, False, True, True, True]
    assert not world.fleet.miscopied


def test_memory_is_rounded_up_to_whole_steps():
    world = World()
    (slot,) = world.add()
    assert world.resize(slot, memory=4 * GiB + MiB).record.wanted.memory == 4 * GiB + 128 * MiB


@pytest.mark.parametrize(
    ("cpu", "memory", "reason"),
    [
        (9, None, "ceiling"),
        (None, 17 * GiB, "ceiling"),
        (1, None, "cannot go below 2 CPU, 4Gi: it started with that"),
        (7, None, "no room"),
    ],
)
def test_a_refused_resize_changes_nothing(cpu, memory, reason):
    world = World(hosts=[{"name": "a", "cpu": 6}])
    (slot,) = world.add()
    with pytest.raises(RefusalError, match=reason):
        world.resize(slot, cpu, memory)
    assert world.run().fleet.slots[slot.name].record == slot.record


def test_resizes_in_flight_count_against_the_host():
    world = World(hosts=[{"name": "a", "cpu": 6}])
    first, second = world.add(2)
    world.resize(first, cpu=4)
    with pytest.raises(RefusalError, match="no room"):
        world.resize(second, cpu=3)


def test_a_machine_that_is_stopped_busy_or_leaving_is_not_resized():
    world = World()
    stopped, busy, leaving = world.add(3)
    world.change(stopped.name, state=MachineState.STOPPED)
    world.run().resize(busy, cpu=3)
    world.client.delete("workers", leaving.id)
    for slot, reason in ((stopped, "stopped"), (busy, "already"), (leaving, "being deleted")):
        with pytest.raises(RefusalError, match=reason):
            world.resize(slot, cpu=4)


def test_a_static_manager_is_refused_unless_its_state_may_be_reset():
    world = World(kubelet={"cpuManagerPolicy": "static", "kubeReserved": {"cpu": "1"}})
    (slot,) = world.add()
    with pytest.raises(RefusalError, match="resetManagerState"):
        world.resize(slot, cpu=3)
    world.groups["workers"]["resize"] = {"maxCpu": 8, "resetManagerState": True}
    world.restart()
    world.resize(slot, cpu=3)
    assert world.run().machines()[slot.name].size.cpu == 3


def test_with_no_kubernetes_a_shrink_or_delete_needs_force():
    world = World()
    (slot,) = world.add()
    world.admin_requests.resize(slot.name, 4, None, force=False)
    with pytest.raises(RefusalError, match="--force"):
        world.run().admin_requests.resize(slot.name, 3, None, force=False)
    with pytest.raises(RefusalError, match="--force"):
        world.admin_requests.delete([slot.name], force=False, timeout=60)


def test_a_resize_that_hangs_fails_at_its_deadline_and_a_late_effect_is_accounted_for():
    world = World()
    (slot,) = world.add()
    world.hung = {"resize"}
    world.resize(slot, cpu=4)
    assert world.run(170, step=5).state_of(slot)["resize"]["state"] == "running"
    assert "timed out" in world.run(20, step=5).state_of(slot)["resize"]["error"]
    assert world.client.group_of(slot.id) == "workers.resized", "the call may still take effect"
    world.hung.clear()
    machine = world.run().state_of(slot)
    assert machine["wanted"] == machine["actual"]
    assert machine["resize"]["state"] == "failed"


def listing_with(world, **changes):
    """Add to the sim's listings what only other backends report."""
    plain = world.sim.list_machines

    def list_machines(host):
        listing = plain(host)
        return replace(listing, machines=tuple(replace(m, **changes) for m in listing.machines))

    world.sim.list_machines = list_machines


def test_a_guest_that_restarts_during_a_resize_keeps_its_size_and_is_reported():
    world = World()
    (slot,) = world.add()
    world.resize(slot, cpu=4)
    listing_with(world, boot_id="another")
    machine = world.run().state_of(slot)
    assert (machine["resize"]["state"], machine["actual"]["cpu"]) == ("failed", 4)
    assert "the guest restarted" in machine["resize"]["error"]

    world.resize(slot, cpu=5)
    assert world.run().state_of(slot)["resize"]["state"] == "done", "that boot is now the known one"


def test_a_resize_that_the_guest_never_takes_gives_the_backends_reason():
    world = World()
    (slot,) = world.add()
    listing_with(world, accepted=Size(2, 4 * GiB), why_not_accepted="it needs a driver")
    world.resize(slot, memory=8 * GiB)
    assert world.run(300, step=5).state_of(slot)["resize"]["error"].endswith("; it needs a driver")


def test_a_failed_growth_returns_the_machine_to_its_group():
    world = World()
    (slot,) = world.add()
    world.faults({"effect": "noCapacity", "operation": "resize"})
    world.resize(slot, cpu=4)
    machine = world.run().state_of(slot)
    assert (machine["resize"]["state"], machine["wanted"]["cpu"]) == ("failed", 2)
    assert machine["nodeGroup"] == "workers"


@pytest.mark.parametrize("passes", range(4))
def test_a_resize_survives_a_crash_at_any_point(passes):
    world = World()
    (slot,) = world.add()
    world.resize(slot, cpu=4)
    for _ in range(passes):
        world.runtime.time += 1
        world.reconcile(flush=False)
        world.work()
    world.restart()
    machine = world.run().state_of(slot)
    assert (machine["state"], machine["actual"]["cpu"]) == ("running", 4)
    assert machine["nodeGroup"] == "workers.resized"


def test_a_job_that_outlasts_its_resize_changes_no_hardware():
    world = World()
    (slot,) = world.add()
    world.hung = {"resize"}
    world.resize(slot, cpu=4)
    world.run(200, step=5).hung.clear()
    assert world.run().machines()[slot.name].size.cpu == 2


def test_a_failed_shrink_is_undone_however_long_the_host_is_away_and_keeps_the_floor():
    world = World()
    (slot,) = world.add()
    world.resize(slot, memory=8 * GiB)
    world.run().faults({"effect": "tryAgain", "operation": "resize", "when": "after"})
    world.resize(slot, memory=4 * GiB)
    world.run(2).faults({"effect": "tryAgain"})
    assert world.run(3600, step=20).machines()[slot.name].size.memory == 4 * GiB
    world.faults()
    assert world.run(20).machines()[slot.name].size.memory == 8 * GiB
    assert world.state_of(slot)["resize"]["state"] == "failed"
    assert world.fleet.slots[slot.name].record.floor.memory == 8 * GiB
