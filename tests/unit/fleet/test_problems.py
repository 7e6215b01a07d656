"""Each problem has an owner, who clears it."""

import json

from tests.support.world import World


def test_a_failed_save_is_reported_only_until_one_works():
    world = World()
    (slot,) = world.add()
    world.faults({"effect": "tryAgain", "operation": "saveRecord"})
    world.provider.context.state.update_slot(slot.name, lambda current: current.revised())
    assert world.run().state_of(slot)["lastError"].startswith("save the record: simulated")
    world.faults()
    assert world.run().state_of(slot)["lastError"] == ""


def test_a_problem_that_was_stored_without_an_owner_is_shown_until_the_next_change():
    world = World()
    (slot,) = world.add()
    head = json.loads(world.journal.documents["head"])
    head["slots"][0]["error"] = "the drain timed out"
    world.journal.documents["head"] = json.dumps(head).encode()
    world.restart()
    assert world.run().state_of(slot)["lastError"] == "the drain timed out"
    world.resize(slot, cpu=3)
    assert world.run().state_of(slot)["lastError"] == ""
