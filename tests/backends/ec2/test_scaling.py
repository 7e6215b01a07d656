"""The provider as a process, reached through gRPC, with the simulator for EC2."""

import signal
from collections import Counter

from cloudprovider.sdk import Placement
from providers.ec2 import tags
from tests.support.cluster import NODES
from tests.support.ec2 import IMAGE, ZONES
from tests.support.ec2_groups import after_listings
from tests.support.waiting import until
from tests.support.wire import CREATING, OTHER_ERROR, OUT_OF_RESOURCES


def provider_ids(ec2):
    return sorted(f"aws:///{each.zone}/{each.id}" for each in ec2.aws.instances())


def test_five_nodes_come_and_go_and_foreign_instances_stay(ec2, cluster, kubelets, serve):
    for mark in {"Name": "database"}, tags.mark("another", "burst-1"):
        marks = [{"ResourceType": "instance", "Tags": tags.as_list(mark)}]
        request = {"ImageId": IMAGE, "InstanceType": "m5.large", "SubnetId": ec2.subnets[0]}
        ec2.client.run_instances(MinCount=1, MaxCount=1, TagSpecifications=marks, **request)
    foreign, resources = provider_ids(ec2), ec2.aws.resources()
    provider = serve({"burst": {"machine": ec2.machine(subnets=ec2.subnets)}}, cluster)
    client = provider.client
    until(lambda: provider.status()["groups"][0]["template"] == "estimated")
    promised = client.template_resources("burst").allocatable

    machines = provider.add("burst", 5)
    ours = client.refresh().running("burst")
    nodes = cluster.ready_nodes().values()
    assert ours == sorted(node["spec"]["providerID"] for node in nodes)
    assert sorted(ours + foreign) == provider_ids(ec2)
    assert sorted(Counter(each["host"] for each in machines).values()) == [1, 2, 2]
    for node in nodes:
        assert node["metadata"]["labels"]["node.kubernetes.io/instance-type"] == "m5.large"
        assert int(node["status"]["allocatable"]["memory"]) >= promised["memory"]
        assert int(node["status"]["allocatable"]["pods"]) == promised["pods"] == 29
    assert [client.group_of(each) for each in foreign] == ["", ""]

    client.delete("burst", *ours)
    provider.wait_for(0, state=None)
    until(lambda: not cluster.nodes() and not cluster.tokens())
    assert client.refresh().target("burst") == 0
    assert ec2.aws.resources() == resources
    named = {value for call in ec2.calls for value in call.parameters.values()}
    assert not named & {each.rpartition("/")[2] for each in foreign}


def test_a_kill_just_after_the_launch_leaves_one_instance(ec2, cluster, kubelets, serve):
    provider = serve({"burst": {}}, cluster)
    kubelets.set(join=False)
    ec2.aws.hide_new = True
    launch = ec2.hold("RunInstances")
    provider.client.increase("burst", 1)
    launch.wait()
    provider.restart()
    until(lambda: len(ec2.requests("RunInstances")) == 2, "the launch to be repeated")
    first, second = ec2.requests("RunInstances")
    assert first == second

    # Still unseen, it is neither replaced nor given up, and keeps the Node that it registers.
    after_listings(ec2)
    [status] = provider.client.refresh().instances("burst").values()
    assert (status.instanceState, status.errorInfo.errorCode) == (CREATING, "")
    kubelets.set(join=True)
    nodes = until(cluster.ready_nodes)
    after_listings(ec2)
    assert cluster.nodes().keys() == nodes.keys()

    ec2.aws.reveal()
    provider.wait_for(1)
    assert provider.client.refresh().running("burst") == provider_ids(ec2)
    assert len(ec2.requests("RunInstances")) == 2


def test_an_instance_that_ends_during_our_restart_is_not_launched_again(ec2, serve):
    provider = serve({"burst": {"machine": ec2.machine(subnets=ec2.subnets)}})
    ec2.aws.hide_new = True
    launch = ec2.hold("RunInstances")
    provider.client.increase("burst", 1)
    launch.wait()
    provider.kill()
    ec2.aws.reclaim(ec2.aws.instances()[0].id)
    client = provider.start().client
    [(slot, error)] = until(lambda: client.refresh().failed("burst")).items()
    assert error.instanceErrorClass == OTHER_ERROR
    assert "IdempotentInstanceTerminated" in error.errorMessage
    client.delete("burst", slot)
    ec2.aws.reveal()
    provider.wait_for(0, state=None)
    assert ec2.aws.instances() == []


def test_an_unseen_instance_that_is_deleted_does_not_leak(ec2, serve):
    provider = serve({"burst": {}})
    ec2.aws.hide_new = True
    provider.client.increase("burst", 1)
    until(ec2.aws.instances)
    provider.client.delete("burst", *provider.client.refresh().instances("burst"))
    after_listings(ec2)
    provider.restart()
    ec2.aws.reveal()
    until(lambda: not ec2.aws.instances(), "the instance to be terminated")
    provider.wait_for(0, state=None)


def test_launches_fall_back_across_zones_and_markets_and_outlast_throttling(ec2, serve):
    ec2.aws.is_full = lambda kind, zone, market: (zone, market) != (ZONES[2], "on-demand")
    ec2.fail("RunInstances", "RequestLimitExceeded", 503, times=2)
    keys = ec2.machine(subnets=ec2.subnets, market="spot-or-on-demand")
    serve({"burst": {"machine": keys}}).add("burst", 2)
    assert [(each.zone, each.market) for each in ec2.aws.instances()] == [
        (ZONES[2], "on-demand")
    ] * 2


def test_each_kind_of_shortage_is_out_of_resources(ec2, serve):
    codes = {
        "m5.large": "InsufficientInstanceCapacity",
        "c5.large": "VcpuLimitExceeded",
        "r5.large": "InsufficientFreeAddressesInSubnet",
    }
    for kind, code in codes.items():
        ec2.fail("RunInstances", code, when=lambda asked, kind=kind: asked["InstanceType"] == kind)
    client = serve({kind[:2]: {"machine": ec2.machine(instanceType=kind)} for kind in codes}).client
    for kind, code in codes.items():
        client.increase(kind[:2], 1)
        [error] = until(lambda kind=kind: client.refresh().failed(kind[:2])).values()
        assert error.instanceErrorClass == OUT_OF_RESOURCES
        assert code in error.errorMessage
    assert len(ec2.requests("RunInstances")) == len(codes)


def test_an_outage_keeps_machines_and_nodes_also_across_a_restart(ec2, cluster, kubelets, serve):
    provider = serve({"burst": {"machine": ec2.machine(subnets=ec2.subnets[:2])}}, cluster, lag="0")
    [first] = provider.add("burst")
    with ec2.outage(first["host"]):
        provider.wait_for(1, "unreachable")
        [second] = provider.add("burst")
        assert second["host"] != first["host"]
    everything = ec2.fail(None, "Unavailable", 503)
    provider.restart(signal.SIGTERM).wait_for(2, "unreachable")
    assert provider.client.refresh().target("burst") == len(cluster.nodes()) == 2
    everything.release()
    provider.wait_for(2)
    assert provider.client.refresh().running("burst") == provider_ids(ec2)


def test_an_instance_that_reuses_an_address_is_not_taken_for_the_old_one(ec2, cluster, serve):
    """Here Nodes are named by address, as the user's own bootstrap might name them."""
    provider, name = serve({"burst": {}}, cluster), "ip-10-0-0-9"
    client, ec2.aws.next_address = provider.client, "10.0.0.9"
    client.increase("burst", 1)
    [old] = until(lambda: provider_ids(ec2))
    cluster.create_node(name, old)
    provider.wait_for(1)
    cluster.api.patch(f"{NODES}/{name}", {"metadata": {"finalizers": ["example.com/slow"]}})
    ec2.aws.reclaim(ec2.aws.instances()[0].id)
    until(lambda: "deletionTimestamp" in cluster.node(name)["metadata"], "the old Node's deletion")

    client.increase("burst", 1)
    provider.wait_for(1, "joining")
    [new] = provider_ids(ec2)
    assert ec2.aws.instances()[0].address == "10.0.0.9"
    client.call("NodeGroupDeleteNodes", id="burst", nodes=[{"providerID": old, "name": name}])
    cluster.api.patch(f"{NODES}/{name}", {"metadata": {"finalizers": None}})
    until(lambda: not cluster.node(name))
    cluster.create_node(name, new)
    provider.wait_for(1)
    after_listings(ec2)
    assert cluster.node(name)["spec"]["providerID"] == new
    assert client.refresh().running("burst") == provider_ids(ec2) == [new]


def test_1200_instances_are_all_listed(ec2, serve):
    provider = serve({"burst": {"maxSize": 2000}}, inventoryInterval="1h")
    provider.add("burst")
    provider.kill()
    [model] = ec2.aws.instances()
    for name in (f"burst-{number}" for number in range(1199)):
        token = tags.client_token("test", name, Placement(ZONES[0]))
        ec2.aws.copy(model.id, token, tags.mark("test", name))
    ec2.aws.page_limit = 300  # On a busy machine, moto can take too long over a page of 1000.
    client = provider.start().client
    until(lambda: client.refresh().target("burst") == 1200, timeout=300, interval=1)
    assert sorted(client.instances("burst")) == provider_ids(ec2)
    assert any("NextToken" in each for each in ec2.requests("DescribeInstances"))
