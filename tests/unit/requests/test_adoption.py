"""Machines that somebody else has made, with no Kubernetes connection."""

import json
from dataclasses import replace

import pytest

from cloudprovider.fleet import records
from cloudprovider.fleet.disruptions import Disruption, Reason, Stage
from cloudprovider.fleet.errors import RefusalError
from cloudprovider.fleet.k8s.nodes import identities
from cloudprovider.requests.adoption import AdoptionRequests, Wish
from cloudprovider.sdk import GiB, Listing, MachineState, Size
from tests.support.sim import WORKERS
from tests.support.world import World

ONLY_ADOPTED = {"backend": "sim", "resize": WORKERS["resize"]}
CEILING = Size(8, 16 * GiB)


@pytest.fixture
def world():
    world = World([{"name": "a"}, {"name": "b"}], {"workers": WORKERS, "old": ONLY_ADOPTED})
    world.by_hand("Old VM")
    return world


def adopt(world, vm="Old VM", group="old", dry_run=False, **wish):
    requests = AdoptionRequests(world.provider.context)
    return requests.adopt(Wish(vm=vm, group=group, timeout=60, **wish), dry_run=dry_run)


def release(world):
    AdoptionRequests(world.provider.context).release(world.fleet.slots["Old VM"])


def test_a_dry_run_says_what_would_change_and_changes_nothing(world):
    before = world.machines()
    assert adopt(world, dry_run=True, restart=True, force=True).changes == [
        "add hotnode's mark",
        "record 2 CPU, 4Gi as its initial size, in group old",
        "shut it down cleanly",
        "raise its ceiling to 8 CPU, 16Gi",
        "start it",
    ]
    assert (world.run().machines(), world.status()["machines"]) == (before, [])


def test_it_grows_only_after_its_one_restart(world):
    plan = adopt(world)
    assert "--restart" in plan.warnings[0]
    with pytest.raises(RefusalError, match="no room for hot-plug yet"):
        world.run().resize(plan.slot, cpu=4)
    for _ in range(2):
        adopt(world, restart=True, force=True)
        world.run()
    world.resize(plan.slot, cpu=4)
    machine = world.run().machines()["Old VM"]
    assert (machine.size.cpu, machine.ceiling, machine.boots) == (4, CEILING, 1)
    assert adopt(world, restart=True).changes == []


def test_one_that_is_shut_off_is_started_only_by_restart_and_needs_no_force(world):
    world.change("Old VM", state=MachineState.STOPPED)
    slot = adopt(world).slot
    assert world.run().state_of(slot)["state"] == "stopped"
    adopt(world, restart=True)
    assert world.run().state_of(slot)["state"] == "running"


@pytest.mark.parametrize("lose_journal", [False, True])
@pytest.mark.parametrize("passes", range(8))
def test_a_restart_resumes_after_a_crash_at_any_point(world, passes, lose_journal):
    slot = adopt(world, restart=True, force=True).slot
    world.run(passes / 2)
    if lose_journal:
        world.journal.documents.clear()
    world.restart()
    assert world.run().state_of(slot)["state"] == "running"
    assert world.machines()["Old VM"].ceiling == CEILING
    assert world.machines()["Old VM"].boots == 1


def test_an_overdue_restart_is_not_undone_before_the_machines_own_record_has_been_read(world):
    slot = adopt(world, restart=True, force=True).slot
    old_journal = dict(world.journal.documents)
    while world.machines()["Old VM"].state is MachineState.RUNNING:
        world.run(0.5)
    world.journal.documents.update(old_journal)
    world.runtime.time += 3600
    world.hung = {"list"}
    world.restart()
    assert world.run(2).fleet.slots["Old VM"].record.resize == slot.record.resize
    world.hung = set()
    assert world.run().machines()["Old VM"].state is MachineState.RUNNING


def test_nor_while_it_may_have_moved_to_a_host_that_is_silent(world):
    slot = adopt(world, restart=True, force=True).slot
    old_journal = dict(world.journal.documents)
    while world.machines()["Old VM"].state is MachineState.RUNNING:
        world.run(0.5)
    world.change("Old VM", host="b")
    world.faults({"effect": "tryAgain", "host": "b"})
    world.journal.documents.update(old_journal)
    world.runtime.time += 3600
    world.restart()
    assert world.run().fleet.slots["Old VM"].record.resize == slot.record.resize
    world.faults()
    assert world.run(60).machines()["Old VM"].state is MachineState.RUNNING


def test_an_adoption_whose_answer_was_lost_carries_on(world):
    world.faults({"effect": "tryAgain", "operation": "adopt", "when": "after"})
    with pytest.raises(RefusalError, match="may have been adopted"):
        adopt(world, restart=True, force=True)
    assert world.run(20).machines()["Old VM"].ceiling == CEILING


def test_a_guest_that_will_not_shut_down_is_left_running(world):
    world.faults({"effect": "tryAgain", "operation": "shutDown"})
    slot = adopt(world, restart=True, force=True).slot
    state = world.run(90).state_of(slot)
    assert (state["state"], state["resize"]["state"]) == ("running", "failed")
    assert "timed out at stop" in state["lastError"]
    assert world.machines()["Old VM"].boots == 0
    release(world)
    assert world.state_of(slot)["lastError"] == "", "or the command would report a failure"


@pytest.mark.parametrize("group", ["old", "workers"])
def test_the_autoscaler_sees_it_in_no_group_and_nobody_can_delete_it(world, group):
    slot = adopt(world, group=group, restart=True, force=True).slot
    world.run().resize(slot, cpu=4)
    client = world.run().client.refresh()
    assert client.groups() == {"workers": (0, 10), "workers.resized": (0, 0)}
    assert [client.instances(each) for each in client.groups()] == [{}, {}]
    assert client.group_of(slot.provider_id) == client.group_of(name=slot.name) == ""
    for attempt in (
        lambda: client.delete(group, slot.provider_id),
        lambda: world.admin_requests.delete([slot.name], force=True, timeout=1),
        lambda: world.admin_requests.add(group, 1, replaces=slot.name),
    ):
        with pytest.raises(RefusalError, match="never deleted"):
            attempt()
    assert world.run().state_of(slot)["state"] == "running"
    assert not world.state_of(slot)["outdated"]
    assert not world.fleet.miscopied
    value = world.provider.context.metrics.registry.get_sample_value
    running = {"group": group, "state": "running"}
    assert (value("hotnode_slots", running), value("hotnode_adopted", running)) == (0, 1)


def test_neither_its_record_nor_the_journal_shows_it_to_release_0_1_0(world):
    adopt(world, restart=True, force=True)
    stored = world.machines()["Old VM"].record
    assert (stored["format"], len(stored)) == ("2", 16)
    assert records.decode({**stored, "format": "1"}) is None
    head = json.loads(world.run().journal.documents["head"])
    assert (head["slots"], [slot["name"] for slot in head["adopted"]]) == ([], ["Old VM"])


@pytest.mark.parametrize("passes", range(4))
def test_release_lets_it_go_as_it_is_whenever_the_provider_crashes(world, passes):
    slot = adopt(world, restart=True, force=True).slot
    world.run().resize(slot, cpu=4)
    release(world.run())
    world.run(passes / 2).restart()
    machine = world.run(20).machines()["Old VM"]
    assert (machine.cluster, machine.state, machine.size.cpu) == ("", "running", 4)
    assert not world.fleet.slots
    assert not world.fleet.departed


@pytest.mark.parametrize("restarts", [False, True])
def test_a_stale_listing_does_not_bring_a_released_machine_back(world, restarts):
    adopt(world)
    stale = {host: world.run().sim.list_machines(host) for host in "ab"}
    release(world)
    world.run(20).sim.list_machines = stale.get
    if restarts:
        world.restart()
    assert all(slot.releasing for slot in world.run().fleet.slots.values())
    del world.sim.list_machines
    assert not world.run(20).fleet.slots


def test_adopting_it_again_does_not_write_over_a_record_that_is_ahead_of_the_journal(world):
    adopt(world)
    backup = dict(world.run().journal.documents)
    adopt(world, restart=True, force=True)
    world.run().journal.documents = backup
    world.sim.list_machines = lambda _: Listing(machines=())
    world.restart()
    with pytest.raises(RefusalError, match="adopted already"):
        adopt(world)


def test_a_later_adoption_outweighs_a_restored_journal_though_the_clock_was_set_back(world):
    adopt(world)
    backup = dict(world.run().journal.documents)
    release(world)
    world.run(20).runtime.time -= 3600
    adopt(world, group="workers")
    world.journal.documents = backup
    world.restart()
    assert world.run().fleet.slots["Old VM"].record.group == "workers"


def test_one_whose_mark_was_erased_can_be_adopted_again(world):
    slot = adopt(world).slot
    world.run().change("Old VM", cluster="", record={}, adopted=False)
    assert "adopt it again" in world.run().state_of(slot)["lastError"]
    adopt(world)
    state = world.run(60).state_of(slot)
    assert (state["state"], state["lastError"]) == ("running", "")


@pytest.mark.parametrize(
    ("wish", "reason"),
    [
        ({"vm": "nosuch"}, "no host of group old has 'nosuch'"),
        ({"vm": "theirs"}, "belongs to cluster other"),
        ({"vm": "workers-001"}, "was made by hotnode"),
        ({"group": "nosuch"}, "there is no group"),
        ({"host": "b"}, "no host of group old has"),
        ({"node": "n"}, "--node needs a Kubernetes connection"),
        ({"restart": True}, "no Node to drain"),
        ({"provider_id": "sim:///another"}, "no longer the machine that you were shown"),
    ],
)
def test_a_refusal_gives_its_reason_and_changes_nothing(world, wish, reason):
    world.by_hand("theirs", cluster="other")
    world.add()
    before = world.machines()
    with pytest.raises(RefusalError, match=reason):
        adopt(world, **wish)
    assert world.run().machines() == before


def test_a_name_that_two_hosts_have_needs_one_of_them(world):
    find = world.sim.find_adoptee

    def on_both(host, name, group):
        adoptee = find("a", name, group)
        return replace(adoptee, machine=replace(adoptee.machine, host=host))

    world.sim.find_adoptee = on_both
    with pytest.raises(RefusalError, match="is on a and b: say which"):
        adopt(world)
    assert adopt(world, host="a").slot.host == "a"


def test_a_uuid_is_found_in_either_byte_order():
    ours = identities(system_uuid="00112233-4455-6677-8899-aabbccddeeff")
    assert ours == identities(system_uuid="33221100-5544-7766-8899-AABBCCDDEEFF")
    assert ours != identities(system_uuid="00112233-4455-6677-8899-aabbccddee00")


def test_a_release_does_not_wait_for_the_migration_of_a_machine_that_has_lost_its_mark(world):
    slot = adopt(world).slot
    world.run().sim.release(slot.machine)
    world.sim.list_machines = lambda _: Listing(machines=())
    (other,) = {"a", "b"} - {slot.host}
    move = Disruption(
        reason=Reason.HOST_DRAIN, stage=Stage.CLEAR, began=0, source=other, target=slot.host
    )
    context = world.provider.context

    def as_in_a_backup(slot):
        missing = {"missing_since": context.state.tick(), "missing_at": context.now()}
        return replace(slot, disruption=move, releasing=True, **missing)

    context.state.update_slot(slot.name, as_in_a_backup)
    assert not world.run(8).fleet.slots
