"""Which pods a new node would take, when they have volumes."""

import pytest

from tests.support.cluster import claiming
from tests.support.growth import finish_growing, full_node, start_growing
from tests.support.waiting import until

ZONE = "topology.example.com/zone"


def claim_on(site, node, label, value):
    site.cluster.label(node, label, value)
    return site.stack.enter_context(site.cluster.claim("data", (label, value)))


@pytest.mark.parametrize("label", ["kubernetes.io/hostname", "topology.example.com/node"])
def test_a_pod_that_a_volume_ties_to_its_node_gets_growth_and_no_new_one(site, label):
    name = full_node(site)
    site.kubelets.set(join=False)
    site.client.increase("workers", 1)
    start_growing(site, "tied", volumes=claim_on(site, name, label, name))
    site.client.increase("workers", 1)
    assert len(site.provider.machines("held")) == 1
    assert finish_growing(site, "tied") == [name]
    until(lambda: site.client.refresh().target("workers") == 1)


def test_a_pod_does_not_wait_for_a_node_of_a_group_that_lacks_its_volumes_zone(site):
    name = full_node(site, groups={"second": {}})
    site.kubelets.set(join=False)
    site.client.increase("second", 1)
    assert site.run_pod("zoned", cpu="1500m", volumes=claim_on(site, name, ZONE, "a")) == name


def test_a_pod_waits_for_a_node_of_a_group_whose_nodes_come_to_have_that_zone(site, cluster):
    name = full_node(site)
    site.kubelets.set(join=False)
    site.client.increase("workers", 1)
    site.provider.cli("pause")
    cluster.create_pod("zoned", cpu="1500m", volumes=claim_on(site, name, ZONE, "a"))
    until(lambda: "on its way" in site.explain("zoned"))


def test_a_pod_that_may_be_unable_to_use_another_groups_node_gets_its_own(site, cluster):
    full_node(site, groups={"second": {}})
    start_growing(site, "one")
    site.kubelets.set(join=False)
    site.provider.cli("add", "second", 1)
    volumes = site.stack.enter_context(cluster.claim("data", late_binding=True))
    cluster.create_pod("choosy", cpu="1500m", volumes=volumes)
    until(lambda: "on its way" in site.explain("choosy"))
    site.client.increase("workers", 2)
    assert len(site.provider.machines("held")) == 1


def test_pods_that_no_node_can_help_launch_no_held_slot(site, cluster):
    name = full_node(site)
    unbound = site.stack.enter_context(cluster.claim("unbound"))
    for pod, volumes in {"missing": claiming("missing"), "unbound": unbound}.items():
        cluster.create_pod(pod, volumes=volumes)
        site.wait_until_unschedulable(pod)
    start_growing(site, "one")
    site.client.increase("workers", 1)
    assert len(site.provider.machines("held")) == 1
    assert finish_growing(site, "one") == [name]
    until(lambda: site.client.refresh().target("workers") == 0)
