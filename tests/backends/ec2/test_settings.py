import re

import pytest

from cloudprovider.sdk import GiB, GroupSpec, ResizeMode, ResizeSpec, Size
from providers.ec2 import Ec2Backend, Ec2Machine, Ec2Settings
from tests.support.ec2_groups import group_of

MACHINE = {"instanceType": "m5.large", "image": "ami-0abc", "subnets": ["subnet-1"]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"image": None, "subnets": []}, "give image and subnets, or a launchTemplate"),
        ({"instanceType": "large"}, "not an instance type such as m5.large"),
        ({"instanceTypes": ["m5a.large"]}, "instanceType or instanceTypes, not both"),
        ({"instanceType": None, "instanceTypes": []}, "give instanceType"),
        ({"instanceType": None, "instanceTypes": ["large"]}, "not an instance type"),
        ({"image": "debian-12"}, "not an image ID"),
        ({"subnets": ["private-a"]}, "not a subnet ID"),
        ({"securityGroups": ["nodes"]}, "not a security group ID"),
        ({"launchTemplateVersion": "2"}, "needs a launchTemplate"),
        ({"launchTemplate": "x", "launchTemplateVersion": "latest"}, "$Default or $Latest"),
        ({"tags": {"hotnode:cluster": "other"}}, "reserved prefix"),
        ({"tags": {"AWS:x": ""}}, "reserved prefix"),
        ({"tags": {"note": "x" * 257}}, "up to 256"),
    ],
)
def test_a_bad_machine_section_is_explained(changes, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        Ec2Machine.model_validate(MACHINE | changes)


def test_a_zone_is_not_taken_for_a_region():
    with pytest.raises(ValueError, match="not a region"):
        Ec2Settings(region="eu-west-1a")


@pytest.mark.parametrize(
    ("queue", "message"),
    [
        ("arn:aws:sqs:eu-west-1:123456789012:lab", "not the name or URL of a standard SQS queue"),
        ("lab.fifo", "not the name or URL of a standard SQS queue"),
        ("", "not the name or URL"),
        ("https://sqs.us-east-1.amazonaws.com/123456789012/lab", "use a queue in eu-west-1"),
    ],
)
def test_a_queue_that_cannot_work_is_explained(queue, message):
    with pytest.raises(ValueError, match=message):
        Ec2Settings(region="eu-west-1", interruption_queue=queue)


def test_hotplug_is_refused_with_the_reason_and_the_alternative():
    resize = ResizeSpec(mode=ResizeMode.HOTPLUG, max_cpu=8)
    group = GroupSpec(name="burst", machine=Ec2Machine.model_validate(MACHINE), resize=resize)
    with pytest.raises(ValueError, match=r"cannot add .* running instance.*mode: restart"):
        Ec2Backend.validate_group(group)


def test_a_size_beside_the_instance_type_is_refused():
    with pytest.raises(ValueError, match="remove cpu and memory"):
        Ec2Backend.validate_group(group_of(MACHINE, size=Size(2, 8 * GiB)))


def test_a_group_of_only_spot_instances_cannot_be_resizable():
    with pytest.raises(ValueError, match="spot instance cannot change type"):
        Ec2Backend.validate_group(group_of(MACHINE | {"market": "spot"}, types=["m5.xlarge"]))
