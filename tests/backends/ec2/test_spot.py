"""Shortages that are remembered, and spot instances that do not show our client token."""

import time
from types import SimpleNamespace

import pytest

from cloudprovider.sdk import MachineRef, MisconfiguredError, NoCapacityError, TryAgainError
from providers.ec2 import recent
from tests.support.ec2 import ZONES
from tests.support.ec2_groups import group_of, instance_id, launch_of, listed, running

NO_ROLE = "AuthFailure.ServiceLinkedRoleCreationNotPermitted"


def is_spot(parameters):
    return "InstanceMarketOptions.MarketType" in parameters


def spot_requests(ec2):
    return len(list(filter(is_spot, ec2.requests("RunInstances"))))


def launch_anywhere(backend, group, name):
    """As the core does."""
    for placement in range(len(backend.describe(group).placements)):
        try:
            return backend.create(launch_of(backend, group, name, placement))
        except NoCapacityError:
            continue
    return None


@pytest.fixture
def group(ec2):
    return group_of(ec2.machine(subnets=ec2.subnets, market="spot-or-on-demand"))


@pytest.mark.parametrize(
    ("code", "status", "tries"),
    [
        ("InsufficientInstanceCapacity", 500, 3),
        ("MaxSpotInstanceCountExceeded", 400, 1),
        (NO_ROLE, 403, 1),
    ],
)
def test_spot_is_left_alone_for_minutes_after_it_fails(
    ec2, connect, group, monkeypatch, code, status, tries
):
    backend = connect(lag=0, launch_rate=100)
    fault = ec2.fail("RunInstances", code, status, when=is_spot)
    for name in "abc":
        launch_anywhere(backend, group, name)
    assert spot_requests(ec2) == tries

    fault.release()
    monkeypatch.setattr(recent, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 181))
    launch_anywhere(backend, group, "d")
    assert [each.market for each in ec2.aws.instances()] == [*3 * ["on-demand"], "spot"]


def test_a_missing_spot_role_with_no_fallback_names_the_fix(ec2, backend):
    ec2.fail("RunInstances", NO_ROLE, 403)
    with pytest.raises(MisconfiguredError, match="aws iam create-service-linked-role"):
        backend.create(launch_of(backend, group_of(ec2.machine(market="spot"))))


def test_a_young_process_sends_only_each_launchs_first_choice(ec2, connect, group):
    backend = connect(launch_rate=100)
    ec2.aws.is_full = lambda kind, zone, market: market == "spot"
    for name in "abc":
        launch_anywhere(backend, group, name)
    assert spot_requests(ec2) == 3 + 1 + 1


@pytest.mark.parametrize(("restarts", "lag"), [(False, 300), (True, 300), (True, 0)])
def test_a_remembered_shortage_never_turns_away_a_launch_that_made_an_instance(
    ec2, connect, restarts, lag
):
    backend, group = connect(lag=lag), group_of(ec2.machine())
    launch, ec2.aws.hide_new = launch_of(backend, group), lag > 0
    ec2.fail("RunInstances", "InternalError", 500, times=1, after=True)
    with pytest.raises(TryAgainError):
        backend.create(launch)
    backend = connect(lag=lag) if restarts else backend
    ec2.aws.is_full = lambda *_: True
    assert launch_anywhere(backend, group, "other") is None
    assert [instance_id(backend.create(launch))] == [each.id for each in ec2.aws.instances()]


def test_a_spot_instance_without_our_token_is_ours_and_its_clone_is_not(ec2, backend, connect):
    ec2.aws.spot_keeps_token = False
    machine = running(backend, ec2.machine(market="spot"))
    clone = ec2.by_hand(ec2.instance(instance_id(machine)).tags)
    assert listed(connect()) == [machine]
    connect().delete(MachineRef(machine.name, machine.host))
    assert [each.id for each in ec2.aws.instances()] == [clone]


@pytest.fixture
def untagged(ec2, backend):
    """A launch whose instance nothing marks as ours yet."""
    ec2.aws.spot_keeps_token = False
    ec2.fail("CreateTags", "UnauthorizedOperation", 403, times=1)
    launch = launch_of(backend, group_of(ec2.machine(market="spot")))
    with pytest.raises(TryAgainError, match="not yet tagged"):
        backend.create(launch)
    assert (len(ec2.aws.instances()), listed(backend)) == (1, [])
    return launch


def test_a_restart_finishes_such_a_launch(ec2, connect, untagged):
    connect().create(untagged)
    assert list(map(instance_id, listed(connect()))) == [each.id for each in ec2.aws.instances()]


def test_giving_such_a_launch_up_leaves_no_instance(ec2, backend, untagged):
    backend.delete(MachineRef(untagged.name, ZONES[0]))
    assert ec2.aws.instances() == []
