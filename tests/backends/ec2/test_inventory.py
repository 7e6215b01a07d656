"""What the provider reads from EC2, and how often."""

import signal

from cloudprovider.sdk import MachineRef
from tests.support.ec2 import ZONES
from tests.support.ec2_groups import after_listings, instance_id, running
from tests.support.waiting import until


def searches(ec2, zone):
    return [each for each in ec2.requests("DescribeInstances") if zone in each.values()]


def test_a_look_up_leaves_out_what_is_unknown_or_not_ours(ec2, backend):
    ours = [running(backend, ec2.machine(), name=name) for name in "ab"]
    strangers = [ec2.by_hand(ec2.instance(instance_id(ours[0])).tags), "i-00000000", "nonsense"]
    refs = [MachineRef(each.name, each.host, each.provider_id) for each in ours]
    refs += [MachineRef("a", ZONES[0], f"aws:///{ZONES[0]}/{each}") for each in strangers]
    assert sorted(backend.look_up(refs).machines, key=lambda each: each.name) == ours


def test_by_default_machines_in_transit_are_followed_by_id_alone(ec2, serve):
    provider = serve({"burst": {}}, inventoryInterval=None)
    [settled] = provider.add("burst")
    ec2.calls.clear()
    ec2.aws.transition_time = 3600
    provider.client.refresh().increase("burst", 1)
    until(lambda: "starting" in {each["state"] for each in provider.machines().values()})
    ec2.aws.transition_time = 0
    provider.wait_for(2)
    provider.client.refresh().delete("burst", settled["providerId"])
    until(lambda: settled["name"] not in provider.machines())
    provider.wait_for(1)
    assert searches(ec2, ZONES[0]) == []


def test_the_users_interval_wins_even_while_machines_are_in_transit(ec2, serve):
    provider = serve({"burst": {}}, inventoryInterval="500ms")
    ec2.aws.transition_time = 3600
    provider.client.increase("burst", 1)
    provider.wait_for(1, "starting")
    ec2.calls.clear()
    until(lambda: len(searches(ec2, ZONES[0])) >= 3, "whole listings", timeout=20)


def test_a_silent_zone_is_asked_again_long_before_the_interval(ec2, serve):
    fault = ec2.fail("DescribeInstances", "RequestLimitExceeded", 503)
    serve({"burst": {}}, inventoryInterval="1h")
    fault.wait()
    until(lambda: len(searches(ec2, ZONES[0])) >= 2, "another listing", timeout=20)


def test_other_zones_work_through_an_outage_that_fails_every_search(ec2, serve):
    provider = serve({"burst": {"machine": ec2.machine(subnets=ec2.subnets[:2])}})
    lost, healthy = sorted(provider.add("burst", 2), key=lambda each: each["host"])

    def states():
        return sorted((each["host"], each["state"]) for each in provider.machines().values())

    with ec2.outage(ZONES[0], spreads=True):
        provider.restart(signal.SIGTERM)
        until(lambda: states() == [(ZONES[0], "unreachable"), (ZONES[1], "running")], "silence")
        provider.client.refresh().increase("burst", 1)
        until(lambda: states().count((ZONES[1], "running")) == 2, "a launch in the other zone")
        provider.client.refresh().delete("burst", healthy["providerId"])
        until(lambda: healthy["name"] not in provider.machines(), "the delete")
        after_listings(ec2)
    provider.wait_for(2)
    assert lost["name"] in provider.machines()
