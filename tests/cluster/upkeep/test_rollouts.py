"""Replacements that are planned: roll-outs, expiry and `hotnode replace`."""

from datetime import UTC, datetime, timedelta

import pytest

from cloudprovider.sdk import GiB, Size
from tests.support.balloons import BALLOONED, inflation
from tests.support.cluster import NODES, PODS, is_ready
from tests.support.histories import history
from tests.support.waiting import until

AUTO = {"auto": True}
NEW_IMAGE = {"machine": {"image": "v2"}}


def outdated(provider):
    return [name for name, machine in provider.machines().items() if machine["outdated"]]


def serving(pods):
    return sum(
        pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
        for pod in pods
    )


def closed_and_open(nodes):
    closed = sum(bool(node["spec"].get("unschedulable")) for node in nodes)
    in_service = sum(is_ready(n) and not n["spec"].get("unschedulable") for n in nodes)
    return closed, in_service, {node["metadata"]["name"] for node in nodes}


def test_ten_nodes_roll_under_a_disruption_budget_through_kill_9(site, cluster):
    provider = site.start(rollout=AUTO, disruption={"max": "20%"}, machine={"image": "v1"})
    old = site.add(10)
    cluster.create_workload("Deployment", "web", cpu="1100m", replicas=10)
    until(lambda: len(cluster.running_pods()) == 10)
    cluster.create_budget("web", {"app": "web"}, maxUnavailable=1)

    def has_reached(stage, with_left):
        stages = [m.get("upkeep", {}).get("stage") for m in provider.machines().values()]
        return stage in stages and len(outdated(provider)) <= with_left

    with (
        history(cluster.api, PODS, serving) as pods,
        history(cluster.api, NODES, closed_and_open) as nodes,
    ):
        site.reconfigure(**NEW_IMAGE)
        site.waits_for(None, "the budget of 2 is taken by")
        assert "roll-out in workers: " in provider.cli("status").stdout
        for stage, left in (("add", 10), ("drain", 8), ("delete", 6)):
            until(lambda s=stage, n=left: has_reached(s, n), stage, timeout=180, interval=0.02)
            provider.restart()
        until(lambda: not set(old) & cluster.nodes().keys(), "the roll-out", timeout=400)

    assert min(pods) == 9
    assert max(closed for closed, _, _ in nodes) <= 2
    assert min(in_service for _, in_service, _ in nodes) == 10
    assert len(provider.wait_for(10)) == len(site.sim.machines()) == len(cluster.nodes()) == 10
    assert set().union(*(names for _, _, names in nodes)) == {*old, *cluster.nodes()}
    assert not outdated(provider)
    until(lambda: len(cluster.running_pods()) == 10)


@pytest.mark.parametrize("mode", [{}, BALLOONED], ids=["hotplug", "balloon"])
def test_a_size_set_by_hand_is_reached_before_the_drain(site, cluster, mode):
    provider = site.start(**mode)
    (name,) = site.add()
    provider.cli("resize", name, "--cpu", 6, "--memory", "10Gi")
    cluster.create_workload("Deployment", "big", cpu=5, replicas=1)
    until(cluster.running_pods)

    def cpus_in_service(nodes):
        in_service = [node for node in nodes if not node["spec"].get("unschedulable")]
        return max((int(node["status"]["capacity"]["cpu"]) for node in in_service), default=0)

    with history(cluster.api, NODES, cpus_in_service) as largest:
        said = provider.cli("replace", name).stdout
    assert min(largest) >= 6
    (new,) = site.sim.machines()
    assert f"{name} replaced by {new}" in said
    assert site.size_of(new) == Size(6, 10 * GiB)
    assert not mode or inflation(cluster, new) == (2, 6)
    until(lambda: [pod["spec"]["nodeName"] for pod in cluster.running_pods().values()] == [new])


def test_a_full_host_is_rolled_with_no_extra_machine(site):
    hosts = {"hosts": [{"name": "a", "cpu": 4}]}
    provider = site.start(rollout=AUTO, disruption={"surge": False}, backend=hosts)
    old = site.add(2)
    site.reconfigure(**NEW_IMAGE)
    new = [site.successor_of(name) for name in old]
    assert site.sim.machines().keys() == set(new)
    assert provider.status()["failures"] == []


def test_a_failed_successor_that_leaves_its_group_too_small_is_a_warning(site):
    provider = site.start(rollout=AUTO, disruption={"surge": False}, minSize=1)
    site.add()
    site.sim.faults({"effect": "misconfigured", "operation": "create"})
    site.reconfigure(**NEW_IMAGE)
    until(lambda: "below its minSize" in str(provider.status()["warnings"]))
    site.sim.faults()
    site.add()
    assert provider.status()["warnings"] == []


def test_a_group_whose_successors_fail_backs_off_and_holds_up_no_other(site):
    provider = site.start(rollout=AUTO, groups={"other": {"rollout": AUTO}})
    kept, (rolled,) = site.add(2), site.add(1, "other")
    site.sim.faults({"effect": "misconfigured", "operation": "create", "group": "workers"})
    site.reconfigure(**NEW_IMAGE)
    site.reconfigure("other", **NEW_IMAGE)
    new = site.successor_of(rolled)
    for name in kept:
        site.waits_for(name, "the group backs off for 1 min")
    until(lambda: provider.machines().keys() == site.sim.machines().keys() == {new, *kept})

    site.sim.faults()
    site.reconfigure(machine={"image": "v3"})
    for name in kept:
        site.successor_of(name)


def test_a_successor_that_breaks_after_it_was_ready_is_given_up(site, cluster):
    provider = site.start(joinTimeout="15s")
    (name,) = site.add()
    site.run_pod("guarded", labels={"app": "db"})
    cluster.create_budget("db", {"app": "db"}, minAvailable=1)
    site.reconfigure(rollout=AUTO, **NEW_IMAGE)
    until(lambda: cluster.node(name)["spec"].get("unschedulable"), "the drain to begin")
    (new,) = provider.machines().keys() - {name}
    site.kubelets.set(new, ready=False)
    assert "is not Ready" in site.event("ReplacementFailed", name)["message"]
    until(lambda: not cluster.node(name)["spec"].get("unschedulable"), "the cordon to go")


def test_a_machine_is_kept_if_its_drain_times_out(site, cluster):
    site.start(rollout=AUTO, disruption={"drainTimeout": "2s"})
    (name,) = site.add()
    site.run_pod("guarded", labels={"app": "db"})
    cluster.create_budget("db", {"app": "db"}, minAvailable=1)
    site.reconfigure(**NEW_IMAGE)
    assert "default/guarded" in site.event("ReplacementFailed", name)["message"]
    until(lambda: not cluster.node(name)["spec"].get("unschedulable"))
    assert "guarded" in cluster.running_pods()

    # The successor that it got then is used again.
    cluster.delete_pod("guarded")
    (spare,) = site.sim.machines().keys() - {name}
    assert f"replaced by {spare}" in site.provider.cli("replace", name).stdout


def test_replace_reports_its_timeout_although_a_roll_out_wants_the_machine_too(site, cluster):
    provider = site.start(rollout=AUTO)
    (name,) = site.add()
    site.run_pod("guarded", labels={"app": "db"})
    cluster.create_budget("db", {"app": "db"}, minAvailable=1)
    site.reconfigure(**NEW_IMAGE)
    until(lambda: cluster.node(name)["spec"].get("unschedulable"), "the drain to begin")
    assert (
        "the drain timed out"
        in provider.cli("replace", name, "--timeout", "2s", check=False).stderr
    )
    site.waits_for(name, "the group backs off")


def test_a_group_above_its_max_size_is_rolled_and_gets_no_larger(site):
    site.start(rollout=AUTO)
    old = site.add(2)
    site.reconfigure(maxSize=1, **NEW_IMAGE)
    sizes = set()
    until(lambda: sizes.add(len(site.sim.machines())) or not set(old) & site.sim.machines().keys())
    assert {site.successor_of(name) for name in old} == site.sim.machines().keys()
    assert max(sizes) == 2


def test_a_budget_of_none_also_spares_an_unhealthy_machine(site):
    provider = site.start(rollout=AUTO, disruption={"max": 0})
    (name,) = site.add()
    site.kubelets.set(name, ready=False)
    until(lambda: provider.machines()[name]["state"] == "notReady")
    site.reconfigure(**NEW_IMAGE)
    site.waits_for(name, "disruption.max is 0")


def test_old_machines_are_replaced_only_in_a_window(site):
    def window(hours_ago):
        opening = datetime.now(UTC) - timedelta(hours=hours_ago)
        return {"windows": [{"cron": f"{opening.minute} {opening.hour} * * *", "duration": "2h"}]}

    site.start(rollout={"maxAge": "1s"}, disruption=window(3))
    (name,) = site.add()
    site.waits_for(name, "the next window opens at")
    site.reconfigure(disruption=window(1))
    site.successor_of(name)


def test_shields_and_local_volumes_are_passed_over_and_named(site, cluster):
    provider = site.start(rollout=AUTO)
    by_node, by_pod, by_volume, plain = site.add(4)
    shield = {"hotnode/do-not-disrupt": "true"}
    cluster.api.patch(f"{NODES}/{by_node}", {"metadata": {"annotations": shield}})
    site.run_pod("job", annotations=shield, nodeName=by_pod)
    with cluster.claim("data", place=("kubernetes.io/hostname", by_volume)):
        site.reconfigure(**NEW_IMAGE)
        site.successor_of(plain)
        site.waits_for(by_node, "its Node is annotated do-not-disrupt")
        site.waits_for(by_pod, "pod default/job is annotated do-not-disrupt")
        site.waits_for(by_volume, "claim default/data is bound to a local volume")
        assert "default/data" in site.event("DisruptionBlocked", by_volume)["message"]
        assert "passed over" in provider.cli("status").stdout

        cluster.delete_pod("job")
        site.successor_of(by_pod)
        assert "name it to replace it" in provider.cli("replace", check=False).stderr
        provider.cli("replace", by_volume, by_node)
    assert not outdated(provider)


def test_a_pause_lifts_the_cordon_of_a_drain_under_way(site, cluster):
    provider = site.start(rollout=AUTO)
    (name,) = site.add()
    site.run_pod("guarded", labels={"app": "db"})
    cluster.create_budget("db", {"app": "db"}, minAvailable=1)
    site.reconfigure(**NEW_IMAGE)
    until(lambda: cluster.node(name)["spec"].get("unschedulable"))
    provider.cli("pause")
    until(lambda: not cluster.node(name)["spec"].get("unschedulable"))
    cluster.delete_pod("guarded")
    site.waits_for(name, "paused")
    provider.cli("resume")
    site.successor_of(name)
