"""Upkeep beside the real autoscaler, which removes idle nodes and remembers old ones."""

from tests.support.waiting import until


def reconfigure(world, **keys):
    world.provider.config["groups"]["workers"] |= keys
    world.provider.write_config()


def test_a_roll_out_at_max_size_makes_the_autoscaler_add_and_remove_nothing(world, cluster):
    world.start(workers={"maxSize": 3, "rollout": {"auto": True}})
    cluster.create_workload("Deployment", "web", cpu="1500m", replicas=3)
    until(lambda: len(cluster.running_pods()) == 3)
    old = set(cluster.nodes())

    reconfigure(world, machine={"image": "v2"})
    until(lambda: not old & cluster.nodes().keys(), "the roll-out", timeout=300)
    until(lambda: len(cluster.running_pods()) == 3)
    world.loops(2)
    assert (world.nodes_asked_for, len(world.sim.machines())) == (3, 3)
    assert not cluster.events("ReplacementFailed")


def test_an_emptied_group_is_planned_from_its_new_size(world, cluster):
    world.start(workers={})
    world.run_pod("small", cpu=1)
    world.loops(2)
    cluster.delete_pod("small")
    world.wait_until_empty()
    cluster.create_pod("large", cpu=6)
    world.wait_for_refusal("large")

    reconfigure(world, cpu=8)
    assert cluster.node(world.node_of("large"))["status"]["capacity"]["cpu"] == "8"
