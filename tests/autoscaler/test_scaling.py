from tests.support.cluster import APPS
from tests.support.waiting import until


def test_pending_pods_take_a_group_from_zero_to_three_and_back(world, cluster):
    world.start(workers={})

    cluster.create_workload("Deployment", "web", cpu="1500m", replicas=3)
    until(lambda: len(cluster.running_pods()) == 3)
    machines = world.sim.machines()
    assert len(machines) == 3
    assert {name: node["spec"]["providerID"] for name, node in cluster.nodes().items()} == {
        name: machine.provider_id for name, machine in machines.items()
    }

    cluster.api.patch(f"{APPS}/deployments/web", {"spec": {"replicas": 0}})
    world.wait_until_empty()
    assert world.nodes_asked_for == 3
    assert world.autoscaler.metric("errors_total") == 0
    until(lambda: not cluster.tokens(), "the join tokens to be revoked")


def test_empty_groups_are_told_apart_by_their_templates(world, cluster):
    device = {"example.com/fpga": 1}
    world.start(
        plain={},
        roomy={"memory": "16Gi", "labels": {"pool": "roomy"}},
        special={"resources": device, "taints": [{"key": "fpga", "effect": "NoSchedule"}]},
    )
    containers = [{"name": "main", "image": "pause", "resources": {"limits": device}}]

    cluster.create_pod("intolerant", containers=containers)
    cluster.create_pod("too-large", memory="16Gi")
    world.wait_for_refusal("intolerant")
    world.wait_for_refusal("too-large")
    assert world.nodes_asked_for == 0

    cluster.create_pod("cache", memory="12Gi", nodeSelector={"pool": "roomy"})
    cluster.create_pod("tolerant", containers=containers, tolerations=[{"operator": "Exists"}])
    cluster.delete_pod("intolerant")
    assert world.node_of("cache").startswith("roomy-")
    assert world.node_of("tolerant").startswith("special-")
    assert world.nodes_asked_for == 2


def test_a_pod_that_asks_for_huge_pages_scales_a_group_from_zero(world, cluster):
    def asking(pages, memory="16Mi"):
        limits = {"hugepages-2Mi": pages, "memory": memory}
        return [{"name": "main", "image": "pause", "resources": {"limits": limits}}]

    world.start(plain={}, paged={"resources": {"hugepages-2Mi": "1Gi"}})
    cluster.create_pod("too-many", containers=asking("2Gi"))
    cluster.create_pod("counts-them-twice", containers=asking("1Gi", memory="3Gi"))
    world.wait_for_refusal("too-many")
    world.wait_for_refusal("counts-them-twice")
    assert world.nodes_asked_for == 0

    assert world.run_pod("database", containers=asking("1Gi")).startswith("paged-")
    assert world.nodes_asked_for == 1


def test_an_empty_groups_template_leaves_out_what_kubelet_reserves(world, cluster):
    world.start(workers={"kubelet": {"systemReserved": {"memory": "1Gi"}}})
    cluster.create_pod("too-large", memory="3584Mi")
    world.wait_for_refusal("too-large")
    assert world.nodes_asked_for == 0
    world.run_pod("smaller", memory="2Gi")
    world.loops(2)
    assert world.nodes_asked_for == 1


def test_a_node_that_is_slow_to_join_and_to_be_ready_is_waited_for(world, cluster):
    world.start(workers={})
    world.kubelets.set(join=False, ready=False)

    cluster.create_pod("patient", cpu=1)
    (name,) = until(world.sim.machines)
    world.loops(6)
    assert list(world.sim.machines()) == [name]

    world.kubelets.set(join=True)
    until(lambda: world.autoscaler.metric("nodes_count", state="notStarted") == 1)
    world.loops(6)
    assert list(world.sim.machines()) == [name]

    world.kubelets.set(ready=True)
    assert world.node_of("patient") == name
    assert world.nodes_asked_for == 1


def test_killing_the_provider_during_a_scale_up_adds_no_extra_machine(world, cluster):
    world.start(workers={})
    world.sim.faults({"effect": "hang", "operation": "create", "when": "midway"})
    cluster.create_workload("Deployment", "web", cpu="1500m", replicas=2)
    until(lambda: len(world.sim.machines()) == 2)
    half_made = world.sim.machines().keys()

    world.provider.kill()
    world.sim.faults()
    world.loops(1)
    world.provider.start()

    until(lambda: len(cluster.running_pods()) == 2)
    until(lambda: world.autoscaler.metric("nodes_count", state="ready") == 2)
    assert world.sim.machines().keys() == half_made
    assert world.nodes_asked_for == 2
