from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cloudprovider.fleet import balloons
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.resources import NodeResources, total
from cloudprovider.fleet.records import BalloonKind, Digests, Resize, Step
from cloudprovider.numa.kubelets import KubeletSettings
from cloudprovider.numa.zones import (
    NUMA_LIMIT,
    POLICY,
    SCOPE,
    mistakes,
    presumed_attributes,
    zones_of,
)
from cloudprovider.sdk import GiB, KiB, MiB, Size
from tests.support.world import World

EVEN = (Size(2, 2 * GiB),) * 2
PLAIN = {POLICY: "none", SCOPE: "container", NUMA_LIMIT: "8"}


@pytest.fixture(scope="module")
def world():
    world = World(numa={"cells": 2}, kubelet={"topologyManagerPolicy": "restricted"})
    world.add()
    world.run()
    return world


def slot(world, cells=EVEN, **record):
    (made,) = world.fleet.slots.values()
    return replace(made.revised(**record), machine=replace(made.machine, cells=cells))


def node(cpu=4, memory=4000 * MiB, reserved_cpu=0, reserved_memory=0, name="a", **keys):
    capacity = {"cpu": cpu * 1000, "memory": memory}
    allocatable = {"cpu": cpu * 1000 - reserved_cpu, "memory": memory - reserved_memory}
    return Node(name=name, uid=name, resources=NodeResources(capacity, allocatable), **keys)


def column(zones, figure, resource):
    return [getattr(zone, figure)[resource] for zone in zones]


@settings(deadline=None, max_examples=50)
@given(st.data(), st.lists(st.integers(0, 8), max_size=11), st.integers(1, 2**30))
def test_the_zones_add_up_to_the_node(world, data, more_cpus, kib):
    cells = tuple(Size(cpus, GiB) for cpus in (1, *more_cpus))
    cpus = data.draw(st.integers(1, 1 + sum(more_cpus)))
    reserved = data.draw(st.integers(0, cpus * 1000)), data.draw(st.integers(0, kib * KiB))
    shown = node(cpus, kib * KiB, *reserved)
    zones = zones_of(slot(world, cells), shown, None)
    assert total(zone.capacity for zone in zones) == shown.resources.capacity
    assert total(zone.available for zone in zones) == shown.resources.allocatable
    for zone, cell in zip(zones, cells, strict=True):
        assert 0 <= zone.allocatable["cpu"] <= zone.capacity["cpu"] <= cell.cpu * 1000
        assert 0 <= zone.allocatable["memory"] <= zone.capacity["memory"]


def test_reservations_come_out_of_the_first_cell_and_then_the_next(world):
    zones = zones_of(slot(world), node(reserved_cpu=2500, reserved_memory=100 * MiB), None)
    assert column(zones, "allocatable", "cpu") == [0, 1500]
    assert column(zones, "allocatable", "memory") == [1900 * MiB, 2000 * MiB]


def test_a_growth_that_the_node_never_showed_is_not_published(world):
    zones = zones_of(slot(world), node(cpu=3, memory=2 * GiB), None)
    assert column(zones, "capacity", "cpu") == [2000, 1000]
    assert column(zones, "capacity", "memory") == [GiB, GiB]


def test_a_machine_whose_cells_are_unknown_is_one_zone(world):
    (zone,) = zones_of(slot(world, cells=()), node(), None)
    assert zone.capacity == node().resources.capacity


@pytest.mark.parametrize("shown", [node(cpu=5), node(cpu=0), node(memory=0)])
def test_there_are_no_zones_for_a_node_that_the_cells_cannot_explain(world, shown):
    assert zones_of(slot(world), shown, None) is None


@pytest.mark.parametrize("step", Step)
def test_a_resize_holds_the_zones_until_it_is_confirmed(world, step):
    resize = Resize(id=1, step=step, deadline=0, previous=Size(2, 2 * GiB))
    zones = zones_of(slot(world, resize=resize), node(), None)
    assert (zones is not None) == (step is Step.RELEASE)


def test_a_balloon_is_taken_from_every_cell_once_kubelet_has_applied_it(world):
    sizes = {"ceiling": Size(4, 4 * GiB), "wanted": Size(1, 3 * GiB)}
    ballooned = slot(world, balloon=BalloonKind.BACKED, **sizes)
    requests = balloons.wanted_requests(ballooned.record)
    pending = balloons.Balloon(name="b", uid="b", node="a", asked=requests, applied=None)
    assert zones_of(ballooned, node(), None) is None
    assert zones_of(ballooned, node(), pending) is None
    zones = zones_of(ballooned, node(), replace(pending, applied=requests))
    assert column(zones, "available", "cpu") == [500, 500]
    assert column(zones, "available", "memory") == [1488 * MiB] * 2


def test_an_annotation_beats_a_label_which_beats_the_group(world):
    limit, scope = "hotnode/max-allowable-numa-nodes", "hotnode/topology-manager-scope"
    marked = node(labels={limit: "10", scope: "pod"}, annotations={limit: "16"})
    found = presumed_attributes(slot(world), world.fleet.groups["workers"], marked, {})
    assert found == {POLICY: "restricted", SCOPE: "pod", NUMA_LIMIT: "16"}


@pytest.mark.parametrize("published", [{}, PLAIN])
def test_a_changed_group_says_nothing_of_an_older_machine(world, published):
    older, group = slot(world, digests=Digests("old", "old")), world.fleet.groups["workers"]
    assert presumed_attributes(older, group, node(), published) == published


@pytest.mark.parametrize("text", ["7", "", "-9", "9.5", "nine", "9\n"])
def test_a_limit_that_kubelet_would_refuse_is_ignored_and_named(world, text):
    marked = node(annotations={"hotnode/max-allowable-numa-nodes": text})
    found = presumed_attributes(slot(world), world.fleet.groups["workers"], marked, {})
    assert found[NUMA_LIMIT] == "8"
    (mistake,) = mistakes(marked)
    assert repr(text) in mistake


class Kubelets:
    """Stands in for the clock, the threads and the API server. `answer` ends the open requests."""

    def __init__(self):
        self.time, self.allowed, self.reply, self.open = 0, True, {"kubeletconfig": {}}, []
        runtime = SimpleNamespace(spawn=lambda _, work: self.open.append(work))
        api = SimpleNamespace(
            get=lambda _: self.reply, create=lambda *_: {"status": {"allowed": self.allowed}}
        )
        context = SimpleNamespace(now=lambda: self.time, runtime=runtime)
        self.settings = KubeletSettings(context, api)

    def answer(self, *nodes):
        self.settings.follow(nodes)
        asked, self.open = self.open, []
        return len([work() for work in asked])


def test_a_kubelet_is_asked_again_after_a_minute_or_when_its_node_changes():
    kubelets = Kubelets()
    assert [kubelets.answer(node(), node(name="down", ready=False)) for _ in range(2)] == [1, 0]
    assert kubelets.settings.of(node()) == PLAIN
    kubelets.time, kubelets.reply = 60, {"kubeletconfig": {SCOPE: "pod"}}
    assert kubelets.answer(node()) == 1
    assert kubelets.settings.of(node())[SCOPE] == "pod"
    assert kubelets.answer(node(labels={"new": ""})) == 1


@pytest.mark.parametrize("reply", [None, [], {}, {"kubeletconfig": "text"}])
def test_a_reply_that_makes_no_sense_leaves_the_last_answer(reply):
    kubelets = Kubelets()
    kubelets.answer(node())
    kubelets.time, kubelets.reply = 60, reply
    assert kubelets.answer(node()) == 1
    assert kubelets.settings.of(node()) == PLAIN


def test_few_kubelets_are_asked_at_once_and_none_without_the_right():
    kubelets, nodes = Kubelets(), [node(name=str(n)) for n in range(10)]
    kubelets.settings.follow(nodes)
    assert [kubelets.answer(*nodes) for _ in range(3)] == [8, 2, 0]
    kubelets.time, kubelets.allowed = 60, False
    assert kubelets.answer(*nodes) == 0
    assert kubelets.settings.of(nodes[0]) is None
