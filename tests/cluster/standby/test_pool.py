from cloudprovider.sdk import MachineState
from tests.support.cluster import NODES
from tests.support.standby import STANDBY_TAINT, asleep, is_suspended, launches, pool
from tests.support.waiting import until


def test_sleepers_are_no_part_of_their_group_and_upkeep_ignores_them(site, cluster):
    provider = site.start(**pool(), repair={"after": "100ms"})
    names = asleep(provider, cluster, 2)

    assert {machine.asleep for machine in site.sim.machines().values()} == {"saved"}
    assert (site.client.refresh().target("workers"), site.client.instances("workers")) == (0, {})
    for name in names:
        assert site.client.group_of(site.id_of(name)) == ""
        assert STANDBY_TAINT in site.taints(name)
        assert is_suspended(cluster.node(name))
        assert (site.machine(name)["unhealthy"], site.machine(name)["lastError"]) == ("", "")
    (group,) = provider.status()["groups"]
    assert (group["size"], group["standby"], group["standbyWanted"]) == (0, 2, 2)
    assert "2/2" in provider.cli("status").stdout
    assert not cluster.tokens()
    for command in (("replace", names[0]), ("resize", names[0], "--cpu", 4)):
        assert "is on standby" in provider.cli(*command, check=False).stderr


def test_no_pod_lands_on_a_node_that_is_settling(site, cluster):
    provider = site.start(**pool(1, settle="1h"))
    (settling,) = provider.wait_for(1, "settling")
    provider.cli("pause")
    cluster.create_pod("early")
    site.wait_until_unschedulable("early")
    assert f"{STANDBY_TAINT}:NoSchedule" in site.sim.machines()[settling["name"]].user_data

    provider.cli("resume")
    assert site.node_of("early") == settling["name"]


def test_the_pool_is_found_again_with_the_journal_lost(site, cluster):
    provider = site.start(**pool())
    names = asleep(provider, cluster, 2)
    provider.kill()
    for name in cluster.config_maps():
        if "journal" in name:
            cluster.api.delete(f"/api/v1/namespaces/hotnode/configmaps/{name}")

    assert asleep(provider.start(), cluster, 2) == names
    provider.cli("add", "workers", 1, "--wait")
    assert provider.machines("running").keys() < set(names)
    asleep(provider, cluster, 2)
    assert launches(provider) == 3


def test_sleepers_are_renewed_when_outdated_deleted_or_without_a_node(site, cluster):
    provider = site.start(**pool(1))

    def renewed(name):
        until(lambda: name not in site.sim.machines() and not cluster.node(name))
        return asleep(provider, cluster, 1)[0]

    (first,) = asleep(provider, cluster, 1)
    site.reconfigure(machine={"image": "new"})
    second = renewed(first)
    assert not site.machine(second)["outdated"]
    site.reconfigure(**pool(1, mode="paused"))
    third = renewed(second)
    assert site.sim.machines()[third].asleep == "paused"
    provider.cli("delete", third)
    fourth = renewed(third)
    cluster.api.delete(f"{NODES}/{fourth}")
    assert "its Node has been deleted" in site.event("StandbyRemoved", fourth)["message"]


def test_the_wait_after_a_failure_is_shown_and_a_change_ends_it(site, cluster):
    site.sim.faults({"effect": "misconfigured", "operation": "create"})
    provider = site.start(**pool(1))
    (warning,) = until(lambda: provider.status()["warnings"])
    assert "refilling the standby pool of workers is stalled" in warning
    assert "simulated misconfigured" in warning

    site.sim.faults()
    site.reconfigure(**pool(1, mode="paused"))
    asleep(provider, cluster, 1)
    assert not provider.status()["warnings"]


def test_old_sleepers_are_renewed_one_at_a_time(site, cluster):
    provider = site.start(**pool())
    names = asleep(provider, cluster, 2)
    site.kubelets.set(join=False)
    site.reconfigure(**pool(maxAge="1ms"))

    provider.wait_for(1, "joining")
    assert len(provider.machines("standby")) == 1
    site.kubelets.set(join=True)
    until(lambda: provider.machines().keys().isdisjoint(names))


def test_one_that_someone_starts_goes_back_to_sleep(site, cluster):
    provider = site.start(**pool(1))
    (name,) = asleep(provider, cluster, 1)
    site.sim.change(name, state=MachineState.RUNNING, asleep=None)

    until(lambda: site.sim.machines()[name].asleep == "saved")
    assert site.client.refresh().target("workers") == 0


def test_saved_machines_free_their_room_and_paused_ones_keep_it(site, cluster):
    host = {"hosts": [{"name": "a", "cpu": 8, "memory": "16Gi"}]}
    provider = site.start(backend=host, groups={"paused": pool(1, mode="paused")}, **pool(2))
    asleep(provider, cluster, 3)

    assert provider.status()["hosts"][0]["free"] == {"cpu": 6, "memory": "12Gi"}


def test_a_drained_host_loses_its_sleepers_to_another(site, cluster):
    provider = site.start(backend={"hosts": [{"name": "a"}, {"name": "b"}]}, **pool())
    asleep(provider, cluster, 2)
    assert {machine.host for machine in site.sim.machines().values()} == {"a", "b"}

    provider.cli("host", "drain", "a")
    asleep(provider, cluster, 2)
    assert {machine.host for machine in site.sim.machines().values()} == {"b"}


def test_one_that_cannot_sleep_says_why_and_still_serves(site, cluster):
    site.sim.faults({"effect": "noCapacity", "operation": "sleep"})
    provider = site.start(**pool(1))
    name = site.event("SleepFailed")["involvedObject"]["name"]

    assert "cannot be put to sleep" in site.machine(name)["lastError"]
    assert site.run_pod("web") == name
    assert provider.wait_for(1)[0]["lastError"] == ""


def test_a_schedule_sets_the_minimum_and_the_pool(site, cluster):
    always = {"cron": "* * * * *", "duration": "1h", "minSize": 3, "standby": 2}
    provider = site.start(**pool(0), schedules=[always])
    assert site.client.groups()["workers"] == (3, 10)
    asleep(provider, cluster, 2)

    site.reconfigure(schedules=[])
    until(lambda: not (site.sim.machines() or cluster.nodes()))
    assert site.client.groups()["workers"] == (0, 10)
