from dataclasses import replace
from fnmatch import fnmatchcase

import pytest

from cloudprovider.preflight.trial_config import trial_cluster
from cloudprovider.sdk import MachineRef
from providers.ec2 import Ec2Machine
from tests.support.ec2 import ARM_IMAGE, IMAGE, REGION, ZONES
from tests.support.ec2_groups import group_of, running
from tests.support.ec2_iam import example_statements
from tests.support.provider import Provider, hotnode


def report(backend, *groups):
    return [f"{each.severity}: {each.problem}: {each.fix}" for each in backend.check(groups)]


def test_a_sound_group_has_no_findings(ec2, backend):
    keys = ec2.machine(subnets=ec2.subnets, market="spot-or-on-demand")
    assert report(backend, group_of(keys, types=["m5.xlarge"])) == []


@pytest.mark.parametrize(
    ("keys", "types", "expected"),
    [
        ({"instanceType": "m5.imaginary"}, [], "error: group burst: the region has no instance"),
        ({"image": ARM_IMAGE}, [], "is for arm64"),
        ({"subnets": ["subnet-0bad"]}, [], "subnet-0bad"),
        ({"launchTemplate": "absent"}, [], "InvalidLaunchTemplateName"),
        ({"securityGroups": []}, [], "warning: group burst: its instances get the VPC's default"),
        ({}, ["m6g.large"], "m6g.large cannot run the group's x86_64 image: remove it"),
        ({}, ["m5.imaginary"], "no instance type m5.imaginary: remove it from resize.types"),
    ],
)
def test_a_fault_in_a_group_is_one_finding(ec2, backend, keys, types, expected):
    [finding] = report(backend, group_of(ec2.machine(**keys), types=types))
    assert expected in finding


def test_subnets_that_are_small_or_in_another_vpc_are_found(ec2, backend):
    vpc = ec2.client.create_vpc(CidrBlock="10.1.0.0/16")["Vpc"]["VpcId"]
    small = ec2.client.create_subnet(VpcId=vpc, CidrBlock="10.1.0.0/28", AvailabilityZone=ZONES[0])
    subnets = [ec2.subnets[0], small["Subnet"]["SubnetId"]]
    addresses, vpcs = report(backend, group_of(ec2.machine(subnets=subnets)))
    assert "has 11 free addresses" in addresses
    assert "different VPCs" in vpcs


@pytest.mark.parametrize(
    ("hosts", "expected"),
    [
        (["kvm1"], "error: group burst: the region has no zone kvm1: choose hosts from eu-west-1a"),
        (ZONES[1:], "error: group burst: none of its subnets is in eu-west-1b or eu-west-1c"),
        (ZONES[:2], "warning: group burst: none of its subnets is in eu-west-1b, so nothing"),
    ],
)
def test_hosts_must_be_zones_with_a_subnet(ec2, backend, hosts, expected):
    [finding] = report(backend, group_of(ec2.machine(), hosts=tuple(hosts)))
    assert expected in finding


def test_a_group_of_adopted_instances_has_only_its_types_checked(ec2, backend):
    group = group_of(ec2.machine(), types=["m6g.large", "m5.imaginary"])
    [finding] = report(backend, replace(group, machine=Ec2Machine.model_construct()))
    assert "no instance type m5.imaginary" in finding


def test_a_missing_permission_is_named(ec2, backend):
    ec2.fail("RunInstances", "UnauthorizedOperation", 403)
    [finding] = report(backend, group_of(ec2.machine()))
    assert "allow ec2:RunInstances" in finding


def test_missing_credentials_are_one_finding_and_are_looked_for_again(ec2, backend, monkeypatch):
    with monkeypatch.context() as without:
        without.delenv("AWS_ACCESS_KEY_ID")
        without.delenv("AWS_SECRET_ACCESS_KEY")
        [finding] = report(backend, group_of(ec2.machine()))
    assert "Unable to locate credentials" in finding
    assert report(backend, group_of(ec2.machine())) == []


def test_an_unknown_profile_is_one_finding(connect):
    [finding] = report(connect(profile="absent"))
    assert "profile (absent) could not be found" in finding


@pytest.mark.parametrize(
    ("keys", "expected"),
    [({}, "InvalidAMIID.NotFound"), ({"resize": {"maxCpu": 8}}, "use resize: {mode: restart")],
)
def test_the_command_reports_a_missing_image_and_hotplug(ec2, tmp_path, keys, expected):
    group = {"backend": "aws", "maxSize": 1, "machine": ec2.machine(image="ami-0bad"), **keys}
    config = {"backends": {"aws": {"type": "ec2", "region": REGION}}, "groups": {"burst": group}}
    result = hotnode("check", "--config", Provider(tmp_path, config).config_file)
    assert result.returncode != 0
    assert expected in " ".join((result.stdout + result.stderr).split())


def test_the_iam_policy_allows_exactly_the_calls_that_are_made(ec2, connect):
    backend = connect(interruption_queue=ec2.sqs.create_queue().name)
    data = {"InstanceType": "m5.large", "ImageId": IMAGE}
    ec2.client.create_launch_template(LaunchTemplateName="nodes", LaunchTemplateData=data)
    keys = {"launchTemplate": "nodes", "subnets": ec2.subnets, "market": "spot-or-on-demand"}
    backend.check([group_of(keys)])
    running(backend, keys, name="spot")
    machine = running(backend, keys, placement=-1)
    backend.save_record(machine, machine.record)
    backend.console_tail(machine)
    backend.reboot(machine)
    backend.types_for(machine, ["m5.xlarge"])
    backend.stop(machine)
    backend.retype(machine, "m5.xlarge")
    backend.start(machine)
    backend.delete(MachineRef(machine.name, machine.host))
    backend.find_adoptee(ZONES[0], ec2.by_hand({"hotnode:adoptable": "lab"}), group_of(keys))

    statements = {each["Sid"]: each for each in example_statements()}
    allowed = {action for each in statements.values() for action in each["Action"]}
    assert allowed == {
        f"{'sqs' if {'QueueUrl', 'QueueName'} & parameters.keys() else 'ec2'}:{action}"
        for action, parameters in ec2.calls
    }

    # The policy lets a launch make only what carries the mark, so all of that must be tagged.
    marked = statements["LaunchOnlyWithOurMark"]
    spot = ec2.requests("RunInstances")[0]
    [(condition, (cluster, trials))] = marked["Condition"]["StringLike"].items()
    assert fnmatchcase(trial_cluster(cluster), trials)
    tagged = {
        spot[f"{key.partition('.Tag.')[0]}.ResourceType"]
        for key, value in spot.items()
        if f"aws:RequestTag/{value}" == condition and spot[key.replace("Key", "Value")] == cluster
    }
    assert tagged == {arn.split(":")[-1].removesuffix("/*") for arn in marked["Resource"]}
