import pytest

from cloudprovider.sdk import MachineState, Reboot, RefusedError, TryAgainError
from tests.support.ec2 import ZONES
from tests.support.ec2_groups import group_of, instance_id, listed, running
from tests.support.ec2_iam import example_statements
from tests.support.waiting import until


def rebooted(ec2):
    return [each["InstanceId.1"] for each in ec2.requests("RebootInstances")]


@pytest.mark.parametrize("market", ["on-demand", "spot"])
def test_a_running_instance_is_rebooted_and_never_stopped(ec2, backend, market):
    ec2.aws.policy = example_statements()
    machine = running(backend, ec2.machine(market=market))
    assert isinstance(backend, Reboot)
    backend.reboot(machine)
    assert (rebooted(ec2), ec2.requests("StopInstances")) == ([instance_id(machine)], [])


def test_a_stopping_instance_is_started_once_it_has_stopped(ec2, backend):
    machine = running(backend, ec2.machine())
    ec2.aws.transition_time = 3600
    ec2.client.stop_instances(InstanceIds=[instance_id(machine)])
    with pytest.raises(TryAgainError, match="still stopping"):
        backend.reboot(machine)
    ec2.aws.transition_time = 0
    backend.reboot(machine)
    until(lambda: listed(backend)[0].state is MachineState.RUNNING)
    assert rebooted(ec2) == []


def test_another_clusters_instance_is_refused(ec2, backend, connect):
    with pytest.raises(RefusedError, match="not of the cluster"):
        connect("other").reboot(running(backend, ec2.machine()))
    assert rebooted(ec2) == []


def test_an_adopted_instance_is_rebooted_only_with_its_owners_consent(ec2, backend):
    ec2.aws.policy = example_statements()
    identity = ec2.by_hand({"hotnode:adoptable": "lab"})
    machine = backend.find_adoptee(ZONES[0], identity, group_of(ec2.machine())).machine
    backend.adopt(machine, {"group": "pets"})
    backend.reboot(machine)
    ec2.client.delete_tags(Resources=[identity], Tags=[{"Key": "hotnode:adoptable"}])
    with pytest.raises(RefusedError, match="must first tag it"):
        backend.reboot(machine)
    assert rebooted(ec2) == [identity]
