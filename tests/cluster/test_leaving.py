"""Drains, the clean-up of Nodes, and outages."""

import grpc
import pytest

from tests.support.provider import Provider
from tests.support.waiting import until


def test_a_node_goes_only_once_its_machine_is_confirmed_gone(site, cluster):
    provider = site.start()
    cluster.create_node("foreign", "other://1")
    doomed, vanished, kept = site.add(3)
    site.sim.faults({"effect": "hang", "operation": "delete", "when": "midway"})
    site.client.delete("workers", site.id_of(doomed))
    site.sim.store.remove(vanished)
    until(lambda: not cluster.node(vanished))
    assert cluster.node(doomed)

    provider.kill()
    site.sim.faults()
    provider.start()
    until(lambda: cluster.nodes().keys() == {"foreign", kept})


def test_a_ready_node_outweighs_a_listing_without_its_machine(site, cluster):
    provider = site.start()
    omitted, vanished = site.add(2)
    site.kubelets.outlive_their_machines.add(omitted)
    stored = site.sim.store.get(omitted)
    site.sim.store.remove(omitted)
    provider.wait_for(1, "missing")
    site.sim.store.remove(vanished)
    until(lambda: not cluster.node(vanished))
    assert list(cluster.nodes()) == list(provider.machines("missing")) == [omitted]

    site.sim.store.put(stored)
    (back,) = provider.wait_for(1)
    assert (back["node"], back["lastError"]) == (omitted, "")


def test_a_node_that_registers_after_its_machine_has_gone_is_removed_but_a_namesake_is_not(
    site, cluster
):
    provider = site.start()
    site.kubelets.set(join=False)
    site.client.increase("workers", 2)
    late, namesake = provider.wait_for(2, "joining")
    site.client.delete("workers", late["providerId"], namesake["providerId"])
    provider.wait_for(0, None)
    cluster.create_node(namesake["name"], "other://2")
    cluster.create_node(late["name"], late["providerId"])
    until(lambda: list(cluster.nodes()) == [namesake["name"]] and not cluster.tokens())


def test_a_silent_hosts_nodes_are_kept_across_a_restart(site, cluster):
    provider = site.start(backend={"hosts": [{"name": name, "cpu": 8} for name in "abc"]})
    names = site.add(3)
    until(lambda: provider.status()["groups"][0]["template"] == "recorded")
    site.sim.faults({"effect": "tryAgain", "host": "a"})
    provider.restart().wait_for(1, "unreachable")
    site.barrier()
    assert sorted(cluster.nodes()) == sorted(names)
    site.sim.faults()
    assert len(provider.wait_for(3)) == len(site.sim.machines()) == 3


def test_delete_drains_within_the_disruption_budget(site, cluster):
    provider = site.start()
    (name,) = site.add()
    cluster.create_workload("DaemonSet", "agent")
    lookalike = {"hotnode/balloon": "true", "hotnode/cluster": "test"}
    site.run_pod("guarded", labels={"app": "db"} | lookalike)
    site.run_pod("free")
    until(lambda: len(cluster.running_pods()) == 3)
    cluster.create_budget("db", {"app": "db"}, minAvailable=1)

    refused = provider.cli("delete", name, "--timeout", "4s", check=False)
    assert refused.returncode == 1
    assert "default/guarded" in refused.stderr
    assert "disruption budget" in refused.stderr
    until(lambda: not cluster.node(name)["spec"].get("unschedulable") and not cluster.pod("free"))
    assert len(cluster.running_pods()) == 2

    provider.cli("delete", name, "--no-wait")
    provider.restart()
    assert site.machine(name)["state"] == "draining"
    cluster.api.delete("/apis/policy/v1/namespaces/default/poddisruptionbudgets/db")
    until(lambda: not cluster.node(name))
    assert not cluster.pod("guarded")
    assert not site.sim.machines()


def test_a_failed_drain_leaves_someone_elses_cordon(site, cluster):
    provider = site.start()
    (name,) = site.add()
    site.run_pod("guarded", labels={"app": "db"})
    cluster.create_budget("db", {"app": "db"}, minAvailable=1)
    cluster.api.patch(f"/api/v1/nodes/{name}", {"spec": {"unschedulable": True}})
    assert provider.cli("delete", name, "--timeout", "1s", check=False).returncode == 1
    site.barrier()
    assert cluster.node(name)["spec"]["unschedulable"]


def test_through_an_api_outage_reads_go_on_and_nothing_is_deleted(site, cluster):
    provider = site.start(groups={"slow": {"joinTimeout": "20s"}})
    kept, vanished = site.add(2)
    site.kubelets.set("slow", join=False)
    site.client.increase("slow", 1)
    provider.wait_for(1, "joining")

    cluster.plane.stop_api_server()
    until(lambda: "the Kubernetes API does not answer" in provider.status()["warnings"])
    site.sim.store.remove(vanished)
    provider.wait_for(1, "missing")
    for write in (
        lambda: site.client.increase("workers", 1),
        lambda: site.client.delete("workers", site.id_of(kept)),
    ):
        with pytest.raises(grpc.RpcError, match="journal"):
            write()
    assert "cannot write the journal" in provider.cli("add", "workers", 1, check=False).stderr
    assert "does not answer" in provider.cli("delete", kept, check=False).stderr
    assert site.client.refresh().target("workers") == 2

    site.kubelets.set("slow", join=True)
    cluster.plane.start_api_server()
    provider.wait_for(2)
    until(lambda: not cluster.node(vanished))
    assert cluster.nodes().keys() == site.sim.machines().keys()


def test_a_journal_on_disk_moves_to_config_maps(site, cluster):
    offline = site.sim.config() | {"stateDir": "journal"}
    with Provider(site.directory, offline) as provider:
        site.sim.faults({"effect": "hang", "operation": "create"})
        provider.client.increase("workers", 2)
    site.sim.faults()
    site.start(offline | {"kubernetes": site.kubernetes}).wait_for(2)
    assert "hotnode-test-journal-head" in cluster.config_maps()
    assert not list(site.directory.glob("journal/*.json"))


def test_a_refused_cordon_stays_on_show_beside_the_drain_that_waits_for_it(site, cluster):
    provider = site.start()
    (name,) = site.add()
    with cluster.refusing_cordons("no cordons today", name):
        provider.cli("delete", name, "--no-wait")
        both = ("no cordons today", "not cordoned yet")
        until(lambda: all(text in site.machine(name)["lastError"] for text in both))
    until(lambda: not cluster.node(name))
