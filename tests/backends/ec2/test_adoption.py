"""Adoption by the backend alone, under the example IAM policy."""

import shlex
from dataclasses import replace

import pytest

from cloudprovider.sdk import (
    GiB,
    MachineRef,
    MachineState,
    MisconfiguredError,
    RefusedError,
    Size,
    TryAgainError,
)
from tests.support.ec2 import REGION, ZONES
from tests.support.ec2_groups import group_of, instance_id, listed, running
from tests.support.ec2_iam import allows, example_statements

CONSENT = {"hotnode:adoptable": "lab"}
OWN = {"Name": "web 1", "team": "shop", **CONSENT}
RECORD = {"group": "pets", "step": ""}


@pytest.fixture(autouse=True)
def policy(ec2):
    ec2.aws.policy = example_statements()


@pytest.fixture
def find(ec2, backend):
    return lambda name, zone=ZONES[0]: backend.find_adoptee(zone, name, group_of(ec2.machine()))


@pytest.fixture
def machine(ec2, backend, find):
    """An adopted one."""
    found = find(ec2.by_hand(OWN)).machine
    backend.adopt(found, RECORD)
    return replace(found, record=RECORD)


def test_it_is_found_by_name_or_id_and_nothing_changes(ec2, backend, find):
    identity = ec2.by_hand(OWN)
    adoptee = find("web 1")
    assert find(identity) == adoptee
    assert (adoptee.machine.name, adoptee.machine.size) == (identity, Size(2, 8 * GiB))
    assert adoptee.machine.provider_id == f"aws:///{ZONES[0]}/{identity}"
    assert adoptee.changes == (f"add up to 19 hotnode:* tags to {identity}",)
    for name in "web", "web*", "web ?", "", "w" * 300, "i-0123456789abcdef0":
        assert find(name) is None
    assert find("web 1", ZONES[1]) is find(identity, ZONES[1]) is None
    assert (ec2.instance(identity).tags, listed(backend)) == (OWN, [])


@pytest.mark.parametrize("tags", [{}, {"hotnode:adoptable": "other"}])
def test_without_the_owners_tag_the_refusal_has_the_command_that_sets_it(ec2, find, tags):
    identity = ec2.by_hand({"Name": "web", **tags})
    with pytest.raises(RefusedError) as refusal:
        find("web")
    assert shlex.split(str(refusal.value).partition(": ")[2]) == [
        *("aws", "ec2", "create-tags", "--region", REGION, "--resources", identity),
        *("--tags", "Key=hotnode:adoptable,Value=lab"),
    ]


def test_a_namesake_in_any_zone_is_ambiguous_unless_it_is_terminated(ec2, find):
    first, second = ec2.by_hand(OWN), ec2.by_hand({"Name": "web 1"}, subnet=1)
    for zone in ZONES[:2]:
        with pytest.raises(RefusedError, match=f"2 instances are named web 1: .*{second}"):
            find("web 1", zone)
    ec2.aws.reclaim(second)
    assert find("web 1").machine.name == first
    assert find("web 1", ZONES[1]) is None
    ec2.aws.reclaim(first)
    for name in "web 1", first:
        with pytest.raises(RefusedError, match="is terminated"):
            find(name)


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ({"aws:autoscaling:groupName": "web"}, "in the Auto Scaling group web"),
        ({"hotnode:cluster": "other"}, "belongs to the cluster other"),
        ({"hotnode:cluster": "adopted:other"}, "belongs to the cluster other"),
        ({"hotnode:adoptable": "other"}, "must first tag it"),
        ({f"key{n}": "" for n in range(30)}, "no room .*: remove 2$"),
    ],
)
def test_a_refusal_also_holds_if_its_cause_comes_after_the_search(ec2, backend, find, tags, reason):
    found = find(ec2.by_hand(OWN)).machine
    ec2.aws.alter(found.name, tags=tags)
    with pytest.raises(RefusedError, match=reason):
        find(found.name)
    with pytest.raises(RefusedError, match=reason):
        backend.adopt(found, RECORD)
    assert ec2.instance(found.name).tags == OWN | tags


def test_one_that_we_launched_is_neither_adopted_nor_released(ec2, backend, find):
    made = running(backend, ec2.machine())
    ec2.aws.alter(instance_id(made), tags=CONSENT)
    with pytest.raises(RefusedError, match="launched by this cluster"):
        find(made.name)
    with pytest.raises(RefusedError, match="hotnode delete"):
        backend.release(made)
    assert listed(backend) == [made]


@pytest.mark.parametrize("action", ["CreateTags", "DeleteTags"])
def test_a_missing_permission_shows_before_anything_changes(ec2, find, action):
    ec2.fail(action, "UnauthorizedOperation", 403)
    with pytest.raises(MisconfiguredError, match=f"allow ec2:{action}"):
        find(ec2.by_hand(OWN))


def test_the_largest_record_fits_beside_the_most_tags_that_are_accepted(ec2, backend, find):
    identity = ec2.by_hand(OWN | {f"key{n}": "" for n in range(28)})
    ec2.aws.alter(identity, tags={"aws:cloudformation:stack-name": "web"})
    backend.adopt(find(identity).machine, dict.fromkeys("abcdefghijklmnop", ""))
    assert len(ec2.instance(identity).tags) == 50 + 1
    assert find(identity).changes == ()


def test_one_request_lists_both_kinds_of_machine(ec2, backend, connect, machine):
    made = running(backend, ec2.machine())
    for lister in backend, connect():
        before = len(ec2.requests("DescribeInstances"))
        assert lister.list_machines(ZONES[0]).machines == (machine, made)
        assert len(ec2.requests("DescribeInstances")) == before + 1


def test_it_is_resized_but_never_terminated_and_keeps_its_own_tags(ec2, backend, machine):
    backend.save_record(machine, RECORD | {"step": "stop", "later": "1"})
    assert [each.name for each in backend.types_for(machine, ["m5.xlarge"])] == ["m5.xlarge"]
    backend.stop(machine)
    backend.retype(machine, "m5.xlarge")
    backend.start(machine)
    assert backend.console_tail(machine)
    for provider_id in None, machine.provider_id:
        with pytest.raises(RefusedError, match="hotnode release"):
            backend.delete(MachineRef(machine.name, machine.host, provider_id))
    assert not ec2.requests("TerminateInstances")
    backend.release(machine)
    left = ec2.instance(machine.name)
    assert (left.state, left.type, left.tags) == ("running", "m5.xlarge", OWN)


def test_once_the_owners_tag_is_gone_it_can_only_be_released(ec2, backend, connect, machine):
    ec2.client.delete_tags(Resources=[machine.name], Tags=[{"Key": "hotnode:adoptable"}])
    assert listed(connect()) == [machine]
    with pytest.raises(RefusedError, match="aws ec2 create-tags"):
        backend.types_for(machine, ["m5.xlarge"])
    for _ in range(2):
        backend.release(machine)
    assert ec2.instance(machine.name).tags == {"Name": "web 1", "team": "shop"}


def test_one_that_its_owner_terminates_is_listed_as_such_and_can_be_let_go(ec2, backend, machine):
    ec2.aws.reclaim(machine.name)
    assert [each.state for each in listed(backend)] == [MachineState.TERMINATED]
    backend.delete(MachineRef(machine.name, machine.host))
    backend.release(machine)
    assert listed(backend) == []


def test_a_clone_is_not_adopted_until_it_is_asked_for(ec2, backend, connect, find, machine):
    clone = ec2.by_hand(ec2.instance(machine.name).tags)
    assert listed(connect()) == [machine]
    adoptee = find(clone)
    assert adoptee.changes
    backend.adopt(adoptee.machine, {"group": "other"})
    records = {each.name: each.record for each in listed(connect())}
    assert records == {machine.name: RECORD, clone: {"group": "other"}}


def test_stale_reads_do_not_hide_it_after_adoption(ec2, backend, connect, machine):
    assert listed(backend) == [machine]
    ec2.aws.stale_tags[machine.name] = OWN
    assert (listed(connect()), listed(backend)) == ([], [machine])
    backend.save_record(machine, RECORD | {"step": "stop"})
    backend.stop(machine)
    [seen] = listed(backend)
    assert (seen.state, seen.record["step"]) == (MachineState.STOPPED, "stop")
    with pytest.raises(RefusedError):
        backend.delete(MachineRef(machine.name, machine.host))


def test_stale_reads_do_not_bring_it_back_after_release(ec2, backend, connect, machine):
    ec2.aws.stale_tags[machine.name] = ec2.instance(machine.name).tags
    backend.release(machine)
    assert (listed(connect()), listed(backend)) == ([machine], [])
    with pytest.raises(RefusedError):
        backend.save_record(machine, RECORD)
    connect().release(machine)
    assert ec2.instance(machine.name).tags == OWN
    backend.adopt(machine, RECORD | {"group": "other"})
    assert [each.record["group"] for each in listed(backend)] == ["other"]


def test_after_the_lag_only_the_tags_count(ec2, connect, find):
    backend, found = connect(lag=0), find(ec2.by_hand(OWN)).machine
    backend.adopt(found, RECORD)
    ec2.client.delete_tags(Resources=[found.name])
    assert listed(backend) == []


def test_release_undoes_an_adoption_that_was_not_answered_and_does_not_show(ec2, backend, find):
    found = find(ec2.by_hand(OWN)).machine
    ec2.aws.stale_tags[found.name] = OWN
    ec2.fail("CreateTags", "InternalError", 500, after=True)
    with pytest.raises(TryAgainError):
        backend.adopt(found, RECORD)
    assert ec2.instance(found.name).tags != OWN
    backend.release(found)
    assert ec2.instance(found.name).tags == OWN


def test_the_first_release_neither_lists_it_nor_is_allowed_to_touch_it(ec2, machine):
    # Release 0.1.0 finds instances by this filter alone, and its policy has only this condition.
    wanted = [{"Name": "tag:hotnode:cluster", "Values": ["lab"]}]
    assert not ec2.client.describe_instances(Filters=wanted)["Reservations"]
    older = [each for each in example_statements() if "adopt" not in str(each)]
    for action in "TerminateInstances", "StopInstances", "CreateTags":
        assert allows(older, action, {"hotnode:cluster": "lab"}, {})
        assert not allows(older, action, ec2.instance(machine.name).tags, {})


@pytest.mark.parametrize(
    ("action", "request_tags"),
    [
        ("TerminateInstances", {}),
        ("CreateTags", {"hotnode:cluster": "lab"}),
        ("CreateTags", {"Name": "mine"}),
        ("DeleteTags", {"hotnode:adoptable": None}),
        ("DeleteTags", {}),
    ],
)
def test_the_policy_gives_no_way_to_terminate_it_or_to_change_its_own_tags(action, request_tags):
    for tags in OWN, OWN | {"hotnode:cluster": "adopted:lab"}:
        assert not allows(example_statements(), action, tags, request_tags)


def test_the_policy_allows_nothing_on_an_instance_that_is_not_tagged_for_the_cluster():
    statements = example_statements()
    actions = {action for each in statements if "Condition" in each for action in each["Action"]}
    actions.remove("ec2:RunInstances")
    for action in actions:
        for tags in {}, {"hotnode:adoptable": "other"}:
            mark = {"hotnode:cluster": "adopted:lab"}
            assert not allows(statements, action.removeprefix("ec2:"), tags, mark)
