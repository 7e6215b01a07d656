import re
from dataclasses import replace
from pathlib import Path

from cloudprovider.fleet.changes import Change
from cloudprovider.fleet.phases import TRANSITIONS, Phase
from tests.support.world import World

ROOT = Path(__file__).parents[3]


def test_a_launch_a_resize_and_a_deletion_pass_through_their_phases():
    world, seen = World(), []
    state = world.provider.context.state
    passed_on = state.on_change

    def note(change):
        if (phase := change.after.slots.phase_of("workers-001")) not in seen[-1:]:
            seen.append(phase)
        passed_on(change)

    state.on_change = note
    (slot,) = world.add()
    world.resize(slot, cpu=4)
    world.run().client.delete("workers", slot.id)
    world.run()
    assert seen == ["pending", "creating", "joining", "resizing", "joining", "deleting", "absent"]


def test_a_deletion_that_is_taken_back_is_an_illegal_transition():
    world = World()
    (slot,) = world.add()
    deleting = world.fleet.with_slots([replace(slot, deleting=True)])
    assert not list(Change(world.fleet, deleting).illegal_transitions())
    back = Change(deleting, deleting.with_slots([slot]))
    assert list(back.illegal_transitions()) == [(slot.name, Phase.DELETING, Phase.JOINING)]


def test_the_manual_has_the_same_table():
    text = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(rf"^\| ({'|'.join(Phase)}) \|.*\| (.*) \|$", text, re.M)
    made = "joining, standby, waking, running, resizing"
    listed = {old: set(new.replace("made", made).split(", ")) - {old} for old, new in rows}
    assert listed == {old: new - {old} for old, new in TRANSITIONS.items()}


def test_only_the_strategies_tell_the_resize_modes_apart():
    asking = {
        file.parent.name
        for file in (ROOT / "cloudprovider").rglob("*.py")
        if re.search(r"ResizeMode\.|BalloonKind\.|record\.balloon\b", file.read_text())
    }
    assert asking == {"modes", "conformance"}
