"""What a Node is marked with."""

from dataclasses import replace

from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.resources import NodeResources
from cloudprovider.resize import marks
from cloudprovider.sdk import GiB
from tests.support.world import World


def node_with(memory):
    return Node(name="n", resources=NodeResources({"cpu": 2000, "memory": memory}, {}))


def test_a_node_that_waits_for_its_deletion_is_cordoned():
    (slot,) = World().add()
    assert marks.patch_for(slot, node_with(3 * GiB), None) is None
    patch = marks.patch_for(replace(slot, deleting=True), node_with(3 * GiB), None)
    assert patch["spec"] == {"unschedulable": True}


def test_a_node_that_offers_more_than_its_machine_has_is_tainted():
    slot = World().add()[0].revised(resized=True)
    assert marks.patch_for(slot, node_with(3 * GiB), None) is None
    (taint,) = marks.patch_for(slot, node_with(8 * GiB), None)["spec"]["taints"]
    assert taint["key"] == "hotnode/resizing"
