"""What a drain does with awkward pods, and with volumes."""

import time
from dataclasses import replace
from types import SimpleNamespace

from cloudprovider.kube import Cluster
from cloudprovider.kube.api import Api
from cloudprovider.lifecycle.evictions import Evictions
from tests.support.cluster import NODES
from tests.support.waiting import until

NO_LOAD_BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers"


def test_a_drain_ends_although_a_deployment_tolerates_the_cordon(site, cluster):
    provider = site.start()
    (name,) = site.add()
    cluster.create_workload("Deployment", "operator", tolerations=[{"operator": "Exists"}])
    until(cluster.running_pods)
    provider.cli("delete", name, "--timeout", "60s")
    assert not site.sim.machines()
    assert len(cluster.events("SuccessfulCreate")) <= 2


def test_a_pod_that_cannot_be_evicted_holds_up_no_other(site, cluster):
    provider = site.start()
    (name,) = site.add()
    doomed = "/api/v1/namespaces/closing"
    cluster.api.create("/api/v1/namespaces", {"metadata": {"name": "closing"}})
    site.run_pod("free")
    spec = {**cluster.pod("free")["spec"], "serviceAccountName": None, "serviceAccount": None}
    cluster.api.create(f"{doomed}/pods", {"metadata": {"name": "first"}, "spec": spec})
    cluster.api.delete(doomed)

    provider.cli("delete", name, "--no-wait")
    until(lambda: not cluster.pod("free"))
    until(lambda: "closing/first" in site.machine(name)["lastError"])
    cluster.api.delete(f"{doomed}/pods/first")
    until(lambda: not cluster.node(name))


def test_critical_pods_go_last_and_the_node_leaves_its_load_balancers(site, cluster):
    provider = site.start()
    (name,) = site.add()
    site.run_pod("dns", priorityClassName="system-cluster-critical")
    site.run_pod("guarded", labels={"app": "db"})
    cluster.create_budget("db", {"app": "db"}, minAvailable=1)
    provider.cli("delete", name, "--no-wait")
    until(lambda: "default/guarded" in site.machine(name)["lastError"])
    assert NO_LOAD_BALANCERS in cluster.node(name)["metadata"]["labels"]
    assert "deletionTimestamp" not in cluster.pod("dns")["metadata"]
    cluster.delete_pod("guarded")
    until(lambda: not cluster.node(name))
    assert not cluster.pod("dns")


def test_the_machine_stays_until_its_volumes_are_detached(site, cluster):
    provider = site.start()
    (name,) = site.add()

    def attach(*volumes):
        cluster.api.patch(f"{NODES}/{name}/status", {"status": {"volumesAttached": volumes}})

    attach({"name": "kubernetes.io/csi/example^1", "devicePath": ""})
    provider.cli("delete", name, "--no-wait")
    until(lambda: "1 volume(s) are being detached" in site.machine(name)["lastError"])
    assert name in site.sim.machines()
    attach()
    until(lambda: not cluster.node(name))


def test_a_cordon_that_only_a_lagging_watch_shows_ends_no_drain(site, cluster):
    site.start()
    (name,) = site.add()
    kube = Cluster(Api(cluster.kubeconfig), "test")
    kube.start()
    site.stack.callback(kube.stop)
    until(lambda: kube.is_current)
    stale = replace(kube.nodes.get(name), unschedulable=True)
    drain = Evictions(SimpleNamespace(kube=kube, node_of=lambda _: stale, now=time.monotonic))

    assert drain.advance(None, deadline=0) == "the Node is not cordoned yet"
    cluster.api.patch(f"{NODES}/{name}", {"spec": {"unschedulable": True}})
    assert drain.advance(None, deadline=0) is None
