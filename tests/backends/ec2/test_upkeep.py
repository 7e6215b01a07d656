"""Spot warnings and repairs through the whole provider, with a real API server."""

import pytest

from tests.support.ec2 import ZONES
from tests.support.ec2_groups import after_listings, with_types
from tests.support.ec2_queues import rebalance_advice, scheduled_change, spot_warning
from tests.support.trials import check_launch
from tests.support.waiting import until

# Nothing that is planned could ever go ahead.
NO_BUDGET = {"max": 0, "windows": [{"cron": "0 0 29 2 *", "duration": "1s"}]}


@pytest.fixture
def queue(ec2):
    return ec2.sqs.create_queue()


@pytest.fixture
def start(ec2, cluster, kubelets, serve, queue):
    """A provider whose spot group is at its maxSize, and the IDs of its instances."""

    def start(count=1, machine=None, settings=(), **keys):
        machine = machine or ec2.machine(market="spot")
        group = {"machine": machine, "maxSize": count, "disruption": NO_BUDGET, **keys}
        provider = serve({"burst": group}, cluster, interruptionQueue=queue.name, **dict(settings))
        return provider, *(each["node"] for each in provider.add("burst", count))

    return start


def alive(ec2):
    return {each.id for each in ec2.aws.instances()}


def events(cluster, reason):
    """The Node of each, as often as it was sent."""
    found = cluster.events(reason)
    return [each["involvedObject"]["name"] for each in found for _ in range(each.get("count", 1))]


def is_cordoned(cluster, node):
    return cluster.node(node)["spec"].get("unschedulable", False)


def deliver(queue, *messages):
    queue.send(*messages)
    until(lambda: not queue.bodies(), "the queue to be emptied")


def run_pod(cluster, node, **keys):
    cluster.create_pod("web", labels={"app": "web"}, nodeName=node, **keys)
    until(cluster.running_pods)


def wait_until_replaced(provider, cluster, *old, leaving=1):
    def is_done():
        machines, nodes = provider.machines().values(), cluster.nodes()
        settled = all(each["state"] == "running" and not each["takingOver"] for each in machines)
        return settled and len(machines) == len(nodes) == leaving and nodes.keys().isdisjoint(old)

    until(is_done, "the successors to take over")
    assert provider.client.refresh().target("burst") == leaving


def test_a_warning_drains_and_launches_at_once_though_it_comes_twice_and_among_others(
    ec2, cluster, kubelets, queue, start
):
    provider, warned, bystander = start(2, settings={"inventoryInterval": None})
    foreign = ec2.by_hand({"Name": "database"})
    run_pod(cluster, warned, annotations={"hotnode/do-not-disrupt": "true"})
    kubelets.set(join=False, finish_pods=False)

    warning = spot_warning(warned)
    deliver(queue, spot_warning(foreign), warning, warning)
    # The successor cannot join and the pod cannot stop, so neither has waited for the other.
    until(lambda: "deletionTimestamp" in cluster.pod("web")["metadata"], "the eviction")
    [successor] = until(lambda: alive(ec2) - {warned, bystander, foreign}, "the launch")
    deliver(queue, warning)
    assert (is_cordoned(cluster, warned), is_cordoned(cluster, bystander)) == (True, False)
    assert warned in alive(ec2)

    kubelets.set(join=True, finish_pods=True)
    wait_until_replaced(provider, cluster, warned, leaving=2)
    deliver(queue, warning)
    assert alive(ec2) == {successor, bystander, foreign}
    assert len(ec2.requests("RunInstances")) == 3
    assert until(lambda: events(cluster, "InterruptionWarning")) == [warned]


def test_warnings_that_came_while_the_provider_was_down_all_go_ahead_together(
    ec2, cluster, kubelets, queue, start
):
    provider, *warned = start(3)
    provider.kill()
    kubelets.set(join=False)
    queue.send(*map(spot_warning, warned))
    provider.start()
    until(lambda: len(alive(ec2)) == 3 and alive(ec2).isdisjoint(warned), "three successors")
    kubelets.set(join=True)
    wait_until_replaced(provider, cluster, *warned, leaving=3)
    assert len(ec2.requests("RunInstances")) == 6


def test_a_warning_outlasts_a_pause_and_a_kill_and_ec2_ends_a_drain_that_is_stuck(
    ec2, cluster, queue, start
):
    provider, warned = start()
    run_pod(cluster, warned)
    cluster.create_budget("web", {"app": "web"}, minAvailable=1)
    provider.cli("pause")
    deliver(queue, spot_warning(warned))
    provider.restart()
    after_listings(ec2)
    assert (alive(ec2), is_cordoned(cluster, warned)) == ({warned}, False)

    provider.cli("resume")
    until(lambda: len(cluster.ready_nodes()) == 2 and is_cordoned(cluster, warned), "the drain")
    until(lambda: "disruption budget" in str(provider.machines("draining")), "the refusal")
    assert "deletionTimestamp" not in cluster.pod("web")["metadata"]
    ec2.aws.reclaim(warned)
    wait_until_replaced(provider, cluster, warned)
    assert len(ec2.requests("RunInstances")) == 2


@pytest.mark.parametrize(
    ("types", "wanted"), [(["m5.large", "m5a.large"], "m5a.large"), (["m5.large"], "m5.large")]
)
def test_a_successor_keeps_the_zone_and_leaves_the_reclaimed_type_if_it_can(
    ec2, cluster, queue, start, types, wanted
):
    machine = with_types(ec2.machine(market="spot", subnets=ec2.subnets[: len(types)]), *types)
    provider, warned = start(machine=machine, settings={"lag": "0s"})
    deliver(queue, spot_warning(warned))
    wait_until_replaced(provider, cluster, warned)
    assert [(each.type, each.zone) for each in ec2.aws.instances()] == [(wanted, ZONES[0])]


def test_a_warned_node_is_drained_though_no_successor_can_be_had(ec2, cluster, queue, start):
    provider, warned = start()
    run_pod(cluster, warned)
    ec2.aws.is_full = lambda *_: True
    deliver(queue, spot_warning(warned))
    provider.wait_for(0, state=None)
    assert (cluster.pods(), alive(ec2), provider.client.refresh().target("burst")) == ({}, set(), 0)
    until(lambda: events(cluster, "ReplacementFailed"), "the Event")


def test_advice_only_makes_an_event(ec2, cluster, queue, start):
    provider, advised = start(disruption={"max": "100%"}, maxSize=5)
    run_pod(cluster, advised)
    deliver(queue, *2 * [rebalance_advice(advised)], scheduled_change(advised))
    until(lambda: len(cluster.events("Advice")) == 2, "both Events")
    after_listings(ec2)
    assert events(cluster, "Advice") == [advised, advised]
    assert (alive(ec2), is_cordoned(cluster, advised)) == ({advised}, False)
    assert ["upkeep" in each for each in provider.machines().values()] == [False]


def test_a_warning_for_an_adopted_instance_only_makes_an_event(ec2, cluster, serve, queue):
    pet = ec2.by_hand({"hotnode:adoptable": "test"})
    cluster.create_node(pet, f"aws:///{ZONES[0]}/{pet}")
    provider = serve({"pets": {"maxSize": 0}}, cluster, interruptionQueue=queue.name)
    provider.cli("adopt", pet, "--group", "pets", "--yes")
    deliver(queue, spot_warning(pet))
    assert until(lambda: events(cluster, "InterruptionWarning")) == [pet]
    after_listings(ec2)
    assert (alive(ec2), is_cordoned(cluster, pet)) == ({pet}, False)


def test_a_trial_leaves_the_queue_to_the_real_provider(ec2, queue, start):
    provider, warned = start()
    provider.kill()
    queue.send(spot_warning(warned))
    result = check_launch(provider)
    assert result.returncode == 0, result.stdout + result.stderr
    assert len(queue.bodies()) == 1


def test_a_queue_that_cannot_be_read_shows_in_the_status_while_that_lasts(ec2, serve, queue):
    provider = serve({"burst": {}}, interruptionQueue=queue.name)
    fault = ec2.fail("ReceiveMessage", "AccessDenied", 403)
    until(lambda: provider.warns_of("allow sqs:ReceiveMessage"), "the warning")
    fault.release()
    until(lambda: not provider.warns_of("notices"), "the warning to go")


def test_a_node_that_stays_down_is_rebooted_once_and_then_replaced(ec2, cluster, kubelets, start):
    provider, broken = start(repair={"after": "1s", "restartFirst": True})
    kubelets.set(broken, ready=False)
    wait_until_replaced(provider, cluster, broken)
    assert [each["InstanceId.1"] for each in ec2.requests("RebootInstances")] == [broken]
