from concurrent.futures import ThreadPoolExecutor

import pytest

from cloudprovider.sdk import GiB, MachineState, NoCapacityError, RefusedError, Size, TryAgainError
from providers.ec2.instances import Instances
from tests.support.ec2_groups import instance_id, listed, running
from tests.support.waiting import until


@pytest.fixture
def machine(ec2, backend):
    return running(backend, ec2.machine())


def test_only_types_that_would_start_are_offered(backend, machine):
    names = ["m6g.xlarge", "m5.xlarge", "m5.imaginary", "m5.large"]
    larger, own = backend.types_for(machine, names)
    assert (larger.name, larger.size, own.name) == ("m5.xlarge", Size(4, 16 * GiB), "m5.large")
    assert larger.labels == {
        "node.kubernetes.io/instance-type": "m5.xlarge",
        "beta.kubernetes.io/instance-type": "m5.xlarge",
    }


@pytest.mark.parametrize(
    ("attributes", "target", "reason"),
    [
        ({"lifecycle": "spot"}, "m5.xlarge", "spot instance"),
        ({"root_device_type": "instance-store"}, "m5.xlarge", "instance store"),
        ({"tags": {"aws:autoscaling:groupName": "web"}}, "m5.xlarge", "Auto Scaling"),
        ({"hibernation_options": {"Configured": True}}, "m5.xlarge", "hibernate"),
        ({"disable_api_stop": True}, "m5.xlarge", "stop protection"),
        ({"cpu_options": {"CoreCount": 1, "ThreadsPerCore": 1}}, "m5.xlarge", "CPU options"),
        ({}, "m6g.xlarge", "m6g.xlarge is not x86_64"),
        ({}, "m4.xlarge", "cannot boot by uefi"),
        ({"ena_support": False}, "m5.xlarge", "needs ENA"),
        ({"instance_type": "g4dn.xlarge"}, "m5.2xlarge", "fewer GPUs"),
        ({"instance_type": "g6.xlarge"}, "g6f.2xlarge", "fewer GPUs"),
        ({}, "m5.imaginary", "does not exist"),
    ],
)
def test_what_would_fail_after_the_stop_is_refused_before_it(
    ec2, backend, machine, attributes, target, reason
):
    ec2.aws.alter(instance_id(machine), **attributes)
    with pytest.raises(RefusedError, match=reason):
        backend.types_for(machine, [target])
    assert [each.state for each in ec2.aws.instances()] == ["running"]


def test_a_type_that_cannot_hold_the_instances_addresses_is_refused(ec2, backend, machine):
    [interface] = ec2.client.describe_network_interfaces()["NetworkInterfaces"]
    ec2.client.assign_private_ip_addresses(
        NetworkInterfaceId=interface["NetworkInterfaceId"], SecondaryPrivateIpAddressCount=7
    )
    with pytest.raises(RefusedError, match="cannot hold 8 addresses"):
        backend.types_for(machine, ["t3.medium"])


@pytest.mark.parametrize("action", ["StopInstances", "ModifyInstanceAttribute", "StartInstances"])
def test_a_missing_permission_is_found_before_the_stop(ec2, backend, machine, action):
    ec2.fail(action, "UnauthorizedOperation", 403)
    with pytest.raises(RefusedError, match=f"allow ec2:{action}"):
        backend.types_for(machine, ["m5.xlarge"])


@pytest.mark.parametrize("late", [False, True])
def test_a_start_without_capacity_leaves_the_way_back_open(ec2, backend, machine, late):
    ec2.aws.is_full = lambda kind, zone, market: kind == "m5.xlarge"
    ec2.aws.starts_fail_late = late
    backend.stop(machine)
    backend.retype(machine, "m5.xlarge")
    ec2.aws.transition_time = 1  # Long enough to be seen as pending, which saves a wait.
    with pytest.raises(NoCapacityError, match="InsufficientInstanceCapacity"):
        backend.start(machine)
    ec2.aws.transition_time = 0
    assert [each.name for each in backend.types_for(machine, ["m5.large"])] == ["m5.large"]
    backend.retype(machine, "m5.large")
    backend.start(machine)
    assert [(each.state, each.type) for each in listed(backend)] == [
        (MachineState.RUNNING, "m5.large")
    ]


def test_a_stale_read_is_not_taken_for_a_failed_start(ec2, backend, machine, monkeypatch):
    backend.stop(machine)
    get = Instances.get
    stale = [get(backend._instances, machine)] * 3
    monkeypatch.setattr(Instances, "get", lambda *args: stale.pop() if stale else get(*args))
    backend.start(machine)
    assert [each.state for each in ec2.aws.instances()] == ["running"]


def test_closing_ends_the_wait_for_a_stop_that_hangs(ec2, backend, machine):
    ec2.aws.transition_time = float("inf")
    with ThreadPoolExecutor() as threads:
        stopping = threads.submit(backend.stop, machine)
        until(lambda: ec2.requests("StopInstances"))
        backend.close()
        assert isinstance(stopping.exception(), TryAgainError)
