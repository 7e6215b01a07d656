"""The rules of `describe`, `create` and `save_record`."""

import string
from dataclasses import fields, replace
from functools import partial
from typing import Any

import pytest

from cloudprovider.sdk import Launch, MachineState, NoCapacityError
from cloudprovider.sdk.conformance.lab import Lab, living, reference
from cloudprovider.sdk.conformance.verdicts import core_would

_ODD_RECORD = {
    "step": "",
    "note": f" {string.punctuation} &amp; ",
    "k" * 32: "v" * 255,
    # Words that a backend is likely to use for itself.
    **dict.fromkeys(("name", "cluster", "version", "format", "provider-id"), "007"),
    **{f"key-{letter}": letter * 255 for letter in "abcde"},
    "key-f": '{"mixedCase":  "4Gi", "is": [true, "True", null]}',
    "key-g": string.ascii_letters,
}
# Comments, so that a guest can boot with it. As long as the user-data of a real node.
_ODD_USER_DATA = f"#  {string.punctuation} $HOME ${{a}} {{0}} %s \\n &amp; Größe \n" * 80 + "\n"


class _WatchedLaunch(Launch[Any]):
    was_read = False

    def __getattribute__(self, name: str) -> Any:
        if name == "user_data":
            vars(self)["was_read"] = True
        return super().__getattribute__(name)


class LaunchRules:
    @core_would("plan with a template that keeps changing, or launch on a host that it never lists")
    def test_a_shape_is_stable_and_placed_on_known_hosts(self, lab: Lab) -> None:
        group, restarted = lab.subject.group, lab.connect()
        lab.backend.validate_group(group)
        shape = lab.persist(partial(lab.backend.describe, group))
        hosts = lab.persist(lab.backend.hosts)
        assert shape.placements
        assert len(set(shape.placements)) == len(shape.placements)
        assert len(set(hosts)) == len(hosts)
        assert {placement.host for placement in shape.placements} <= set(hosts)
        assert shape.zones.keys() <= set(hosts)
        assert set(lab.persist(restarted.hosts)) == set(hosts)
        assert lab.persist(partial(restarted.describe, group)) == shape

    @core_would("not match the new machine with its launch, its template or its Node")
    def test_a_new_machine_is_what_its_shape_and_launch_say(self, lab: Lab) -> None:
        launch = lab.launch()
        shape = lab.persist(partial(lab.backend.describe, launch.group))
        made = lab.persist(partial(lab.backend.create, launch))
        if not lab.listing(launch.placement.host).lag:
            assert lab.listed(launch.name), "not listed at once, though Listing.lag is 0"
        listed = lab.wait_for(launch.name, "be listed as running", state=MachineState.RUNNING)
        for machine in made, listed:
            assert machine.name == launch.name
            assert machine.host == launch.placement.host
            assert machine.size == shape.size
            assert machine.record == launch.record
        assert made.provider_id == listed.provider_id != ""
        if shape.identity_script is None:
            assert made.provider_id == launch.provider_id
        assert len(lab.listed(launch.name)) == 1, "listed by a host that it is not on"

    @core_would("count, spread and delete machines on the wrong host, and leak them on the right")
    def test_a_machine_is_made_and_listed_where_it_was_placed(self, lab: Lab) -> None:
        first, *others = lab.placements()
        elsewhere = [each for each in others if each.host != first.host]
        for placement in lab.need(elsewhere or None, "second host"):
            launch = lab.launch(placement=placement)
            try:
                made = lab.persist(partial(lab.backend.create, launch))
            except NoCapacityError:
                continue
            listed = lab.wait_for(launch.name, "run", state=MachineState.RUNNING)
            assert made.host == placement.host, "create names another host than the placement's"
            assert listed.host == placement.host, "listings name another host than the placement's"
            for host in lab.persist(lab.backend.hosts):
                is_listed = launch.name in {each.name for each in living(lab.listing(host))}
                assert is_listed == (host == placement.host), f"the listing of {host} is wrong"
            lab.remove(reference(listed))
            return
        pytest.skip("no second host has room")

    @core_would("make a second machine whenever an answer is lost, and leak one of the two")
    def test_a_repeated_create_returns_the_same_machine_even_after_a_restart(
        self, lab: Lab
    ) -> None:
        launch, restarted = lab.launch(), lab.connect()
        first = lab.persist(partial(lab.backend.create, launch))
        at_once = lab.persist(partial(restarted.create, launch))
        later = lab.running(launch)
        assert first.provider_id == at_once.provider_id == later.provider_id
        assert len(lab.listed(launch.name)) == 1

    @core_would("launch machines that never join, because the join is in their user-data")
    def test_each_machine_gets_its_own_user_data_untouched(self, lab: Lab) -> None:
        for plain in lab.launch(), lab.launch():
            text = plain.user_data + _ODD_USER_DATA
            values = {each.name: getattr(plain, each.name) for each in fields(plain)}
            launch = replace(_WatchedLaunch(**values), user_data=text)
            machine = lab.running(launch)
            assert launch.was_read, "create never read Launch.user_data"
            if lab.subject.user_data:
                assert lab.subject.user_data(machine) == text

    @core_would("find the record damaged after a restart, and stop managing the machine")
    def test_the_largest_and_oddest_record_survives_a_restart(self, lab: Lab) -> None:
        plain = lab.launch()
        largest = {**plain.record, **_ODD_RECORD}
        first = {key: value for key, value in largest.items() if key != "key-a"}
        machine = lab.running(replace(plain, record=first))
        lab.wait_for(machine.name, "show the record of its launch", lab.connect(), record=first)
        swapped = {key: value.swapcase() for key, value in largest.items()}
        for record in swapped, {**largest, "step": "later", "key-a": ""}:
            assert lab.save(machine, record).provider_id == machine.provider_id
