"""Growth for stuck pods. The test plays the autoscaler, and so decides when it asks."""

import pytest

from cloudprovider import app, config
from cloudprovider.growth.snapshot import GrowthSnapshot
from cloudprovider.journal import ConfigMapStore
from cloudprovider.kube import Api
from cloudprovider.runtime.loops import Runtime
from cloudprovider.sdk import GiB, Size
from tests.support.cluster import PODS
from tests.support.growth import AUTO, finish_growing, full_node, start_growing
from tests.support.waiting import until


def await_new_node(site, pod, group):
    """The node will not join until the test lets it."""
    site.kubelets.set(join=False)
    site.client.increase(group, 1)
    site.cluster.create_pod(pod, cpu="1500m")
    until(lambda: "on its way" in site.explain(pod))


def bind(cluster, pod, node):
    binding = {"metadata": {"name": pod}, "target": {"name": node}}
    cluster.api.create(f"{PODS}/{pod}/binding", binding)


def test_a_pod_larger_than_the_template_gets_room_and_both_are_told(site, cluster):
    name = full_node(site, maxSize=1)
    assert site.run_pod("large", cpu=3, memory="5Gi") == name
    assert site.size_of(name).cpu == 5
    assert 5 * GiB < site.size_of(name).memory < 5.5 * GiB
    assert name in site.event("GrowingNode", "large")["message"]
    assert "default/large" in site.event("Growing", name)["message"]
    until(lambda: "Nothing to do" in site.explain("large"))


def test_a_slot_that_growth_covers_is_held_and_withdrawn_two_refreshes_after_the_pod_binds(site):
    name = full_node(site)
    start_growing(site, "one")
    for spelling in ("one", "default/one", "pod/one"):
        assert "is growing to 3 CPU" in site.explain(spelling)
    site.client.increase("workers", 1)
    assert site.client.target("workers") == 1

    assert finish_growing(site, "one") == [name]
    site.outcome(name)
    site.client.refresh()
    assert len(site.provider.machines("held")) == 1
    until(lambda: site.client.refresh().target("workers") == 0)
    assert "creating" not in site.provider.log().split("Growing")[1]
    until(lambda: "growth has made it needless" in site.provider.log())


def test_of_eight_pods_three_get_growth_and_five_get_nodes_at_once(site, cluster):
    name = full_node(site, resize=AUTO | {"maxCpu": 6})
    pods = [f"pod-{n}" for n in range(8)]
    start_growing(site, *pods)
    site.kubelets.set(join=False)
    site.client.increase("workers", 8)
    site.provider.wait_for(5, "joining")
    assert len(site.provider.machines("held")) == 3

    site.kubelets.set(join=True)
    assert finish_growing(site, *pods).count(name) == 3
    until(lambda: site.client.refresh().target("workers") == 5)
    assert sorted(machine.size.cpu for machine in site.sim.machines().values()) == [2] * 5 + [6]
    assert len(cluster.events("Growing")) == 1


def test_slots_that_no_pod_accounts_for_launch_during_a_growth(site):
    name = full_node(site)
    start_growing(site, "one", "two", cpu="600m")
    site.kubelets.set(join=False)
    site.client.increase("workers", 3)
    site.provider.wait_for(2, "joining")
    assert len(site.provider.machines("held")) == 1
    assert finish_growing(site, "one", "two") == [name, name]
    until(lambda: site.client.refresh().target("workers") == 2)


def test_a_held_slot_launches_for_a_later_pod_that_the_autoscaler_counts_on_it_for(site, cluster):
    name = full_node(site, resize=AUTO | {"maxCpu": 3})
    start_growing(site, "one")
    site.client.increase("workers", 1)
    assert len(site.provider.machines("held")) == 1

    cluster.create_pod("late", cpu="1500m")
    site.provider.wait_for(0, "held")
    assert finish_growing(site, "one", "late").count(name) == 1
    until(lambda: site.client.refresh().target("workers") == 1)


def test_a_held_slot_stays_held_for_a_later_pod_that_growth_serves_too(site, cluster):
    names = {full_node(site), *site.add()}
    site.run_pod("neighbour", cpu="1500m")
    start_growing(site, "one")
    site.client.increase("workers", 1)
    cluster.create_pod("late", cpu="1500m")
    site.provider.wait_for(2, "resizing")
    assert set(finish_growing(site, "one", "late")) == names
    until(lambda: site.client.refresh().target("workers") == 0)
    assert site.sim.machines().keys() == names


def test_another_groups_slots_are_held_too_and_a_crash_changes_nothing(site, cluster):
    name = full_node(site, maxSize=1, groups={"second": {}})
    start_growing(site, "one")
    site.client.increase("second", 1)
    assert len(site.provider.restart().machines("held")) == 1

    assert finish_growing(site, "one") == [name]
    until(lambda: site.client.refresh().target("second") == 0)
    assert [machine.size.cpu for machine in site.sim.machines().values()] == [3]


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_crash_around_the_hypervisors_call_grows_once_and_loses_no_pod(site, cluster, when):
    name = full_node(site)
    site.sim.faults({"effect": "crash", "operation": "resize", "when": when})
    cluster.create_pod("one", cpu="1500m")
    site.provider.process.wait(90)
    assert site.size_of(name).cpu == {"before": 2, "after": 3}[when]
    site.sim.faults()
    site.provider.restart()
    assert site.node_of("one") == name
    assert [machine.size.cpu for machine in site.sim.machines().values()] == [3]


def test_a_slot_is_held_though_a_pod_awaits_another_groups_node(site):
    name = full_node(site, groups={"second": {}})
    await_new_node(site, "patient", "second")
    start_growing(site, "one", nodeSelector={"hotnode/group": "workers"})
    site.client.increase("workers", 1)
    assert len(site.provider.machines("held")) == 1
    site.kubelets.set(join=True)
    site.node_of("patient")
    assert finish_growing(site, "one") == [name]
    until(lambda: site.client.refresh().target("workers") == 0)


def test_a_failed_growth_launches_the_held_slot_and_is_not_tried_again(site):
    name = full_node(site)
    site.sim.faults({"effect": "hang", "operation": "resize"})
    start_growing(site, "one")
    site.client.increase("workers", 1)
    site.kubelets.set(join=False)
    site.sim.faults({"effect": "noCapacity", "operation": "resize"})
    site.provider.wait_for(1, "joining")
    site.sim.faults()
    assert "did not grow" in site.event("GrowthFailed", "one")["message"]
    assert "left to the autoscaler" in site.explain("one")

    site.kubelets.set(join=True)
    assert site.node_of("one") != name
    assert {machine.size.cpu for machine in site.sim.machines().values()} == {2}


def test_a_pod_that_stays_pending_after_its_growth_goes_to_the_autoscaler(site, cluster):
    name = full_node(site, resize=AUTO | {"timeout": "8s"})
    start_growing(site, "one")
    site.client.increase("workers", 1)
    cluster.create_pod("thief", cpu="1400m", nodeName=name)
    assert finish_growing(site, "one") != [name]
    assert site.size_of(name).cpu == 3


def test_a_pod_that_swaps_places_with_another_gets_its_node_and_launches_no_second(site, cluster):
    name = full_node(site, resize=AUTO | {"maxCpu": 3})
    start_growing(site, "promised")
    site.kubelets.set(join=False)
    cluster.create_pod("other", cpu="1500m")
    site.wait_until_unschedulable("other")
    site.client.increase("workers", 2)
    site.provider.wait_for(1, "held")
    bind(cluster, "other", name)
    site.kubelets.set(follow_resizes=True)
    until(lambda: site.client.refresh().target("workers") == 1)

    site.kubelets.set(join=True)
    assert site.node_of("promised") != name
    assert not cluster.events("GrowthFailed")


def test_a_node_that_a_pods_anti_affinity_rules_out_does_not_grow(site, cluster):
    name = full_node(site)
    term = {"labelSelector": {}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    cluster.create_pod("loner", cpu="1500m", affinity=affinity)
    until(lambda: "affinity" in site.explain("loner"))
    site.client.increase("workers", 1)
    assert site.node_of("loner") != name
    assert not cluster.events("Growing")


def test_a_pod_that_a_new_node_is_coming_for_causes_no_growth(site, cluster):
    name = full_node(site)
    await_new_node(site, "patient", "workers")
    site.kubelets.set(join=True)
    assert site.node_of("patient") != name
    assert not cluster.events("Growing")


def test_explain_says_when_no_growing_group_has_a_node(site, cluster):
    site.start(resize=AUTO, groups={"second": {}})
    site.add(group="second")
    cluster.create_pod("large", cpu=3)
    site.wait_until_unschedulable("large")
    assert "have no node yet" in site.explain("large")


def test_explain_names_what_keeps_a_pod_from_the_scheduler(site, cluster):
    full_node(site)
    cluster.create_pod("gated", cpu=3, schedulingGates=[{"name": "quota"}])
    cluster.create_pod("foreign", cpu=3, schedulerName="batch")
    assert "has scheduling gates" in until(lambda: site.explain("gated"))
    assert "has another scheduler" in until(lambda: site.explain("foreign"))
    assert not cluster.events("Growing")


def test_a_pod_that_is_yet_to_be_bound_to_its_new_node_causes_no_growth(site, cluster):
    name = full_node(site, groups={"second": {}})
    await_new_node(site, "patient", "second")
    with cluster.plane.scheduler_frozen():
        site.kubelets.set(join=True)
        until(lambda: "It fits on second-" in site.explain("patient"))
    assert site.node_of("patient") != name
    assert not cluster.events("Growing")


def test_a_pod_that_is_bound_during_a_decision_counts_once(site, cluster):
    name = full_node(site)
    site.provider.cli("pause")
    cluster.create_pod("late", cpu="1500m")
    site.wait_until_unschedulable("late")
    api, settings = Api(cluster.kubeconfig, "hotnode"), config.load(site.provider.config_file)
    context = app.Provider(settings, {}, ConfigMapStore(api, "test"), Runtime(), api).context
    for informer in (context.kube.nodes, context.kube.pods):
        informer.start()
        site.stack.callback(informer.stop)
    until(lambda: context.kube.is_current)

    snapshot = GrowthSnapshot(context, context.kube, context.fleet)
    assert [pod.name for pod in snapshot.stuck] == ["late"]
    bind(cluster, "late", name)
    until(lambda: not context.kube.stuck_pods())
    assert [[pod.name for pod in each.pods] for each in snapshot.candidates] == [["resident"]]


def test_a_daemon_set_pod_and_an_infeasible_resize_grow_their_own_node(site, cluster):
    name = full_node(site)
    cluster.create_workload("DaemonSet", "agent", cpu=1)
    until(lambda: len(cluster.running_pods()) == 2)
    assert site.size_of(name).cpu == 3

    def applied():
        (status,) = cluster.pod("resident")["status"]["containerStatuses"]
        return status["resources"]["requests"]["cpu"]

    for cpu in ("4", "5"):
        site.outcome(name)
        containers = cluster.pod("resident")["spec"]["containers"]
        containers[0]["resources"]["requests"]["cpu"] = cpu
        cluster.api.patch(f"{PODS}/resident/resize", {"spec": {"containers": containers}})
        until(lambda cpu=cpu: applied() == cpu)
    assert site.size_of(name).cpu == 6
    assert len(cluster.events("GrowingNode")) <= 3, "one for each growth"


def test_unused_room_goes_back_as_far_as_requests_use_and_the_floor_allow(site, cluster):
    name = full_node(site, resize=AUTO | {"shrinkAfter": "1s"})
    site.provider.cli("resize", name, "--cpu", 3)
    site.run_pod("stays", cpu=2)
    site.run_pod("leaves", cpu=2, memory="8Gi")
    site.sim.change(name, used_memory=6 * GiB)
    cluster.delete_pod("leaves")
    until(lambda: site.size_of(name).cpu == 4)
    assert 6.5 * GiB < site.size_of(name).memory < 7 * GiB, "the guest still uses 6Gi"

    site.sim.change(name, used_memory=0)
    cluster.delete_pod("stays")
    until(lambda: site.size_of(name) == Size(3, 4 * GiB))
    site.outcome(name)
    shrinks = site.provider.log().count("Shrinking")
    site.barrier()
    assert site.provider.log().count("Shrinking") == shrinks
    assert list(cluster.running_pods()) == ["resident"]


def test_a_node_that_is_back_at_its_initial_size_rejoins_its_group(site, cluster):
    name = full_node(site, resize=AUTO | {"shrinkAfter": "1s"})
    site.run_pod("brief", cpu=2)
    assert site.machine(name)["nodeGroup"] == "workers.resized"
    cluster.delete_pod("brief")
    until(lambda: site.machine(name)["nodeGroup"] == "workers")
    assert site.size_of(name) == Size(2, 4 * GiB)
