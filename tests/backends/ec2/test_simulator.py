"""The simulator refuses what AWS refuses. Plain moto would pass none of these."""

import pytest
from botocore.exceptions import ClientError

from tests.support.ec2 import ARM_IMAGE, IMAGE
from tests.support.waiting import until


@pytest.fixture
def run(ec2):
    def run(**changes):
        request = {"ImageId": IMAGE, "InstanceType": "m5.large", "SubnetId": ec2.subnets[0]}
        reply = ec2.client.run_instances(**{"MinCount": 1, "MaxCount": 1, **request, **changes})
        return reply["Instances"][0]["InstanceId"]

    return run


def refused(code):
    return pytest.raises(ClientError, match=rf"\({code}\)")


def describe(ec2, instance):
    return ec2.client.describe_instances(InstanceIds=[instance])["Reservations"][0]["Instances"][0]


def reach(ec2, instance, state):
    until(lambda: describe(ec2, instance)["State"]["Name"] == state, state)
    return instance


def stopped(ec2, instance):
    ec2.client.stop_instances(InstanceIds=[reach(ec2, instance, "running")])
    return reach(ec2, instance, "stopped")


def test_a_client_token_makes_one_instance_in_each_zone(ec2, run):
    first = run(ClientToken="once")
    assert run(ClientToken="once") == first
    with refused("IdempotentParameterMismatch"):
        run(ClientToken="once", InstanceType="m5.xlarge")
    assert run(ClientToken="once", SubnetId=ec2.subnets[1]) != first
    ec2.client.terminate_instances(InstanceIds=[first])
    reach(ec2, first, "terminated")
    with refused("IdempotentInstanceTerminated"):
        run(ClientToken="once")


def test_a_shortage_is_a_500_that_still_binds_the_token(ec2, run):
    ec2.aws.is_full = lambda kind, zone, market: kind == "m5.large"
    with refused("InsufficientInstanceCapacity") as failure:
        run(ClientToken="once")
    assert failure.value.response["ResponseMetadata"]["HTTPStatusCode"] == 500
    with refused("IdempotentParameterMismatch"):
        run(ClientToken="once", InstanceType="m5.xlarge")


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"ClientToken": "x" * 65}, "InvalidParameterValue"),
        ({"UserData": "x" * 16385}, "InvalidParameterValue"),
        ({"InstanceType": "m5.imaginary"}, "InvalidParameterValue"),
        ({"ImageId": ARM_IMAGE}, "InvalidParameterValue"),
        ({"ImageId": "ami-0bad"}, "InvalidAMIID.NotFound"),
        (
            {"TagSpecifications": [{"ResourceType": "instance", "Tags": [{"Key": "aws:x"}]}]},
            "InvalidParameterValue",
        ),
    ],
)
def test_a_bad_launch_makes_nothing(ec2, run, changes, code):
    with refused(code):
        run(**changes)
    assert ec2.aws.instances() == []


def test_a_launch_makes_as_many_as_it_may(ec2, run):
    run(MaxCount=3)
    assert len(ec2.aws.instances()) == 3


def test_only_a_stopped_instance_changes_type_and_only_to_one_that_fits(ec2, run):
    def retype(name):
        ec2.client.modify_instance_attribute(InstanceId=instance, InstanceType={"Value": name})

    instance = reach(ec2, run(), "running")
    with refused("IncorrectInstanceState"):
        retype("m5.xlarge")
    stopped(ec2, instance)
    for name in "m6g.large", "m5.imaginary":
        with refused("InvalidInstanceAttributeValue"):
            retype(name)
    retype("m5.xlarge")
    assert describe(ec2, instance)["InstanceType"] == "m5.xlarge"


def test_states_take_time_and_termination_is_final(ec2, run):
    ec2.aws.transition_time = float("inf")
    instance = run()
    assert describe(ec2, instance)["State"]["Name"] == "pending"
    with refused("IncorrectInstanceState"):
        ec2.client.stop_instances(InstanceIds=[instance])
    ec2.client.terminate_instances(InstanceIds=[instance])
    assert describe(ec2, instance)["State"]["Name"] == "shutting-down"
    with refused("IncorrectInstanceState"):
        ec2.client.start_instances(InstanceIds=[instance])


def test_spot_cannot_stop_and_a_protected_instance_cannot_end(ec2, run):
    with refused("UnsupportedOperation"):
        stopped(ec2, run(InstanceMarketOptions={"MarketType": "spot"}))
    with refused("OperationNotPermitted"):
        ec2.client.terminate_instances(InstanceIds=[run(DisableApiTermination=True)])


def test_a_start_can_be_accepted_and_then_fail(ec2, run):
    instance = stopped(ec2, run())
    ec2.aws.is_full, ec2.aws.starts_fail_late = lambda *_: True, True
    ec2.client.start_instances(InstanceIds=[instance])
    reason = describe(ec2, reach(ec2, instance, "stopped"))["StateReason"]
    assert reason["Code"] == "Server.InsufficientInstanceCapacity"


def test_new_instances_and_tags_can_stay_unseen(ec2, run):
    old = run()
    ec2.aws.hide_new = ec2.aws.hold_tags = True
    new = run()
    ec2.client.create_tags(Resources=[old], Tags=[{"Key": "a", "Value": "b"}])
    assert len(ec2.client.describe_instances()["Reservations"]) == 1
    assert not describe(ec2, old).get("Tags")
    with refused("InvalidInstanceID.NotFound"):
        ec2.client.terminate_instances(InstanceIds=[new])
    ec2.aws.reveal()
    assert len(ec2.client.describe_instances()["Reservations"]) == 2
    assert describe(ec2, old)["Tags"] == [{"Key": "a", "Value": "b"}]


def test_only_the_users_tags_count_and_naming_none_deletes_them_all(ec2, run):
    instance = run()
    ec2.aws.alter(instance, tags={"aws:cloudformation:stack-name": "web"})
    ec2.client.create_tags(Resources=[instance], Tags=[{"Key": f"k{n}"} for n in range(50)])
    with refused("TagLimitExceeded"):
        ec2.client.create_tags(Resources=[instance], Tags=[{"Key": "more"}])
    ec2.client.delete_tags(Resources=[instance], Tags=[{"Key": "k0"}, {"Key": "k1", "Value": "x"}])
    assert ec2.instance(instance).tags.keys() & {"k0", "k1"} == {"k1"}
    ec2.client.delete_tags(Resources=[instance])
    assert list(ec2.instance(instance).tags) == ["aws:cloudformation:stack-name"]


def test_stale_tags_are_shown_and_filtered_on(ec2):
    instance = ec2.by_hand({"a": "new"})
    ec2.aws.stale_tags[instance] = {"a": "old"}
    assert describe(ec2, instance)["Tags"] == [{"Key": "a", "Value": "old"}]
    wanted = [{"Name": "tag:a", "Values": ["new"]}]
    assert not ec2.client.describe_instances(Filters=wanted)["Reservations"]
    assert ec2.instance(instance).tags == {"a": "new"}


def test_listings_have_limits(ec2, run):
    with refused("InvalidParameterValue"):
        ec2.client.describe_instances(MaxResults=1001)
    with refused("FilterLimitExceeded"):
        ec2.client.describe_instances(Filters=[{"Name": "instance-id", "Values": ["i-1"] * 201}])
    run(), run()
    ec2.aws.page_limit = 1
    assert ec2.client.describe_instances(MaxResults=1000)["NextToken"]
