"""The rules of `Backend`."""

import string
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

import pytest

from cloudprovider.sdk import (
    BackendError,
    MachineRef,
    MachineState,
    MisconfiguredError,
    NoCapacityError,
    RefusedError,
    TryAgainError,
)
from cloudprovider.sdk.conformance.lab import Lab, reference


class RequiredRules:
    def test_a_shape_is_stable_and_placed_on_known_hosts(self, lab: Lab) -> None:
        group, restarted = lab.subject.group, lab.connect()
        lab.backend.validate_group(group)
        shape, hosts = lab.backend.describe(group), lab.backend.hosts()
        assert shape.placements
        assert len(set(shape.placements)) == len(shape.placements)
        assert len(set(hosts)) == len(hosts)
        assert {placement.host for placement in shape.placements} <= set(hosts)
        assert shape.zones.keys() <= set(hosts)
        assert set(restarted.hosts()) == set(hosts)
        assert restarted.describe(group) == shape

    def test_check_passes_a_working_group(self, lab: Lab) -> None:
        findings = lab.backend.check([lab.subject.group])
        assert [finding for finding in findings if finding.severity == "error"] == []

    def test_check_names_the_fix_for_a_misconfigured_group(self, lab: Lab) -> None:
        group = lab.need(lab.subject.misconfigured_group, "misconfigured_group")
        errors = [each for each in lab.backend.check([group]) if each.severity == "error"]
        assert errors
        assert all(error.problem and error.fix for error in errors)

    def test_a_new_machine_is_what_its_shape_and_launch_say(self, lab: Lab) -> None:
        launch, shape = lab.launch(), lab.backend.describe(lab.subject.group)
        made = lab.persist(lambda: lab.backend.create(launch))
        if not lab.backend.list_machines(launch.placement.host).lag:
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

    def test_a_repeated_create_returns_the_same_machine_even_after_a_restart(
        self, lab: Lab
    ) -> None:
        launch, restarted = lab.launch(), lab.connect()
        first = lab.persist(lambda: lab.backend.create(launch))
        at_once = lab.persist(lambda: restarted.create(launch))
        later = lab.running(launch)
        assert first.provider_id == at_once.provider_id == later.provider_id
        assert len(lab.listed(launch.name)) == 1

    def test_delete_removes_only_the_named_machine_and_can_be_repeated(self, lab: Lab) -> None:
        with ThreadPoolExecutor() as threads:
            doomed, kept = threads.map(lab.running, [lab.launch(), lab.launch()])
        assert doomed.provider_id != kept.provider_id
        lab.remove(reference(doomed))
        lab.persist(lambda: lab.backend.delete(reference(doomed)))
        assert [machine.state for machine in lab.listed(kept.name)] == [MachineState.RUNNING]

    def test_delete_needs_only_a_name_even_after_a_restart(self, lab: Lab) -> None:
        machine = lab.running()
        lab.remove(MachineRef(machine.name, machine.host), lab.connect())
        assert not lab.listed(machine.name)

    def test_deleting_a_machine_that_never_existed_succeeds(self, lab: Lab) -> None:
        lab.persist(lambda: lab.backend.delete(MachineRef("never-made", lab.backend.hosts()[0])))

    def test_another_cluster_neither_sees_nor_touches_a_machine(self, lab: Lab) -> None:
        machine = lab.running()
        for cluster in lab.cluster[:-1], f"{lab.cluster}-2":
            stranger = lab.connect(cluster)
            assert not lab.listed(machine.name, stranger)
            with suppress(BackendError):
                stranger.save_record(machine, {**machine.record, "step": "stolen"})
            for target in reference(machine), MachineRef(machine.name, machine.host):
                with suppress(RefusedError):
                    stranger.delete(target)
        found = [(each.state, each.record) for each in lab.listed(machine.name)]
        assert found == [(MachineState.RUNNING, machine.record)]

    def test_another_cluster_cannot_take_a_machine_over_by_using_its_name(self, lab: Lab) -> None:
        launch, stranger = lab.launch(), lab.connect(f"{lab.cluster}-2")
        machine = lab.running(launch)
        rival = replace(launch, provider_id=f"hotnode://{stranger.cluster}/{launch.name}")
        with suppress(RefusedError, MisconfiguredError):
            made = lab.persist(lambda: stranger.create(rival))
            assert made.provider_id != machine.provider_id
            lab.wait_for(made.name, "be listed for the other cluster", stranger)
            lab.remove(reference(made), stranger)
        found = [(each.state, each.provider_id) for each in lab.listed(machine.name)]
        assert found == [(MachineState.RUNNING, machine.provider_id)]

    def test_the_largest_and_oddest_record_survives_a_restart(self, lab: Lab) -> None:
        machine = lab.running()
        record = {
            **machine.record,
            "step": "",
            "note": f" {string.punctuation} &amp; ",
            "k" * 32: "v" * 255,
            # Words that a backend is likely to use for itself.
            **dict.fromkeys(("name", "cluster", "version", "format", "provider-id"), "007"),
            **{f"key-{letter}": letter * 255 for letter in "abcdefg"},
        }
        for saved in record, {**record, "step": "later", "key-a": ""}:
            lab.persist(partial(lab.backend.save_record, machine, saved))
            found = lab.wait_for(machine.name, "show its record", lab.connect(), record=saved)
            assert found.provider_id == machine.provider_id

    def test_a_backend_can_be_made_while_its_hosts_are_silent(self, lab: Lab) -> None:
        silence, hosts = lab.need(lab.subject.silence, "silence hook"), lab.backend.hosts()
        with ExitStack() as outage:
            for host in hosts:
                outage.enter_context(silence(host))
            backend = lab.connect()
        assert set(lab.persist(backend.hosts)) == set(hosts)

    def test_a_silent_host_is_never_taken_for_an_empty_one(self, lab: Lab) -> None:
        silence, launch = lab.need(lab.subject.silence, "silence hook"), lab.launch()
        machine = lab.running(launch)
        with silence(machine.host):
            with pytest.raises(TryAgainError):
                lab.backend.list_machines(machine.host)
            # Any other outcome would tell the core that the machine does not exist.
            with pytest.raises(TryAgainError):
                lab.backend.create(launch)
            with pytest.raises(TryAgainError):
                lab.backend.delete(reference(machine))
            for host in set(lab.backend.hosts()) - {machine.host}:
                assert lab.backend.list_machines(host).machines == ()
        lab.persist(lambda: lab.backend.list_machines(machine.host))

    def test_a_full_host_raises_no_capacity_and_keeps_nothing(self, lab: Lab) -> None:
        group = lab.need(lab.subject.oversized_group, "oversized_group")
        resources = lab.subject.resources or set
        before, launch = set(resources()), lab.launch(group)
        with pytest.raises(NoCapacityError, match=r"\A.+\Z"):
            lab.persist(lambda: lab.backend.create(launch))
        assert not lab.listed(launch.name)
        assert set(resources()) <= before

    def test_a_bad_set_up_raises_misconfigured_and_keeps_nothing(self, lab: Lab) -> None:
        group = lab.need(lab.subject.misconfigured_group, "misconfigured_group")
        resources = lab.subject.resources or set
        before = set(resources())
        with pytest.raises(MisconfiguredError, match=r"\A.+\Z"):
            lab.persist(lambda: lab.backend.create(lab.launch(group)))
        for host in lab.backend.hosts():
            assert lab.backend.list_machines(host).machines == ()
        assert set(resources()) <= before

    def test_a_deleted_machine_leaves_nothing_and_takes_nothing_else(self, lab: Lab) -> None:
        resources = lab.need(lab.subject.resources, "resources hook")
        before = set(resources())
        machine = lab.running()
        assert set(resources()) > before, "the resources hook does not see the machine"
        lab.remove(reference(machine))
        with suppress(AssertionError):  # The comparison below says what differs.
            lab.until(lambda: set(resources()) == before, "its resources to go")
        assert set(resources()) == before

    def test_describe_check_and_close_change_nothing(self, lab: Lab) -> None:
        resources = lab.subject.resources or set
        machine, visitor = lab.running(), lab.subject.backend(lab.cluster)
        before = set(resources())
        visitor.describe(lab.subject.group)
        visitor.check([lab.subject.group])
        visitor.close()
        assert [each.state for each in lab.listed(machine.name)] == [MachineState.RUNNING]
        assert set(resources()) == before
