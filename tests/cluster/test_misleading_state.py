"""A listing, a label or a journal says one thing, and the cluster another."""

from cloudprovider.sdk import GiB, MachineState, Size
from tests.support.waiting import until

CONFIG_MAPS = "/api/v1/namespaces/hotnode/configmaps"


def test_a_host_that_lists_nothing_for_a_while_loses_no_node(site, cluster):
    def node_uids():
        return {name: node["metadata"]["uid"] for name, node in cluster.nodes().items()}

    provider = site.start()
    names = site.add(4)
    before = node_uids()
    site.kubelets.outlive_their_machines.update(names)
    # Or a record that is being saved could bring its machine back.
    until(lambda: all(m.record["joined"] == "true" for m in site.sim.machines().values()))
    hidden = site.sim.machines()
    for name in hidden:
        site.sim.store.remove(name)
    until(lambda: provider.warns_of("has stopped listing 4 machines"))
    assert site.client.refresh().target("workers") == 4

    for machine in hidden.values():
        site.sim.store.put(machine)
    assert {machine["node"] for machine in provider.wait_for(4)} == set(names)
    assert node_uids() == before


def test_a_decrease_spares_an_unanswered_launch_while_a_node_may_be_its_own(site, cluster):
    provider = site.start()
    cluster.create_node("i-0abc", "aws:///zone/i-0abc", labels={"hotnode/group": "workers"})
    provider.restart()
    site.sim.faults({"effect": "hang", "operation": "create"})
    site.client.increase("workers", 1)
    until(lambda: "creating" in provider.log())

    site.client.decrease("workers", -1)
    assert site.client.refresh().target("workers") == 1

    def is_withdrawn():
        site.client.decrease("workers", -1)
        return site.client.refresh().target("workers") == 0

    cluster.api.delete("/api/v1/nodes/i-0abc")
    until(is_withdrawn)


def test_a_pod_with_a_balloons_labels_counts_against_a_shrink(site):
    provider = site.start()
    (name,) = site.add()
    provider.cli("resize", name, "--memory", "16Gi")
    lookalike = {"hotnode/balloon": "true", "hotnode/cluster": "test"}
    site.run_pod("large", memory="12Gi", labels=lookalike)
    refused = provider.cli("resize", name, "--memory", "4Gi", check=False)
    assert "its pods request 12Gi of memory" in refused.stderr
    assert site.size_of(name) == Size(2, 16 * GiB)


def journal_of(cluster):
    found = cluster.config_maps().items()
    return {name: each["data"] for name, each in found if "-journal-" in name}


def roll_back(cluster, backup):
    for name, data in backup.items():
        cluster.api.patch(f"{CONFIG_MAPS}/{name}", {"data": data})


def test_a_journal_that_is_rolled_back_is_written_again(site, cluster):
    provider = site.start(maxSize=2)
    site.kubelets.set(join=False)
    site.client.increase("workers", 2)
    backup = journal_of(cluster)
    site.client.delete("workers", *(m["providerId"] for m in provider.wait_for(2, "joining")))
    provider.wait_for(0, None)
    site.kubelets.set(join=True)
    names = site.add(2)
    until(lambda: not cluster.tokens())
    provider.cli("pause", "--deletions")

    roll_back(cluster, backup)
    until(lambda: journal_of(cluster) != backup, "the journal to be written again", timeout=60)
    assert provider.restart().status()["pauses"] == ["deletions"]
    assert sorted(provider.machines()) == sorted(site.sim.machines()) == sorted(names)


def test_a_ready_node_clears_the_join_failure_in_a_restored_journal(site, cluster):
    provider = site.start(joinTimeout="1s")
    site.kubelets.set(join=False)
    site.client.increase("workers", 1)
    (failed,) = provider.wait_for(1, "failed")
    backup = until(lambda: "JoinTimeout" in str(found := journal_of(cluster)) and found)
    # Its token went with the failure.
    site.kubelets.set(join=True, check_token=False)
    until(lambda: site.sim.machines()[failed["name"]].record["joined"] == "true")

    provider.kill()
    roll_back(cluster, backup)
    (machine,) = provider.start().wait_for(1)
    assert (machine["node"], machine["lastError"]) == (failed["name"], "")
    assert not site.client.refresh().failed("workers")


def test_a_restored_launch_fails_if_its_machine_has_joined_and_been_destroyed(site, cluster):
    provider = site.start()
    site.sim.faults({"effect": "tryAgain", "operation": "create"})
    site.client.increase("workers", 1)
    backup = journal_of(cluster)
    site.sim.faults()
    (name,) = (machine["name"] for machine in provider.wait_for(1))

    provider.kill()
    site.sim.store.remove(name)
    roll_back(cluster, backup)
    provider.start()
    until(lambda: provider.machines("failed"), "the launch to fail", timeout=300)
    site.client.delete("workers", site.id_of(name))
    until(lambda: not cluster.nodes() and not provider.machines())


def test_a_restored_launch_ends_if_its_machine_has_joined_and_been_stopped(site, cluster):
    provider = site.start()
    site.sim.faults({"effect": "tryAgain", "operation": "create"})
    site.client.increase("workers", 1)
    backup = journal_of(cluster)
    site.sim.faults({"effect": "tryAgain", "operation": "saveRecord"})
    (name,) = (machine["name"] for machine in provider.wait_for(1))

    provider.kill()
    stored = site.sim.machines()[name]
    site.sim.store.put(stored.model_copy(update={"state": MachineState.STOPPED}))
    roll_back(cluster, backup)
    provider.start()
    until(lambda: provider.machines("stopped"), "it to count as made")
