"""The rules of `Notices`."""

from functools import partial

from cloudprovider.sdk import Machine, Notice, NoticeKind, Notices
from cloudprovider.sdk.conformance.lab import Lab, with_protocol
from cloudprovider.sdk.conformance.verdicts import core_would


def _warned(lab: Lab) -> Machine:
    with_protocol(Notices, lab.backend)
    warn, machine = lab.need(lab.subject.warn, "warn hook"), lab.running()
    warn(machine)
    return machine


def _interruptions(source: Notices, machine: Machine) -> list[Notice]:
    wanted = machine.provider_id, NoticeKind.INTERRUPTION
    return [each for each in source.receive_notices() if (each.provider_id, each.kind) == wanted]


class NoticeRules:
    @core_would("drain and replace a healthy node, or keep reporting that it cannot read notices")
    def test_a_machine_that_nothing_threatens_gets_no_interruption(self, lab: Lab) -> None:
        source = with_protocol(Notices, lab.backend)
        assert not lab.persist(partial(_interruptions, source, lab.running()))

    @core_would("not replace a machine before the platform takes it away")
    def test_a_warning_comes_until_it_is_acknowledged(self, lab: Lab) -> None:
        machine = _warned(lab)
        receive = partial(_interruptions, with_protocol(Notices, lab.backend), machine)
        first = lab.until(receive, "an interruption with the machine's provider ID")[0]
        lab.assert_no_secret(first.message)
        restarted = with_protocol(Notices, lab.connect())
        receive = partial(_interruptions, restarted, machine)
        with core_would("lose a warning if it is killed before it has acted on it"):
            pending = lab.until(receive, "it to come again")

        def is_quiet() -> bool:
            for notice in pending:
                restarted.acknowledge(notice)
            pending[:] = receive()
            return not pending

        with core_would("read the same warning again and again, without a pause"):
            lab.until(is_quiet, "it to stop coming")

    @core_would("be sent other clusters' warnings, which it never acknowledges, again and again")
    def test_another_cluster_gets_no_notice_of_a_machine(self, lab: Lab) -> None:
        machine = _warned(lab)
        assert not lab.persist(
            partial(_interruptions, with_protocol(Notices, lab.stranger()), machine)
        )
