"""Where machines land, and the labels that tell their Nodes so."""

from collections import Counter

from tests.support.waiting import until

ZONE, HOST = "topology.kubernetes.io/zone", "hotnode/host"


def test_nodes_are_labelled_with_their_place_and_a_new_host_needs_no_restart(site, cluster):
    def places(names):
        """By the machines themselves, and by their Nodes' labels."""
        labels = [cluster.node(name)["metadata"]["labels"] for name in names]
        hosts = [site.sim.machines()[name].host for name in names]
        return Counter(
            (host, each.get(ZONE), each.get(HOST)) for host, each in zip(hosts, labels, strict=True)
        )

    hosts = [{"name": name, "zone": f"rack-{name}"} for name in "abc"]
    provider = site.start(groups={"plain": {}}, backend={"hosts": hosts}, hostLabel=True)

    assert places(site.add(6)) == {(name, f"rack-{name}", name): 2 for name in "abc"}
    assert places(site.add(3, "plain")) == {(name, f"rack-{name}", None): 1 for name in "abc"}

    provider.config["backends"]["sim"]["hosts"].append({"name": "d", "zone": "rack-d"})
    provider.write_config()
    until(lambda: [host["answering"] for host in provider.status()["hosts"]] == [True] * 4)

    assert places(site.add(2)) == {("d", "rack-d", "d"): 2}
    assert provider.status()["warnings"] == []
