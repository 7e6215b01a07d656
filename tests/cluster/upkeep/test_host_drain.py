"""`hotnode host drain`, on sim hosts."""

from tests.support.waiting import until

HOSTS = [{"name": "a", "zone": "one"}, {"name": "b", "zone": "one"}, {"name": "c", "zone": "two"}]
NO_MIGRATION = {"effect": "refused", "operation": "migrate"}


def start_on_a(site, count, hosts=HOSTS, **keys):
    provider = site.start(backend={"hosts": hosts}, **keys)
    others = [host["name"] for host in hosts[1:]]
    for host in others:
        provider.cli("host", "cordon", host)
    names = site.add(count)
    for host in others:
        provider.cli("host", "uncordon", host)
    return names


def places(site):
    return {name: machine.host for name, machine in site.sim.machines().items()}


def test_machines_migrate_within_their_zone_and_their_pods_stay(site, cluster):
    names = start_on_a(site, 3)
    site.run_pod("web")
    before = cluster.pod("web")["metadata"]["uid"], cluster.nodes()
    assert "a is empty" in site.provider.cli("host", "drain", "a").stdout
    assert places(site) == dict.fromkeys(names, "b")
    assert cluster.pod("web")["metadata"]["uid"] == before[0]
    for name, node in cluster.nodes().items():
        assert node["status"]["nodeInfo"] == before[1][name]["status"]["nodeInfo"]
    assert "drained" in site.provider.cli("status").stdout
    assert "from a to b" in site.event("Migrated", names[0])["message"]


def test_a_machine_that_cannot_migrate_is_replaced_in_its_zone(site):
    (name,) = start_on_a(site, 1)
    site.sim.faults(NO_MIGRATION)
    site.provider.cli("host", "drain", "a")
    assert places(site) == {site.successor_of(name): "b"}


def test_the_only_host_of_a_zone_is_not_emptied(site):
    (name,) = start_on_a(site, 1, hosts=[HOSTS[0], HOSTS[2]])
    refused = site.provider.cli("host", "drain", "a", check=False)
    assert refused.returncode == 1
    assert f"{name} stays on a: its group has no other host in its zone" in refused.stderr
    assert places(site) == {name: "a"}


def test_a_migration_survives_kill_9(site):
    (name,) = start_on_a(site, 1)
    site.sim.faults({"effect": "hang", "operation": "migrate", "when": "after"})
    site.provider.cli("host", "drain", "a", "--no-wait")
    until(lambda: places(site) == {name: "b"})
    site.provider.kill()
    site.sim.faults()
    site.provider.start()
    site.event("Migrated", name)
    assert places(site) == {name: "b"}
    assert (site.machine(name)["host"], site.machine(name)["lastError"]) == ("b", "")


def test_uncordon_calls_a_drain_off(site):
    (name,) = start_on_a(site, 1, disruption={"max": 0})
    site.provider.cli("host", "drain", "a", "--no-wait")
    site.waits_for(name, "disruption.max is 0")
    site.provider.cli("host", "uncordon", "a")
    until(lambda: "upkeep" not in site.machine(name))
    assert places(site) == {name: "a"}
