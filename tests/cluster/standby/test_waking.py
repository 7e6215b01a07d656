import pytest

from tests.support.cluster import NODES
from tests.support.standby import LARGE, STANDBY_TAINT, asleep, is_suspended, launches, pool
from tests.support.waiting import until


def refreshing(site, condition):
    return until(lambda: site.client.refresh() and condition())


def woken_for_a_pod(site, cluster, **keys):
    """The wake hangs until the test clears the faults."""
    provider = site.start(**pool(1), **keys)
    (name,) = asleep(provider, cluster, 1)
    site.sim.faults({"effect": "hang", "operation": "wake"})
    cluster.create_pod("web", cpu=LARGE, nodeSelector={"kubernetes.io/os": "linux"})
    provider.wait_for(1, "waking")
    return name


def test_an_increase_wakes_sleepers_first_and_the_pool_refills(site, cluster):
    provider = site.start(**pool())
    names = asleep(provider, cluster, 2)

    site.client.refresh().increase("workers", 3)
    assert site.client.target("workers") == len(site.client.instances("workers")) == 3
    assert site.client.group_of(site.id_of(names[0])) == "", "until it has seen the Node open"
    refreshing(site, lambda: len(site.client.running("workers")) == 3)

    for name in names:
        assert site.client.group_of(site.id_of(name)) == "workers"
        assert STANDBY_TAINT not in site.taints(name)
        assert not is_suspended(cluster.node(name))
    assert set(asleep(provider, cluster, 2)).isdisjoint(names)
    assert launches(provider) == 5


def test_stuck_pods_wake_as_few_as_they_need(site, cluster):
    provider = site.start(**pool(3))
    names = asleep(provider, cluster, 3)
    provider.cli("pause")
    for pod, cpu in (("a", "500m"), ("b", "500m"), ("huge", "3")):
        cluster.create_pod(pod, cpu=cpu)
        site.wait_until_unschedulable(pod)

    provider.cli("resume")
    assert site.node_of("a") == site.node_of("b") in names
    assert site.event("WakingNode", "a")
    asleep(provider, cluster, 3)
    assert (len(provider.wait_for(1)), launches(provider)) == (1, 4)


def test_a_woken_node_stays_in_its_group_through_a_crash(site, cluster):
    provider = site.start(**pool(1), maxSize=1)
    asleep(provider, cluster, 1)
    woken = site.id_of(site.run_pod("web", cpu=LARGE))
    refreshing(site, lambda: site.client.group_of(woken))

    provider.restart()
    assert site.client.refresh().group_of(woken) == "workers"


def test_a_node_that_fails_soon_after_its_wake_is_not_waited_for(site, cluster):
    provider = site.start(**pool(), maxSize=2)
    names = asleep(provider, cluster, 2)
    first = site.run_pod("first", cpu=LARGE)
    refreshing(site, lambda: provider.machines("running"))
    site.kubelets.set(first, ready=False)
    site.event("Unhealthy", first)

    assert sorted([first, site.run_pod("second", cpu=LARGE)]) == names


def test_explain_says_why_each_sleeper_stays_asleep(site, cluster):
    provider = site.start(**pool())
    first, _ = asleep(provider, cluster, 2)
    cluster.api.patch(f"{NODES}/{first}", {"spec": {"unschedulable": True}})
    cluster.create_pod("huge", cpu="30")
    expected = {
        "No node can grow for it: no group has resize.auto.",
        "No standby node can wake for it:",
        "  1 node: its Node is cordoned",
        "  1 node: the pod is too large for it, or its rules keep it off",
    }
    until(lambda: set(provider.cli("explain", "huge", check=False).stdout.splitlines()) == expected)


def test_the_autoscalers_request_for_the_same_pod_launches_nothing(site, cluster):
    name = woken_for_a_pod(site, cluster, maxSize=1)
    assert site.client.refresh().target("workers") == 0

    site.client.increase("workers", 1)
    assert list(site.client.instances("workers")) == [site.id_of(name)]
    site.provider.restart()
    site.sim.faults()
    assert site.node_of("web") == name
    refreshing(site, lambda: site.client.running("workers"))
    assert launches(site.provider) == 1


def test_its_request_to_another_group_is_held_and_withdrawn(site, cluster):
    name = woken_for_a_pod(site, cluster, groups={"other": {}})
    site.client.refresh().increase("other", 1)
    site.provider.wait_for(1, "held")

    site.sim.faults()
    assert site.node_of("web") == name
    refreshing(site, lambda: site.client.target("other") == 0)
    assert {machine.group for machine in site.sim.machines().values()} == {"workers"}


def test_its_request_for_a_further_pod_is_launched(site, cluster):
    name = woken_for_a_pod(site, cluster)
    cluster.create_pod("second", cpu=LARGE)
    site.wait_until_unschedulable("second")

    site.client.refresh().increase("workers", 2)
    site.sim.faults()
    assert name in {site.node_of("web"), site.node_of("second")}
    refreshing(site, lambda: len(site.client.running("workers")) == 2)
    assert site.client.target("workers") == 2


@pytest.mark.parametrize("fault", ["refusal", "silent kubelet"])
def test_a_wake_that_fails_becomes_a_launch(site, cluster, fault):
    provider = site.start(**pool(1, wakeTimeout="3s"), maxSize=1)
    (name,) = asleep(provider, cluster, 1)
    if fault == "refusal":
        site.sim.faults({"effect": "noCapacity", "operation": "wake"})
    else:
        site.kubelets.set(name, ready=False)

    assert site.run_pod("web") != name
    assert site.event("WakeFailed", name)
    until(lambda: name not in site.sim.machines() and not cluster.node(name))
    assert (site.client.refresh().target("workers"), launches(provider)) == (1, 2)


def test_a_sleeper_whose_host_has_filled_up_is_passed_over(site, cluster):
    host = {"hosts": [{"name": "a", "cpu": 2}, {"name": "b", "cpu": 2}]}
    provider = site.start(backend=host, groups={"other": {"hosts": ["a"]}}, **pool())
    asleep(provider, cluster, 2)
    site.add(group="other")

    woken = provider.cli("add", "workers", 1, "--wait").stdout.strip()
    assert site.machine(woken)["host"] == "b"
    assert not cluster.events("WakeFailed")


def test_a_pod_that_names_a_sleeper_wakes_it(site, cluster):
    (name,) = asleep(site.start(**pool(1)), cluster, 1)

    assert site.run_pod("pinned", nodeName=name) == name
    assert site.provider.wait_for(1)[0]["name"] == name


def test_growth_comes_before_a_wake(site, cluster):
    provider = site.start(**pool(0), resize={"maxCpu": 4, "auto": True})
    (node,) = site.add()
    site.run_pod("resident", cpu=LARGE)
    site.reconfigure(**pool(1))
    asleep(provider, cluster, 1)

    assert site.run_pod("web", cpu=LARGE) == node
    assert launches(provider) == 2
