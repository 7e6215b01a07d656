import re
from pathlib import Path

import pytest
from moto.events.models import EventPattern

from cloudprovider.sdk import (
    MisconfiguredError,
    NoCapacityError,
    NoticeKind,
    Notices,
    TryAgainError,
)
from tests.support.ec2 import ZONES
from tests.support.ec2_groups import group_of, instance_id, launch_of, running, with_types
from tests.support.ec2_queues import event, rebalance_advice, scheduled_change, spot_warning

UNKNOWN = "i-0123456789abcdef0"


@pytest.fixture
def queue(ec2):
    return ec2.sqs.create_queue()


@pytest.fixture
def backend(connect, queue):
    return connect(interruption_queue=queue.name)


@pytest.fixture
def machine(ec2, backend):
    return running(backend, ec2.machine(market="spot"))


def warned(backend):
    return [notice.provider_id for notice in backend.receive_notices()]


def test_without_a_queue_there_is_nothing_and_nobody_is_asked(ec2, connect):
    backend = connect()
    assert isinstance(backend, Notices)
    assert not backend.receive_notices()
    assert ec2.calls == []


@pytest.mark.parametrize(
    ("make", "kind", "words"),
    [
        (spot_warning, NoticeKind.INTERRUPTION, "within two minutes"),
        (rebalance_advice, NoticeKind.ADVICE, "risk of interruption"),
        (scheduled_change, NoticeKind.ADVICE, "RETIREMENT_SCHEDULED for Sat, 05 Jun 2027"),
    ],
)
def test_a_notice_comes_until_acknowledged(connect, backend, queue, machine, make, kind, words):
    queue.send(make(instance_id(machine)))
    [notice] = backend.receive_notices()
    assert (notice.provider_id, notice.kind) == (machine.provider_id, kind)
    assert words in notice.message

    queue.redeliver()
    restarted = connect(interruption_queue=queue.name)
    [again] = restarted.receive_notices()
    restarted.acknowledge(again)
    assert queue.bodies() == []
    backend.acknowledge(notice)  # Late, and harmless.


def test_a_warning_that_is_delivered_twice_is_acknowledged_twice(backend, queue, machine):
    queue.send(*2 * [spot_warning(instance_id(machine))])
    for left, notice in zip([1, 0], backend.receive_notices(), strict=True):
        backend.acknowledge(notice)
        assert len(queue.bodies()) == left


def test_a_queues_url_only_names_it_to_the_endpoint(ec2, connect, queue, machine):
    url = "http://127.0.0.1:1/123456789012/" + queue.name
    queue.send(spot_warning(instance_id(machine)))
    assert warned(connect(interruption_queue=url)) == [machine.provider_id]
    assert not ec2.requests("GetQueueUrl")


def test_what_is_not_about_our_instances_is_dropped_and_holds_nothing_up(
    ec2, connect, backend, queue, machine
):
    ours = instance_id(machine)
    others = [
        ec2.by_hand({"Name": "pet"}),
        ec2.by_hand(ec2.instance(ours).tags),
        instance_id(running(connect("other"), ec2.machine(market="spot"))),
    ]
    queue.send(
        *map(spot_warning, [*others, "", "i-*", "vol-0abc1234", 7, None]),
        *("not JSON", "null", "[]", "{}", "[" * 100_000, "1" * 5000),
        spot_warning(ours) | {"detail": "text"},
        spot_warning(ours) | {"source": "my.app"},
        event("aws.ec2", "EC2 Instance State-change Notification", {"instance-id": ours}),
        scheduled_change(ours, statusCode="closed"),
        scheduled_change(ours, eventTypeCategory="issue"),
        scheduled_change(affectedEntities=[None, {}, {"entityValue": []}]),
        spot_warning(ours),
    )
    [notice] = backend.receive_notices()
    backend.acknowledge(notice)
    assert (notice.provider_id, queue.bodies()) == (machine.provider_id, [])


def test_a_warning_for_an_instance_that_is_gone_is_dropped(ec2, backend, queue, machine):
    ec2.aws.reclaim(instance_id(machine))
    queue.send(spot_warning(instance_id(machine)))
    assert (warned(backend), queue.bodies()) == ([], [])


@pytest.mark.parametrize("unseen", ["instance", "tags"])
def test_a_warning_waits_for_an_instance_that_reads_do_not_show_yet(ec2, backend, queue, unseen):
    ec2.aws.hide_new = unseen == "instance"
    machine = backend.create(launch_of(backend, group_of(ec2.machine())))
    ec2.aws.stale_tags = {instance_id(machine): {}}
    queue.send(spot_warning(instance_id(machine)))
    assert warned(backend) == []
    ec2.aws.reveal()
    ec2.aws.stale_tags = {}
    queue.redeliver()
    assert warned(backend) == [machine.provider_id]


def test_a_warning_for_an_instance_that_never_shows_is_dropped_after_the_lag(connect, queue):
    queue.send(spot_warning(UNKNOWN))
    assert (warned(connect(interruption_queue=queue.name, lag=0)), queue.bodies()) == ([], [])


def test_an_event_about_several_instances_stays_until_each_is_dealt_with(
    ec2, backend, queue, machine
):
    second = running(backend, ec2.machine(), name="burst-2")
    queue.send(scheduled_change(instance_id(machine), instance_id(second), ec2.by_hand({"a": "b"})))
    for left, notice in zip([1, 0], backend.receive_notices(), strict=True):
        backend.acknowledge(notice)
        assert len(queue.bodies()) == left


def test_a_zones_outage_delays_only_its_own_warnings(ec2, backend, queue, machine):
    healthy = running(backend, ec2.machine(subnets=ec2.subnets[1:]), name="burst-2")
    queue.send(spot_warning(instance_id(machine)), spot_warning(instance_id(healthy)))
    with ec2.outage(ZONES[0], spreads=True):
        [notice] = backend.receive_notices()
    assert notice.provider_id == healthy.provider_id
    backend.acknowledge(notice)
    queue.redeliver()
    assert warned(backend) == [machine.provider_id]


@pytest.mark.parametrize(("make", "avoided"), [(spot_warning, [0]), (rebalance_advice, [])])
def test_only_a_warning_closes_that_spot_type_in_that_zone(ec2, connect, queue, make, avoided):
    backend = connect(interruption_queue=queue.name, lag=0, launch_rate=100)
    keys = ec2.machine(subnets=ec2.subnets[:2], market="spot-or-on-demand")
    keys = with_types(keys, "m5.large", "m5a.large")
    queue.send(make(instance_id(running(backend, keys))))
    backend.receive_notices()

    def is_refused(index):
        try:
            backend.create(launch_of(backend, group_of(keys), f"next-{index}", index))
        except NoCapacityError as error:
            return f"reclaiming spot m5.large in {ZONES[0]}" in str(error)
        return False

    assert list(filter(is_refused, range(8))) == avoided


@pytest.mark.parametrize(
    ("code", "error"),
    [("RequestThrottled", TryAgainError), ("AccessDenied", MisconfiguredError)],
)
def test_a_queue_that_cannot_be_read_raises(ec2, backend, code, error):
    ec2.fail("ReceiveMessage", code, 403)
    with pytest.raises(error, match=code):
        backend.receive_notices()


def test_check_tries_the_queue_and_hides_no_message(backend, queue, machine):
    queue.send(spot_warning(instance_id(machine)))
    assert backend.check([]) == []
    assert warned(backend) == [machine.provider_id]


@pytest.mark.parametrize(
    "action", ["GetQueueUrl", "GetQueueAttributes", "ReceiveMessage", "DeleteMessage"]
)
def test_check_names_a_missing_permission(ec2, backend, action):
    ec2.fail(action, "AccessDenied", 403)
    [finding] = backend.check([])
    assert (finding.severity, finding.fix.split(",")[0]) == ("error", f"allow sqs:{action}")


def test_check_finds_a_missing_queue_and_then_its_missing_policy(ec2, connect):
    backend = connect(interruption_queue="bare")
    [finding] = backend.check([])
    assert (finding.severity, "correct interruptionQueue" in finding.fix) == ("error", True)
    ec2.sqs.create_queue("bare", policy=False)
    [finding] = backend.check([])
    assert (finding.severity, "EventBridge" in finding.problem) == ("warning", True)


def test_the_manuals_rules_match_the_events_that_are_read():
    manual = (Path(__file__).parents[3] / "docs/ec2.md").read_text()
    rules = [EventPattern.load(text) for text in re.findall(r"^rule \w+ '([^']+)'", manual, re.M)]
    for make in spot_warning, rebalance_advice, scheduled_change:
        assert sum(rule.matches_event(make(UNKNOWN)) for rule in rules) == 1
    other = event("aws.ec2", "EC2 Instance State-change Notification", {"instance-id": UNKNOWN})
    assert not any(rule.matches_event(other) for rule in rules)
