"""Claims that bind late or serve one pod, and limits on attached volumes."""

from dataclasses import replace

import pytest

from cloudprovider.fleet.k8s.volumes import (
    Attachment,
    Claim,
    Storage,
    StorageCapacity,
    StorageClass,
    Volume,
    VolumeAttachment,
    Volumes,
)
from cloudprovider.growth.planner import NewNode, NewNodes
from tests.support.planner import around, decide, machine, node, one_of, pod, why

MADE, LOCAL = StorageClass(driver="csi", binds_late=True), StorageClass(binds_late=True)
SMALL = Claim(request=Storage("late", 1))


def on(name):
    return ((one_of("host", name),),)


def local(name, host, size=1, **fields):
    return Volume(name=name, affinity=on(host), offer=Storage("late", size), unbound=True, **fields)


def storage(its_class=MADE, claim=SMALL, unbound=(), **fields):
    return Volumes(
        lambda _: claim, storage_class=lambda _: its_class, unbound=lambda _: unbound, **fields
    )


def hosts(volumes, *claims):
    """Where pods with these claims go, if each node can grow for one."""
    pods = [pod(5, name=f"p{n}", claims=tuple(each)) for n, each in enumerate(claims)]
    machines = [machine(name, labels={"host": name}) for name in "abc"]
    return "".join(sorted(decide(pods, *machines, volumes=volumes)[0]))


@pytest.mark.parametrize(
    ("volumes", "where"),
    [
        (storage(), "abc"),
        (storage(replace(MADE, binds_late=False)), ""),
        (storage(claim=replace(SMALL, names_volume=True)), ""),
        (storage(replace(MADE, allowed_topologies=on("b"))), "b"),
        (storage(replace(MADE, allowed_topologies=on("b")), unbound=[local("v", "c")]), "bc"),
        (storage(claim=replace(SMALL, selected_node="c")), "c"),
        (storage(LOCAL), ""),
        (storage(LOCAL, unbound=[local("v", "b"), local("w", "c", size=0)]), "b"),
        (storage(LOCAL, unbound=[local("v", "b", claim="default/another")]), ""),
        (storage(LOCAL, unbound=[local("v", "b", claim="default/x")]), "b"),
    ],
)
def test_where_unbound_claims_get_volumes(volumes, where):
    assert hosts(volumes, "x", "y", "z") == where


def test_a_driver_that_reports_its_capacity_must_have_enough():
    left = [StorageCapacity("late", on("a"), 0), StorageCapacity("late", on("b"), 1)]
    volumes = storage(reports_capacity=lambda _: True, capacities=lambda _: left)
    assert hosts(volumes, "x", "y") == "b"


def test_a_volume_serves_one_claim():
    assert (
        hosts(storage(LOCAL, unbound=[replace(local("v", "a"), affinity=((),))]), "x", "y") == "a"
    )
    unbound = [local("u", "a"), local("v", "b"), local("w", "b")]
    assert hosts(storage(LOCAL, unbound=unbound), "xy") == "b"


def test_pods_that_share_an_unbound_claim_go_where_the_first_does():
    assert hosts(storage(), "x", "x") == "a"


def test_a_claim_for_a_single_pod_serves_one():
    once = Claim(request=Storage("late", 1, frozenset(["ReadWriteOncePod"])), volume="v")
    volumes, user = storage(claim=once, volume=lambda _: Volume()), pod(claims=("x",))
    assert hosts(volumes, "x", "x") == "a"
    elsewhere = around(machine("far", [user]))
    assert why(user, machine(), volumes=volumes, others=elsewhere) == [
        "1 node: claim x is ReadWriteOncePod, and another pod has it"
    ]
    assert not NewNodes({"g": NewNode(node())}, volumes, elsewhere).taking(pod(1, claims=("x",)))


@pytest.mark.parametrize(
    ("running", "detaching", "wanted", "grows"),
    [("x", "", "y", True), ("x", "", "yz", False), ("xy", "", "xy", True), ("x", "z", "y", False)],
)
def test_a_node_attaches_no_more_than_its_limit(running, detaching, wanted, grows):
    volumes = Volumes(
        claim=lambda key: Claim(volume=key[-1]),
        volume=lambda name: Volume(attachment=Attachment("csi", name)),
        attach_limits=lambda _: {"csi": 2},
        attached=lambda name: [VolumeAttachment(name, each) for each in running + detaching],
    )
    home = machine(pods=[pod(0, claims=tuple(running))])
    reasons = why(pod(claims=tuple(wanted)), home, volumes=volumes)
    assert reasons == ([] if grows else ["1 node: csi can attach no more volumes"])


def test_an_unbound_claim_is_left_alone_while_its_class_cannot_be_read():
    (reason,) = why(pod(claims=("x",)), machine(), volumes=storage(unreadable=("csidrivers",)))
    assert reason.endswith("is not bound, and hotnode cannot list and watch csidrivers")


@pytest.mark.parametrize(
    ("volumes", "helps"),
    [
        (storage(replace(MADE, allowed_topologies=on("new"))), True),
        (storage(replace(MADE, allowed_topologies=on("a"))), False),
        (storage(LOCAL, unbound=[local("v", "a")]), False),
        (storage(claim=replace(SMALL, selected_node="a")), False),
        (storage(LOCAL, unreadable=("storageclasses",)), True),
    ],
)
def test_a_new_node_helps_only_where_the_claim_could_get_a_volume(volumes, helps):
    new = NewNodes({"g": NewNode(node(labels={"host": "new"}))}, volumes)
    assert bool(new.taking(pod(1, claims=("x",)))) is helps
