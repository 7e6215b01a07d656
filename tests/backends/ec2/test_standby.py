"""Standby instances, which are stopped and started."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cloudprovider.sdk import NoCapacityError, RefusedError, SleepMode
from providers.ec2 import Ec2Backend
from tests.support.ec2 import ZONES
from tests.support.ec2_groups import group_of, instance_id, running
from tests.support.ec2_iam import example_statements
from tests.support.standby import STANDBY_TAINT, pool
from tests.support.waiting import until

SAVED = SleepMode.SAVED


def state(ec2, machine):
    return ec2.instance(instance_id(machine)).state


@pytest.mark.parametrize(
    ("mode", "market", "fix"),
    [
        (SleepMode.PAUSED, "on-demand", "standby.mode: saved"),
        (SAVED, "spot", "market: on-demand"),
        (SAVED, "spot-or-on-demand", "market: on-demand"),
    ],
)
def test_what_cannot_be_stopped_is_refused_with_the_config(ec2, mode, market, fix):
    with pytest.raises(ValueError, match=fix):
        Ec2Backend.validate_group(group_of(ec2.machine(market=market), standby=mode))


def test_a_wake_waits_for_the_stop_to_end(ec2, backend):
    ec2.aws.policy = example_statements()
    machine = running(backend, ec2.machine())
    ec2.aws.transition_time = 3600
    backend.sleep(machine, SAVED)
    reads = len(ec2.requests("DescribeInstances"))
    with ThreadPoolExecutor() as threads:
        wake = threads.submit(backend.wake, machine)
        until(lambda: len(ec2.requests("DescribeInstances")) > reads + 2, "the wake to wait")
        before = state(ec2, machine), ec2.requests("StartInstances")
        ec2.aws.transition_time = 0
        wake.result()
    assert (before, state(ec2, machine)) == (("stopping", []), "running")


@pytest.mark.parametrize("late", [False, True])
def test_a_shortage_leaves_it_stopped(ec2, connect, late):
    backend = connect(lag=0)
    machine = running(backend, ec2.machine())
    backend.sleep(machine, SAVED)
    ec2.aws.is_full, ec2.aws.starts_fail_late = lambda *_: True, late
    with pytest.raises(NoCapacityError):
        backend.wake(machine)
    assert state(ec2, machine) == "stopped"


def test_an_adopted_instance_is_never_put_to_sleep(ec2, backend):
    identity = ec2.by_hand({"hotnode:adoptable": "lab"})
    machine = backend.find_adoptee(ZONES[0], identity, group_of(ec2.machine())).machine
    backend.adopt(machine, {"group": "pets"})
    with pytest.raises(RefusedError, match="adopted"):
        backend.sleep(machine, SAVED)
    assert ec2.requests("StopInstances") == []


def test_check_finds_a_policy_that_does_not_allow_standby(ec2, backend):
    running(backend, ec2.machine())
    groups = [group_of(ec2.machine(), standby=SAVED)]
    ec2.aws.policy = example_statements()
    assert backend.check(groups) == []
    ec2.aws.policy = example_statements()[:-1]
    fixes = [finding.fix.split(",")[0] for finding in backend.check(groups)]
    assert fixes == ["allow ec2:StopInstances", "allow ec2:StartInstances"]


def test_the_provider_starts_its_sleeper_instead_of_launching(ec2, cluster, kubelets, serve):
    provider = serve({"burst": {"maxSize": 1, **pool(1)}}, cluster, inventoryInterval=None)
    (sleeper,) = provider.wait_for(1, "standby")
    node = sleeper["node"]
    until(lambda: ec2.instance(node).state == "stopped", "the instance to stop")

    provider.client.refresh().increase("burst", 1)
    until(lambda: provider.client.refresh().running("burst"), "the autoscaler to see it", 30)
    assert STANDBY_TAINT not in str(cluster.node(node)["spec"])
    assert (ec2.instance(node).state, len(ec2.requests("RunInstances"))) == ("running", 1)
