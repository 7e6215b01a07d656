"""`hotnode init ec2`."""

import pytest
import yaml

from tests.support.ec2 import ARM_IMAGE, IMAGE, REGION
from tests.support.provider import hotnode_in_process


@pytest.fixture
def init(connect, tmp_path):
    def init(*arguments):
        file = tmp_path / "hotnode.yaml"
        command = "init", "ec2", REGION, "--no-kubernetes", "--force", "-c", file
        result = hotnode_in_process(*command, *arguments)
        if result.returncode == 0:
            check = hotnode_in_process("check", "-c", file)
            assert check.returncode == 0, check.stdout + check.stderr
            result.text = file.read_text()
            result.group = yaml.safe_load(result.text)["groups"]["workers"]
        return result

    return init


def test_it_finds_the_image_and_the_subnets_and_only_reads(ec2, init):
    for image, name in (IMAGE, "database"), (ARM_IMAGE, "k8s-node"):
        ec2.aws.moto.amis[image].name = name
    result = init()
    machine = {"instanceType": "m7g.large", "image": ARM_IMAGE, "subnets": ec2.subnets}
    assert result.group["machine"] == machine
    assert result.group["resize"]["types"][:2] == ["m7g.large", "m7g.xlarge"]
    assert f"{ec2.security_group} (nodes)" in result.text
    assert "Set securityGroups" in result.stderr
    assert all(c.action.startswith("Describe") or "DryRun" in c.parameters for c in ec2.calls)


def test_it_does_not_guess_between_vpcs_and_needs_only_the_providers_rights(ec2, init):
    vpc = ec2.client.create_vpc(CidrBlock="10.1.0.0/16")["Vpc"]["VpcId"]
    subnet = ec2.client.create_subnet(
        VpcId=vpc, CidrBlock="10.1.0.0/24", AvailabilityZone=f"{REGION}a"
    )["Subnet"]["SubnetId"]
    ec2.fail("DescribeSecurityGroups", "UnauthorizedOperation", 403)
    assert vpc in init().stderr.partition("choose a VPC with --set vpc=ID")[2]
    chosen = init("--image", IMAGE, "--set", f"vpc={vpc}", "--set", "instanceType=c5.xlarge")
    machine = {"instanceType": "c5.xlarge", "image": IMAGE, "subnets": [subnet]}
    assert chosen.group["machine"] == machine

    tags = [{"Key": "kubernetes.io/cluster/lab", "Value": "shared"}]
    ec2.client.create_tags(Resources=ec2.subnets[:1], Tags=tags)
    machine = init("--set", f"securityGroups={ec2.security_group}").group["machine"]
    assert (machine["subnets"], machine["securityGroups"]) == (ec2.subnets, [ec2.security_group])


def test_what_cannot_work_is_refused(ec2, init):
    assert "cannot run" in init("--image", IMAGE, "--set", "instanceType=m6g.large").stderr
    ec2.aws.moto.amis.clear()
    assert "give a node image with --image" in init().stderr
