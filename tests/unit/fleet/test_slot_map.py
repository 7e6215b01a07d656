from dataclasses import replace
from functools import cache

from hypothesis import given, settings
from hypothesis import strategies as st

from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.slot_map import SlotMap, Trait
from tests.support.world import World

NAMES = "abcd"
_either = st.sampled_from("xy")
_slots = st.none() | st.tuples(_either, _either, st.booleans(), st.booleans())


@cache
def made_slot():
    return World().add()[0]


def slot_like(name, group, host, deleting, resized):
    slot = made_slot()
    machine = replace(slot.machine, host=host, provider_id=f"{host}://{name}")
    slot = slot.revised(group=group, resized=resized)
    return replace(slot, name=name, machine=machine, deleting=deleting)


@settings(deadline=None)
@given(st.lists(st.dictionaries(st.sampled_from(NAMES), _slots), max_size=6))
def test_the_indexes_agree_with_a_scan_and_earlier_maps_stay_as_they_were(steps):
    history = [(SlotMap(), {})]
    for step in steps:
        changes = {name: traits and slot_like(name, *traits) for name, traits in step.items()}
        slots, plain = history[-1]
        plain = {name: slot for name, slot in (plain | changes).items() if slot}
        history.append((slots.updated(changes), plain))

    for slots, plain in history:

        def agree(found, holds, plain=plain):
            assert {slot.name: slot for slot in found} == {
                name: slot for name, slot in plain.items() if holds(slot)
            }

        assert dict(slots) == plain
        agree(slots.in_group("x"), lambda slot: slot.record.group == "x")
        agree(slots.on_host(("sim", "y")), lambda slot: slot.host == "y")
        agree(slots.in_phase(Phase.DELETING), lambda slot: slot.deleting)
        agree(slots.having(Trait.RESIZED), lambda slot: slot.record.resized)
        by_id = (slots.with_id(f"x://{name}") for name in NAMES)
        agree(filter(None, by_id), lambda slot: slot.host == "x")
