from dataclasses import replace

from cloudprovider.fleet.k8s.nodes import Node, NodeResources
from cloudprovider.resize import steps
from cloudprovider.upkeep import health
from cloudprovider.upkeep.budget import is_unavailable
from tests.support.world import World


def test_a_node_that_a_failed_resize_leaves_down_takes_its_share_at_once():
    world = World()
    (slot,) = world.add()
    world.run().resize(slot, cpu=4)
    slot = world.fleet.slots[slot.name]
    silent = Node(name=slot.name, resources=NodeResources({}, {}), ready=False)
    slot = replace(slot, health=health.assess(world.fleet, slot, silent, now=0))
    assert slot.record.resize
    assert not slot.health.problem
    assert is_unavailable(steps.cancel(slot, "it timed out", now=0))
