import itertools
from dataclasses import replace
from types import SimpleNamespace

import pytest

from cloudprovider.fleet.k8s.names import HOSTNAME_LABEL
from cloudprovider.fleet.settings.growth import GrowthSettings
from cloudprovider.fleet.slots import Reservation
from cloudprovider.fleet.state import Fleet
from cloudprovider.growth.planner import Growth, NewNode, NewNodes, Plan, Volumes
from cloudprovider.growth.reservations import (
    ANY_GROUP,
    MOST_GROUPS,
    MOST_PODS,
    close,
    groups_asked_for,
    held_slots,
    not_awaiting_nodes,
    release,
    within_bounds,
)
from cloudprovider.growth.snapshot import FLOOD, GrowthSnapshot
from cloudprovider.kube import Cluster
from cloudprovider.requests import scaling
from tests.support.planner import LARGEST, burst, near, node, one_of, pod, spread
from tests.support.sim import WORKERS
from tests.support.world import World


def test_growth_serves_no_more_pods_than_the_journal_can_name():
    fleet = Fleet(cluster="test", groups={}, given_up=frozenset(map(str, range(MOST_PODS - 3))))
    a, b, c = (Growth(m, LARGEST, (pod(),) * n) for m, n in (("a", 2), ("b", 2), ("c", 1)))
    assert within_bounds(fleet, Plan((a, b, c))).growths == (a, c)


def numbered(pods):
    return [replace(each, uid=each.name) for each in pods]


def templates(**nodes):
    return NewNodes({group: NewNode(each) for group, each in nodes.items()})


def reserved(*groups, made=2**40, pod="gone"):
    return Reservation(pod=f"default/{pod}", machine="m", resize=1, groups=groups, made=made)


class Site:
    """Groups a and b, with no nodes. One new node takes one of the `stuck` pods."""

    def __init__(self, reservations=(), stuck=0, taints=(), **fields):
        self.world = World(groups=dict.fromkeys("ab", WORKERS | {"maxSize": 100, "taints": taints}))
        by_uid = {f"reserved-{number}": each for number, each in enumerate(reservations)}
        self.fleet = replace(self.world.fleet, reservations=by_uid, **fields)
        self.stuck, self._names = numbered(burst(stuck, 1.5)), map(str, itertools.count())

    def snapshot(self):
        kube = Cluster(SimpleNamespace(namespace="hotnode"), "test")
        kube.volumes = Volumes
        for each in self.stuck:
            kube.pods._store(str(each), each)
        return GrowthSnapshot(self.world.provider.context, kube, self.fleet)

    def increase(self, group, delta):
        """Returns how many are held."""
        added = scaling.increase(self.fleet, group, delta, 100, self._names.__next__)
        added = self.snapshot().holding(added)
        self.fleet = self.fleet.with_slots(added)
        return sum(not slot.wants_launch for slot in added)


def test_nodes_on_their_way_take_the_first_pods_that_each_group_allows():
    picky = pod(1, name="picky", node_selector=(one_of("zone", "b"),))
    pods = [pod(3, name="large"), *burst(6, 1), picky]
    groups = templates(a=node(), b=node(labels={"zone": "b"}))

    def left(**upcoming):
        return [each.name for each in not_awaiting_nodes(pods, groups, upcoming)]

    assert left(a=1) == ["large", "p2", "p3", "p4", "p5", "picky"]
    assert left(a=1, b=2) == ["large", "picky"]
    assert left(a=9) == ["large", "picky"]
    assert left(a=3, b=1) == ["large"]


def test_a_node_takes_what_packs_and_not_what_only_adds_up():
    left = not_awaiting_nodes(burst(5000, 1.1), templates(a=node()), {"a": 10})
    assert (len(left), left[0].name) == (4990, "p10")


def test_a_pod_is_asked_for_where_it_fits_and_in_the_grown_machines_group():
    (grown,) = World().add()
    groups = templates(a=node(labels={"zone": "b"}), b=node(), workers=node())
    in_zone = (one_of("zone", "b"),)
    assert groups_asked_for(pod(1, node_selector=in_zone), grown, groups) == ("a", "workers")
    assert groups_asked_for(pod(3), grown, groups) == ()


def test_a_pod_that_fits_very_many_groups_is_asked_for_in_any():
    (grown,) = World().add()
    groups = templates(**{f"g{number}": node() for number in range(MOST_GROUPS + 1)})
    assert groups_asked_for(pod(1), grown, groups) == (ANY_GROUP,)
    site = Site([reserved(ANY_GROUP, made=90), reserved("b", made=101)])
    assert site.increase("a", 1) == site.increase("b", 1) == 1
    assert len(held_slots(close(site.fleet, {"reserved-1"}))) == 2
    assert held_slots(close(site.fleet, {"reserved-0"})) == []


def test_a_needless_slot_from_a_backup_is_dropped_so_that_its_machine_is_not_deleted():
    site = Site([reserved("a", made=90)] * 2)
    site.increase("a", 2)
    restored, fresh = held_slots(site.fleet)
    fleet = site.fleet.with_slots([restored.with_launch(restored=True)])
    fleet = close(fleet, set(fleet.reservations))
    assert [(slot.name, slot.deleting) for slot in fleet.slots.values()] == [(fresh.name, True)]
    assert not fleet.departed


def test_only_a_group_that_a_reservation_names_has_slots_held():
    site = Site([reserved("a")] * 2)
    assert (site.increase("b", 2), site.increase("a", 2)) == (0, 2)


def test_slots_launch_for_other_pods_unless_nodes_are_coming_for_them():
    site = Site([reserved("a")] * 8, stuck=6)
    assert (site.increase("b", 2), site.increase("a", 1), site.increase("a", 8)) == (0, 0, 5)


@pytest.mark.parametrize(
    ("fields", "held"),
    [
        ({}, 1),
        ({"repels": near("web", HOSTNAME_LABEL)}, 4),
        ({"spreads": spread("web", HOSTNAME_LABEL, max_skew=2)}, 2),
    ],
)
@pytest.mark.parametrize("bound_to", ["", "m"])
def test_no_more_is_held_than_the_pods_with_a_reservation_would_fill(fields, held, bound_to):
    pods = burst(4, 0.2, labels={"app": "web"}, **fields)
    site = Site([reserved("a", pod=each.name) for each in pods])
    site.stuck = [replace(p, uid=f"reserved-{n}", node=bound_to) for n, p in enumerate(pods)]
    assert [site.increase("a", 10), site.increase("a", 10)] == [held, 0]


@pytest.mark.parametrize(
    ("key", "held"),
    [
        ("startup-taint.cluster-autoscaler.kubernetes.io/cni", 1),
        ("ignore-taint.cluster-autoscaler.kubernetes.io/cni", 1),
        ("status-taint.cluster-autoscaler.kubernetes.io/busy", 1),
        ("node.cloudprovider.kubernetes.io/uninitialized", 1),
        ("example.com/declared", 1),
        ("example.com/lasting", 4),
    ],
)
def test_a_taint_that_the_autoscaler_overlooks_keeps_no_pod_off_a_new_node(key, held):
    growth = GrowthSettings(startup_taints=("example.com/declared",))
    taints = [{"key": key, "effect": "NoSchedule"}]
    assert Site([reserved("a")] * 4, 3, taints, growth=growth).increase("a", 4) == held


def test_in_a_flood_each_reservation_holds_one_slot_at_most():
    site = Site([reserved("a")] * 3 + [reserved("b")], stuck=FLOOD + 1)
    assert [site.increase("a", 2) for _ in range(3)] == [2, 1, 0]


def test_in_a_flood_no_slot_is_held_that_a_pod_given_up_on_may_need():
    site = Site([reserved("a")] * 3, stuck=FLOOD + 1, given_up=frozenset({"p0", "p1"}))
    assert site.increase("a", 5) == 1


@pytest.mark.parametrize(("pods", "groups"), [(0, ""), (1, "a"), (3, "aab"), (5000, "aabb")])
def test_held_slots_are_released_for_as_many_pods_as_need_them(pods, groups):
    site = Site([reserved("a", "b")] * 2)
    assert site.increase("b", 2) == site.increase("a", 2) == 2
    freed = release(site.fleet, burst(pods, 1.5), site.snapshot().templates, 200)
    assert "".join(slot.record.group for slot in freed if slot.wants_launch) == groups


def test_a_held_slot_waits_only_for_earlier_reservations_that_name_its_group():
    site = Site([reserved("a", "b", made=90), reserved("a", made=100), reserved("b", made=101)])
    assert site.increase("a", 1) == site.increase("b", 1) == 1
    assert len(held_slots(close(site.fleet, set()))) == 2
    assert [slot.record.group for slot in held_slots(close(site.fleet, {"reserved-0"}))] == ["a"]
