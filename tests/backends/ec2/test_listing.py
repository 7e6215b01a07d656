import json
from pathlib import Path

import pytest

from cloudprovider.sdk import (
    MachineRef,
    MachineState,
    MisconfiguredError,
    Placement,
    RefusedError,
    TryAgainError,
)
from providers.ec2 import tags
from tests.support.ec2 import ZONES
from tests.support.ec2_groups import instance_id, listed, running

FORMAT_1 = json.loads((Path(__file__).parent / "fixtures/instance-format-1.json").read_text())


def test_an_instance_of_the_first_format_is_still_ours(ec2, backend):
    ec2.by_hand(tags.of(FORMAT_1), ClientToken=FORMAT_1["ClientToken"])
    [machine] = listed(backend)
    assert (machine.name, machine.record) == ("burst-1", {"group": "burst", "step": ""})
    # A launch that an upgrade interrupts must be repeated with the same token.
    placement = Placement("eu-west-1a", "subnet-1/on-demand")
    assert tags.client_token("lab", "burst-1", placement) == FORMAT_1["ClientToken"]


def test_a_newer_format_fails_the_listing_and_is_never_written_over(ec2, backend):
    machine = running(backend, ec2.machine())
    ec2.aws.alter(instance_id(machine), tags={"hotnode:format": "2"})
    with pytest.raises(MisconfiguredError, match="newer hotnode"):
        backend.list_machines(machine.host)
    with pytest.raises(MisconfiguredError, match="newer hotnode"):
        backend.save_record(machine, machine.record)


def test_a_clone_that_copies_our_tags_is_not_ours(ec2, backend):
    machine = running(backend, ec2.machine())
    ec2.by_hand(ec2.aws.instances()[0].tags)
    assert listed(backend) == [machine]
    backend.delete(MachineRef(machine.name, machine.host))
    [survivor] = ec2.aws.instances()
    assert survivor.id != instance_id(machine)


def test_a_listing_takes_every_page_or_fails(ec2, backend):
    names = {running(backend, ec2.machine(), name=f"burst-{index}").name for index in range(3)}
    ec2.aws.page_limit = 1
    assert {each.name for each in backend.list_machines(ZONES[0]).machines} == names
    ec2.fail("DescribeInstances", "RequestLimitExceeded", 503, when=lambda p: "NextToken" in p)
    with pytest.raises(TryAgainError):
        backend.list_machines(ZONES[0])


def test_a_reclaimed_spot_instance_is_listed_as_terminated_with_the_reason(ec2, backend):
    ec2.aws.reclaim(instance_id(running(backend, ec2.machine(market="spot"))))
    [machine] = listed(backend)
    assert machine.state is MachineState.TERMINATED
    assert "Server.SpotInstanceTermination" in machine.reason


def test_a_saved_record_is_listed_while_ec2_still_shows_the_old_tags(ec2, backend, connect):
    machine = running(backend, ec2.machine())
    ec2.aws.hold_tags = True
    backend.save_record(machine, {"group": "burst", "step": "stop"})
    assert listed(connect())[0].record == machine.record
    assert listed(backend)[0].record == {"group": "burst", "step": "stop"}


def test_addresses_are_each_interfaces_own_and_not_those_of_pods(ec2, backend):
    machine = running(backend, ec2.machine())
    first = ec2.instance(instance_id(machine)).address
    assert machine.addresses == (first,)
    second = ec2.client.create_network_interface(
        SubnetId=ec2.subnets[0],
        PrivateIpAddress="10.0.1.1",
        Ipv6Addresses=[{"Ipv6Address": "fd::1"}],
    )["NetworkInterface"]["NetworkInterfaceId"]
    ec2.client.assign_private_ip_addresses(
        NetworkInterfaceId=second, PrivateIpAddresses=["10.0.1.2"]
    )
    ec2.client.attach_network_interface(
        NetworkInterfaceId=second, InstanceId=instance_id(machine), DeviceIndex=1
    )
    assert listed(backend)[0].addresses == (first, "10.0.1.1", "fd::1")


def test_termination_protection_is_reported_and_left_on(ec2, backend):
    machine = running(backend, ec2.machine())
    ec2.aws.alter(instance_id(machine), disable_api_termination=True)
    with pytest.raises(RefusedError, match="OperationNotPermitted"):
        backend.delete(MachineRef(machine.name, machine.host))


def test_the_console_is_read_on_nitro_and_on_xen(ec2, backend):
    for kind in "m5.large", "m4.large":
        machine = running(backend, ec2.machine(instanceType=kind), name=kind.replace(".", "-"))
        assert "Kernel command line" in backend.console_tail(machine)
