import base64
import gzip
import secrets
from dataclasses import replace

import pytest

from cloudprovider.sdk import (
    GiB,
    MachineRef,
    MachineState,
    MisconfiguredError,
    NoCapacityError,
    RefusedError,
    Size,
    TryAgainError,
)
from providers.ec2.launch.pacing import Pacer
from tests.support.ec2 import IMAGE, ZONES
from tests.support.ec2_groups import group_of, instance_id, launch_of, listed, running
from tests.support.waiting import until


@pytest.fixture
def launch(ec2, backend):
    return launch_of(backend, group_of(ec2.machine()))


def test_an_instance_is_marked_locked_down_and_given_its_user_data(ec2, backend):
    keys = ec2.machine(tags={"kubernetes.io/cluster/lab": "owned"})
    machine = running(backend, keys, user_data="#cloud-config\n# é\n")
    [instance], [request] = ec2.aws.instances(), ec2.requests("RunInstances")
    assert machine.provider_id == f"aws:///{ZONES[0]}/{instance.id}"
    assert instance.user_data.decode() == "#cloud-config\n# é\n"
    assert instance.tags["kubernetes.io/cluster/lab"] == "owned"
    assert request["MetadataOptions.HttpTokens"] == "required"
    assert request["MetadataOptions.HttpPutResponseHopLimit"] == "1"
    assert not ec2.requests("CreateTags")


def test_long_user_data_is_compressed_and_too_long_is_refused(ec2, backend, launch):
    backend.create(replace(launch, user_data="# words\n" * 4000))
    assert gzip.decompress(ec2.aws.instances()[0].user_data) == b"# words\n" * 4000
    with pytest.raises(MisconfiguredError, match="even when compressed"):
        backend.create(replace(launch, name="burst-2", user_data=secrets.token_hex(20_000)))


def test_a_lost_answer_and_a_restart_leave_one_instance_though_it_is_unseen(
    ec2, backend, connect, launch
):
    ec2.aws.hide_new = True
    ec2.fail("RunInstances", "InternalError", 500, times=1, after=True)
    with pytest.raises(TryAgainError):
        backend.create(launch)
    machine = connect().create(launch)
    assert [each.id for each in ec2.aws.instances()] == [instance_id(machine)]
    first, second = ec2.requests("RunInstances")
    assert first == second


def test_each_placement_has_a_token_of_its_own(ec2, backend):
    ec2.aws.is_full = lambda kind, zone, market: market == "spot"
    group = group_of(ec2.machine(market="spot-or-on-demand"))
    with pytest.raises(NoCapacityError, match="InsufficientInstanceCapacity"):
        backend.create(launch_of(backend, group, placement=0))
    backend.create(launch_of(backend, group, placement=1))
    assert [each.market for each in ec2.aws.instances()] == ["on-demand"]


@pytest.mark.parametrize("change", [{"instanceType": "m5.xlarge"}, {"image": "ami-0bad"}])
def test_a_retry_after_a_change_of_config_finds_the_first_instance(ec2, backend, launch, change):
    first = backend.create(launch)
    again = backend.create(replace(launch, group=group_of(ec2.machine(**change))))
    assert (again.provider_id, again.type) == (first.provider_id, "m5.large")
    assert len(ec2.aws.instances()) == 1


def test_a_changed_retry_waits_for_an_unseen_instance(ec2, backend, launch):
    ec2.aws.hide_new = True
    first, changed = backend.create(launch), replace(launch, user_data="other")
    with pytest.raises(TryAgainError, match="earlier attempt"):
        backend.create(changed)
    ec2.aws.reveal()
    assert backend.create(changed).provider_id == first.provider_id


def test_a_changed_retry_ends_once_the_lag_shows_that_nothing_was_made(ec2, connect, launch):
    backend = connect(lag=0)
    ec2.aws.is_full = lambda *_: True
    with pytest.raises(NoCapacityError):
        backend.create(launch)
    with pytest.raises(RefusedError, match="made no instance"):
        connect(lag=0).create(replace(launch, user_data="other"))


def test_a_retry_never_replaces_a_terminated_instance(ec2, backend, launch):
    ec2.aws.transition_time = 0
    ec2.aws.reclaim(instance_id(backend.create(launch)), "Client.VolumeLimitExceeded")
    with pytest.raises(RefusedError, match=r"terminated: Client\.VolumeLimitExceeded"):
        backend.create(launch)
    assert ec2.aws.instances() == []


@pytest.mark.parametrize(
    ("code", "status", "error"),
    [
        ("InsufficientInstanceCapacity", 500, NoCapacityError),
        ("InsufficientFreeAddressesInSubnet", 400, NoCapacityError),
        ("VcpuLimitExceeded", 400, NoCapacityError),
        ("MaxSpotInstanceCountExceeded", 400, NoCapacityError),
        ("Unsupported", 400, NoCapacityError),
        ("RequestLimitExceeded", 503, TryAgainError),
        ("RequestLimitExceeded", 400, TryAgainError),
        ("SomethingNew", 500, TryAgainError),
        ("TagLimitExceeded", 400, MisconfiguredError),
        ("UnauthorizedOperation", 403, MisconfiguredError),
        ("AuthFailure", 401, MisconfiguredError),
    ],
)
def test_an_error_says_what_to_do_next_after_one_request(ec2, backend, launch, code, status, error):
    ec2.fail("RunInstances", code, status)
    with pytest.raises(error, match=code):
        backend.create(launch)
    assert len(ec2.requests("RunInstances")) == 1


def test_launches_go_five_at_once_and_then_at_the_launch_rate():
    pacer = Pacer(per_second=2)
    for now in 0, 60:
        assert [pacer.reserve(now) for _ in range(8)] == [0, 0, 0, 0, 0, 0.5, 1, 1.5]


def test_an_unseen_instance_is_deleted_once_it_shows(ec2, backend, launch):
    ec2.aws.hide_new = True
    machine = backend.create(launch)
    backend.delete(MachineRef(machine.name, machine.host, machine.provider_id))
    assert listed(backend) == []
    ec2.aws.reveal()
    backend.delete(MachineRef(machine.name, machine.host))
    until(lambda: [each.state for each in listed(backend)] == [MachineState.TERMINATED])


def template(ec2, **data):
    data = {"InstanceType": "m5.xlarge", "ImageId": IMAGE, **data}
    ec2.client.create_launch_template(LaunchTemplateName="nodes", LaunchTemplateData=data)
    return {"launchTemplate": "nodes"}


def test_a_launch_template_is_enough_and_keeps_its_say(ec2, backend):
    keys = template(
        ec2,
        NetworkInterfaces=[{"DeviceIndex": 0, "SubnetId": ec2.subnets[1]}],
        BlockDeviceMappings=[
            {"DeviceName": "/dev/sda1", "Ebs": {"Encrypted": True, "VolumeSize": 30}},
            {"DeviceName": "/dev/sdb", "Ebs": {"VolumeSize": 5}},
        ],
        MetadataOptions={
            "HttpTokens": "optional",
            "HttpPutResponseHopLimit": 2,
            "InstanceMetadataTags": "enabled",
        },
    )
    machine = backend.create(launch_of(backend, group_of(keys, disk=40 * GiB)))
    assert (machine.host, machine.size) == (ZONES[1], Size(4, 16 * GiB))
    expected = {
        "LaunchTemplate.Version": "1",
        "BlockDeviceMapping.1.Ebs.Encrypted": "true",
        "BlockDeviceMapping.1.Ebs.VolumeSize": "40",
        "BlockDeviceMapping.2.DeviceName": "/dev/sdb",
        "MetadataOptions.HttpTokens": "required",
        "MetadataOptions.HttpPutResponseHopLimit": "2",
    }
    assert expected.items() <= ec2.requests("RunInstances")[0].items()


@pytest.mark.parametrize("bootstrap", [{}, {"bootstrap": {"userData": "own"}}])
def test_only_a_bootstrap_replaces_the_templates_user_data(ec2, serve, tmp_path, bootstrap):
    (tmp_path / "own").write_text("#!/bin/sh\njoin\n")
    keys = template(ec2, UserData=base64.b64encode(b"#!/bin/sh\n").decode())
    serve({"burst": {"machine": keys | {"subnets": ec2.subnets}, **bootstrap}}).add("burst")
    assert ("UserData" in ec2.requests("RunInstances")[0]) == bool(bootstrap)


def test_the_groups_keys_override_its_templates(ec2, backend):
    keys = template(ec2, NetworkInterfaces=[{"DeviceIndex": 0, "SubnetId": ec2.subnets[1]}])
    machine = running(backend, keys | ec2.machine(subnets=ec2.subnets[2:]))
    assert (machine.host, machine.type) == (ZONES[2], "m5.large")


def test_a_launch_gets_the_template_version_that_was_described(ec2, backend):
    group = group_of(template(ec2) | {"launchTemplateVersion": "$Latest", "subnets": ec2.subnets})
    launch = launch_of(backend, group)
    data = {"InstanceType": "m5.2xlarge", "ImageId": IMAGE}
    ec2.client.create_launch_template_version(LaunchTemplateName="nodes", LaunchTemplateData=data)
    assert backend.create(launch).type == "m5.xlarge"
    assert backend.create(launch_of(backend, group, name="burst-2")).type == "m5.2xlarge"


def test_a_templates_cpu_options_shrink_the_shape(ec2, backend):
    keys = template(ec2, CpuOptions={"CoreCount": 2, "ThreadsPerCore": 1})
    assert backend.describe(group_of(keys | {"subnets": ec2.subnets})).size.cpu == 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({}, "set machine.subnets"),
        ({"DisableApiTermination": True}, "protects instances from termination"),
        ({"DisableApiStop": True}, "also blocks termination"),
        ({"InstanceMarketOptions": {"MarketType": "spot"}}, "set machine.market"),
        ({"NetworkInterfaces": [{"NetworkInterfaceId": "eni-1"}]}, "only one instance can have"),
        *(
            ({"NetworkInterfaces": [{"DeviceIndex": 0}, {key: value}]}, f"remove {key} there")
            for key, value in {
                "PrivateIpAddress": "10.0.0.9",
                "PrivateIpAddresses": [{"PrivateIpAddress": "10.0.0.9"}],
                "Ipv6Addresses": [{"Ipv6Address": "fd::1"}],
                "Ipv4Prefixes": [{"Ipv4Prefix": "10.0.0.16/28"}],
                "Ipv6Prefixes": [{"Ipv6Prefix": "fd::/80"}],
            }.items()
        ),
    ],
)
def test_a_template_that_cannot_serve_a_group_is_refused(ec2, backend, data, message):
    with pytest.raises(MisconfiguredError, match=message):
        backend.describe(group_of(template(ec2, **data)))
