"""Growth under the rules that real charts have, and within its limits."""

from tests.support import deployment
from tests.support.growth import APART, AUTO, BY_HOST, WEB, finish_growing, full_node, start_growing
from tests.support.provider import hotnode_in_process
from tests.support.standby import asleep, pool
from tests.support.waiting import until

SPREAD = BY_HOST | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}


def test_of_three_pods_that_keep_apart_one_gets_growth_and_two_get_a_node_each(site, cluster):
    name, pods = full_node(site), ["one", "two", "three"]
    start_growing(site, *pods, cpu="600m", **APART)
    site.kubelets.set(join=False)
    site.client.increase("workers", 3)
    site.provider.wait_for(2, "joining")
    assert len(site.provider.machines("held")) == 1

    site.kubelets.set(join=True)
    assert len(set(finish_growing(site, *pods))) == 3
    until(lambda: site.client.refresh().target("workers") == 2)
    assert site.size_of(name).cpu == 3


def test_a_pod_whose_spread_is_met_once_another_has_its_growth_gets_no_node(site, cluster):
    name = full_node(site)
    (roomy,) = site.add()
    spread = {"labels": WEB, "topologySpreadConstraints": [SPREAD]}
    cluster.create_pod("first", nodeName=roomy, **spread)
    start_growing(site, "one", "two", cpu="1500m", **spread)
    assert "once other pods are bound" in site.explain("two")
    site.client.increase("workers", 2)
    assert len(site.provider.machines("held")) == 2
    assert set(finish_growing(site, "one", "two")) == {name, roomy}


def test_a_node_that_still_has_a_startup_taint_is_awaited(site, cluster):
    taint = {"key": "startup-taint.cluster-autoscaler.kubernetes.io/cni", "effect": "NoSchedule"}
    full_node(site, groups={"second": {"taints": [taint]}})
    (new,) = site.add(group="second")
    cluster.create_pod("patient", cpu="1500m")
    until(lambda: "on its way" in site.explain("patient"))
    cluster.api.patch(f"/api/v1/nodes/{new}", {"spec": {"taints": None}})
    assert site.node_of("patient") == new
    assert not cluster.events("Growing")


def test_a_node_grows_no_more_often_than_its_limit_and_only_for_the_chosen_namespaces(site):
    config = site.config(resize=AUTO | {"growthLimit": {"max": 1}})
    name = full_node(site, config=config | {"growth": {"exceptNamespaces": ["def*"]}})
    site.cluster.create_pod("one", cpu="1500m")
    until(lambda: "leaves out default" in site.explain("one"))
    assert site.size_of(name).cpu == 2

    del site.provider.config["growth"]
    site.provider.write_config()
    assert site.node_of("one") == name
    site.outcome(name)
    site.cluster.create_pod("two", cpu="1500m")
    until(lambda: "resize.growthLimit" in site.explain("two"))
    assert site.size_of(name).cpu == 3


def test_no_more_nodes_grow_at_once_than_the_cluster_allows(site):
    config = site.config(resize=AUTO | {"maxCpu": 3}) | {"growth": {"maxAtOnce": 1}}
    names = {full_node(site, config=config), *site.add()}
    site.run_pod("neighbour", cpu="1500m")
    start_growing(site, "one", "two")
    assert "growth.maxAtOnce is 1" in site.explain("two")
    assert set(finish_growing(site, "one", "two")) == names


def test_pods_that_keep_apart_wake_a_sleeper_each_whatever_limits_growth(site, cluster):
    provider = site.start(site.config(**pool(2)) | {"growth": {"namespaces": ["prod"]}})
    names = asleep(provider, cluster, 2)
    for pod in ("one", "two"):
        cluster.create_pod(pod, **APART)
    assert {site.node_of("one"), site.node_of("two")} == set(names)


def test_a_waking_node_whose_pod_went_elsewhere_serves_the_next(site, cluster):
    provider = site.start(**pool(1))
    (name,) = asleep(provider, cluster, 1)
    site.sim.faults({"effect": "hang", "operation": "wake"})
    cluster.create_pod("first", cpu="1500m")
    provider.wait_for(1, "waking")
    # With an autoscaler about, the first pod's reservation stays until two more Refreshes.
    site.client.refresh()
    cluster.delete_pod("first")
    cluster.create_pod("next", cpu="1500m")
    until(lambda: f"{name} was woken" in site.explain("next"))
    site.sim.faults()
    assert site.node_of("next") == name


def test_explain_says_when_kubernetes_refuses_a_resize_beyond_the_node(site, cluster):
    name = full_node(site)
    assert "in steps" not in until(lambda: site.explain("resident"))
    newer = {"status": {"nodeInfo": {"kubeletVersion": "v1.36.0"}}}
    cluster.api.patch(f"/api/v1/nodes/{name}/status", newer)
    until(lambda: "in steps" in site.explain("resident"))


def test_an_unbound_claim_gets_growth(site, cluster):
    name = full_node(site)
    volumes = site.stack.enter_context(cluster.claim("data", late_binding=True))
    cluster.create_pod("db", cpu="1500m", volumes=volumes)
    until(lambda: site.size_of(name).cpu == 3)
    assert "may not" not in site.provider.cli("status").stdout


def test_without_the_optional_rights_it_grows_for_other_pods_and_says_what_it_lacks(site, cluster):
    site.kubernetes = deployment.access_without(cluster, "storageclasses")
    name = full_node(site)
    volumes = site.stack.enter_context(cluster.claim("data", late_binding=True))
    cluster.create_pod("db", cpu="1500m", volumes=volumes)
    until(lambda: "cannot list and watch storageclasses" in site.explain("db"))
    cluster.delete_pod("db")
    assert site.run_pod("web", cpu="1500m", **APART) == name
    assert site.size_of(name).cpu == 3

    assert "may not list and watch storageclasses" in site.provider.cli("status").stdout
    checked = hotnode_in_process("check", "--config", site.provider.config_file)
    assert checked.returncode == 0
    assert "may not list storageclasses" in checked.stdout
