"""The rules for when things go wrong: silent and full hosts, bad set-ups, and `check`."""

from contextlib import ExitStack
from functools import partial
from typing import Any

from cloudprovider.sdk import (
    Finding,
    GroupSpec,
    MachineState,
    MisconfiguredError,
    NoCapacityError,
    TryAgainError,
)
from cloudprovider.sdk.conformance.lab import Lab, reference
from cloudprovider.sdk.conformance.verdicts import core_would


def _check(lab: Lab, *groups: GroupSpec[Any]) -> list[Finding]:
    """Return the errors that it finds."""
    with core_would("have `hotnode check` show this one error, with no fix, and lose the findings"):
        findings = list(lab.backend.check(list(groups)))
    for finding in findings:
        lab.assert_no_secret(f"{finding.problem} {finding.fix}")
    return [finding for finding in findings if finding.severity == "error"]


def _assert_one_line(error: Exception) -> None:
    with core_would("show an empty or broken line in Events and `hotnode status`"):
        assert str(error)
        assert "\n" not in str(error)


class FailureRules:
    @core_would("have `hotnode check` fail a set-up that works")
    def test_check_passes_a_working_group(self, lab: Lab) -> None:
        assert _check(lab, lab.subject.group) == []
        # As when all of its groups only adopt.
        _check(lab)

    @core_would("have `hotnode check` pass a set-up in which every launch fails")
    def test_check_names_the_fix_for_a_misconfigured_group(self, lab: Lab) -> None:
        errors = _check(lab, lab.need(lab.subject.misconfigured_group, "misconfigured_group"))
        assert errors
        assert all(error.problem and error.fix for error in errors)

    @core_would("have `hotnode check` end when it is needed most")
    def test_check_does_not_raise_for_a_full_or_silent_host(self, lab: Lab) -> None:
        subject = lab.subject
        lab.need(subject.silence or subject.oversized_group, "silence hook")
        if subject.oversized_group:
            _check(lab, subject.oversized_group)
        if subject.silence:
            with subject.silence(lab.placements()[0].host):
                _check(lab, subject.group)

    @core_would("change or stop machines whenever `hotnode check` runs, or the provider ends")
    def test_describe_check_and_close_change_nothing(self, lab: Lab) -> None:
        machine, visitor = lab.running(), lab.subject.backend(lab.cluster)
        before = lab.resources()
        lab.persist(partial(visitor.describe, lab.subject.group))
        visitor.check([lab.subject.group])
        visitor.close()
        assert lab.states(machine.name) == [MachineState.RUNNING]
        assert lab.resources() == before

    @core_would("fail to start while a host is down")
    def test_a_backend_can_be_made_while_its_hosts_are_silent(self, lab: Lab) -> None:
        silence = lab.need(lab.subject.silence, "silence hook")
        hosts = lab.persist(lab.backend.hosts)
        with ExitStack() as outage:
            for host in hosts:
                outage.enter_context(silence(host))
            backend = lab.connect()
        assert set(lab.persist(backend.hosts)) == set(hosts)

    @core_would("take a silent host's machines for gone, and make others in their place")
    def test_a_silent_host_is_never_taken_for_an_empty_one(self, lab: Lab) -> None:
        silence, launch = lab.need(lab.subject.silence, "silence hook"), lab.launch()
        machine, hosts = lab.running(launch), lab.persist(lab.backend.hosts)
        with silence(machine.host):
            lab.fails(TryAgainError, partial(lab.backend.list_machines, machine.host))
            # Any other outcome would tell the core that the machine does not exist.
            lab.fails(TryAgainError, partial(lab.backend.create, launch))
            lab.fails(TryAgainError, partial(lab.backend.delete, reference(machine)))
            with core_would("lose the use of every host when one goes silent"):
                for host in set(hosts) - {machine.host}:
                    assert lab.listing(host).machines == ()
        lab.listing(machine.host)

    @core_would("keep trying a full host instead of another, or leak what the attempt made")
    def test_a_full_host_raises_no_capacity_and_keeps_nothing(self, lab: Lab) -> None:
        group = lab.need(lab.subject.oversized_group, "oversized_group")
        before, launch = lab.resources(), lab.launch(group)
        _assert_one_line(lab.fails(NoCapacityError, partial(lab.backend.create, launch)))
        assert not lab.listed(launch.name)
        assert lab.resources() <= before

    @core_would("hide a bad set-up behind retries or a shortage, or leak what the attempt made")
    def test_a_bad_set_up_raises_misconfigured_and_keeps_nothing(self, lab: Lab) -> None:
        group = lab.need(lab.subject.misconfigured_group, "misconfigured_group")
        before = lab.resources()
        # It is as well if `describe` notices first.
        error = lab.fails(MisconfiguredError, lambda: lab.backend.create(lab.launch(group)))
        _assert_one_line(error)
        for host in lab.persist(lab.backend.hosts):
            assert lab.listing(host).machines == ()
        assert lab.resources() <= before
