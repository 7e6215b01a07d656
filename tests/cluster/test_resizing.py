import pytest

from cloudprovider.sdk import GiB, Size
from tests.support.waiting import until

BRIEF = {"maxCpu": 8, "maxMemory": "16Gi", "timeout": "5s"}


def test_a_resize_is_done_when_the_node_shows_it(site, cluster):
    provider = site.start()
    (name,) = site.add()
    cluster.create_pod("large", cpu=3)
    site.kubelets.set(follow_resizes=False)
    provider.cli("resize", name, "--cpu", 4, "--memory", "6Gi", "--no-wait")
    until(lambda: site.machine(name)["actual"] == {"cpu": 4, "memory": "6Gi"})
    assert provider.restart().machines()[name]["resize"]["step"] in ("plug", "confirm")
    assert site.client.group_of(site.id_of(name)) == "workers.resized"
    until(lambda: site.taints(name) == ["hotnode/resizing"])

    site.kubelets.set(follow_resizes=True)
    assert site.outcome(name)["state"] == "done"
    assert site.node_of("large") == name
    assert site.event("Resized", name)["type"] == "Normal"


def test_a_node_that_boots_again_during_a_resize_is_reported(site, cluster):
    def boot(identifier):
        status = {"status": {"nodeInfo": {"bootID": identifier}}}
        cluster.api.patch(f"/api/v1/nodes/{name}/status", status)
        site.barrier()

    provider = site.start()
    (name,) = site.add()
    boot("first")
    site.kubelets.set(follow_resizes=False)
    provider.cli("resize", name, "--cpu", 4, "--no-wait")
    boot("second")
    site.kubelets.set(follow_resizes=True)
    assert "the guest restarted during the resize" in site.outcome(name)["error"]
    assert site.event("ResizeFailed", name)["type"] == "Warning"
    assert (site.machine(name)["actual"]["cpu"], site.taints(name)) == (4, [])


def test_a_guest_that_ignores_the_hardware_fails_the_resize_and_keeps_the_host_honest(site):
    provider = site.start(resize=BRIEF, backend={"hosts": [{"name": "a", "cpu": 8}]})
    (name,) = site.add()
    site.kubelets.set(follow_resizes=False)
    result = provider.cli("resize", name, "--cpu", 5, check=False)
    assert result.returncode == 1
    assert "the Node still shows 2 CPU" in result.stderr
    assert provider.status()["hosts"][0]["free"]["cpu"] == 3
    assert site.event("ResizeFailed", name)["type"] == "Warning"


@pytest.fixture
def grown(site):
    site.start()
    (name,) = site.add()
    site.provider.cli("resize", name, "--cpu", 4, "--memory", "8Gi")
    return name


def test_a_shrink_keeps_pods_off_until_the_node_shows_it(site, cluster, grown):
    site.kubelets.set(follow_resizes=False)
    site.provider.cli("resize", grown, "--cpu", 2, "--memory", "4Gi", "--no-wait")
    until(lambda: site.sim.machines()[grown].size == Size(2, 4 * GiB))
    assert site.taints(grown) == ["hotnode/resizing"]

    site.kubelets.set(follow_resizes=True)
    assert site.outcome(grown)["state"] == "done"
    assert site.taints(grown) == []
    until(lambda: site.client.group_of(site.id_of(grown)) == "workers")


def test_a_shrink_below_the_requests_is_refused_also_for_a_pod_that_slips_in(site, cluster, grown):
    site.run_pod("first", memory="5Gi")
    refused = site.provider.cli("resize", grown, "--memory", "4Gi", "--force", check=False)
    assert "its pods request 5Gi of memory" in refused.stderr

    site.sim.faults({"effect": "hang", "operation": "saveRecord"})
    site.provider.cli("resize", grown, "--cpu", 2, "--no-wait")
    cluster.create_pod("late", cpu=3, nodeName=grown)
    site.sim.faults()
    assert "its pods request 3100m of cpu" in site.outcome(grown)["error"]
    assert site.sim.machines()[grown].size == Size(4, 8 * GiB)
    assert site.taints(grown) == []


def test_a_shrink_that_the_node_never_shows_is_undone(site, grown):
    site.provider.config["groups"]["workers"]["resize"] = BRIEF
    site.provider.restart()
    site.kubelets.set(follow_resizes=False)
    assert site.provider.cli("resize", grown, "--memory", "4Gi", check=False).returncode == 1
    assert site.sim.machines()[grown].size == Size(4, 8 * GiB)
    assert site.taints(grown) == []


def test_a_node_that_the_autoscaler_is_deleting_is_not_resized(site, cluster):
    provider = site.start()
    (name,) = site.add()
    taint = {"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}
    cluster.api.patch(f"/api/v1/nodes/{name}", {"spec": {"taints": [taint]}})
    site.barrier()
    assert "is being deleted" in provider.cli("resize", name, "--cpu", 3, check=False).stderr


def test_an_older_kubelets_restart_is_warned_of(site, cluster):
    provider = site.start()
    for name, version in zip(site.add(2), ("v1.34.3", "v1.35.0"), strict=True):
        info = {"status": {"nodeInfo": {"kubeletVersion": version}}}
        cluster.api.patch(f"/api/v1/nodes/{name}/status", info)
        provider.cli("resize", name, "--cpu", 3)
        warned = "leave their Services" in provider.cli("resize", name, "--cpu", 4).stderr
        assert warned is (version == "v1.34.3")
