"""NodeResourceTopology objects on a real API server. It has no garbage collector here."""

import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cloudprovider.fleet.k8s.resources import parse_amounts
from cloudprovider.kube import Api
from cloudprovider.numa import objects
from cloudprovider.sdk import GiB
from tests.support import machine
from tests.support.balloons import BALLOONED
from tests.support.cluster import NODES
from tests.support.provider import hotnode_in_process
from tests.support.topology import TOPOLOGIES, Topologies
from tests.support.waiting import until

NUMA = {"cells": 2, "publishTopology": True}
ALIGNED = {"topologyManagerPolicy": "single-numa-node"}
POLICY_KEY, SCOPE_KEY = "hotnode/topology-manager-policy", "hotnode/topology-manager-scope"
THEIRS = [{"name": "node-0", "type": "Node"}]
RBAC = "/apis/rbac.authorization.k8s.io/v1"


@pytest.fixture
def topologies(cluster):
    topologies = Topologies(cluster)
    topologies.install()
    cluster.api.delete(TOPOLOGIES)
    return topologies


@pytest.fixture
def kubelet(cluster):
    """Serves `config` as /configz, in the session's namespace: nothing is proxied to loopback."""
    machine.require("ip")
    address = "10.79.0.2"
    subprocess.run(["ip", "address", "add", address, "dev", "lo"], check=True)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == "/configz" and server.config else 500)
            self.end_headers()
            self.wfile.write(json.dumps({"kubeletconfig": server.config}).encode())

    identity = cluster.plane.authority.server("kubelet", address)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(identity.cert, identity.key)
    with ThreadingHTTPServer((address, 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.node_status = {
            "addresses": [{"type": "InternalIP", "address": address}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
        }
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()
    subprocess.run(["ip", "address", "del", f"{address}/32", "dev", "lo"], check=True)


def published(site, topologies, count=1, group="workers"):
    names = site.add(count, group)
    until(lambda: all(map(topologies.of, names)))
    return names


def edit(cluster, node, **metadata):
    cluster.api.patch(f"{NODES}/{node}", {"metadata": metadata})


def requests_made(cluster, *verbs):
    """For topology objects, failed ones too, by the API server's own count."""
    lines = cluster.api.get("/metrics")["text"].splitlines()
    return sum(
        float(line.split()[-1])
        for line in lines
        if line.startswith("apiserver_request_total{") and "noderesourcetopologies" in line
        if any(f'verb="{verb}"' in line for verb in verbs)
    )


def account_without_topology(cluster):
    """Return its kubeconfig."""
    core = ["nodes", "pods", "pods/eviction", "events", "configmaps", "secrets", "leases"]
    name = {"name": "topology"}
    rule = {"apiGroups": ["*"], "resources": core, "verbs": ["*"]}
    binding = {
        "roleRef": {"kind": "ClusterRole", **name},
        "subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", **name}],
    }
    for kind, body in (("clusterroles", {"rules": [rule]}), ("clusterrolebindings", binding)):
        cluster.api.create(f"{RBAC}/{kind}", {"metadata": name, **body})
    return cluster.plane.service_account_kubeconfig("topology")


def check(site, **keys):
    file = site.directory / "check.yaml"
    config = {"apiVersion": "hotnode/v1", "cluster": "test", **site.config(**keys)}
    file.write_text(json.dumps(config, default=str))
    result = hotnode_in_process("check", "--config", file)
    return result.returncode, result.stdout + result.stderr


def test_it_follows_a_resize_once_the_node_shows_it_and_goes_with_the_node(
    site, cluster, topologies
):
    site.start(numa=NUMA, kubelet=ALIGNED)
    (node,) = published(site, topologies)
    (owner,) = topologies.of(node)["metadata"]["ownerReferences"]
    assert (owner["kind"], owner["uid"]) == ("Node", cluster.node(node)["metadata"]["uid"])
    assert topologies.attributes(node) == ("single-numa-node", "container", "8")
    memory = topologies.zones(node, "memory")

    site.kubelets.set(follow_resizes=False)
    site.provider.cli("resize", node, "--cpu", 5, "--memory", "6Gi", "--no-wait")
    until(lambda: site.machine(node)["actual"]["cpu"] == 5)
    edit(cluster, node, annotations={SCOPE_KEY: "pod"})
    until(lambda: topologies.attributes(node)[1] == "pod")
    assert topologies.zones(node, "cpu") == [1000, 1000]

    site.kubelets.set(follow_resizes=True)
    until(lambda: topologies.zones(node, "cpu") == [3000, 2000])
    assert topologies.zones(node, "memory") == [amount + GiB for amount in memory]
    offered = parse_amounts(cluster.node(node)["status"]["allocatable"])
    assert sum(topologies.zones(node, "memory", "available")) == offered["memory"]

    site.provider.cli("delete", node, "--force")
    until(lambda: not topologies.of(node))


def test_a_restart_writes_nothing_and_opting_out_removes_only_what_is_ours(
    site, cluster, topologies
):
    provider = site.start(numa=NUMA, kubelet=ALIGNED, groups={"plain": {}})
    (plain,) = site.add(group="plain")
    quiet, changed, taken = published(site, topologies, 3)
    cluster.api.patch(f"{TOPOLOGIES}/{taken}", {"zones": THEIRS})
    versions = [topologies.version(node) for node in (quiet, taken)]
    writes = requests_made(cluster, "POST", "PUT", "PATCH", "DELETE")

    # A group's new settings are those of its new machines only.
    provider.config["groups"]["workers"]["kubelet"] = {"topologyManagerPolicy": "restricted"}
    provider.restart()
    site.run_pod("any", nodeName=quiet)
    for node in (taken, changed):
        edit(cluster, node, labels={SCOPE_KEY: "pod"})
    until(lambda: topologies.attributes(changed) == ("single-numa-node", "pod", "8"))
    assert "someone else" in site.event("TopologyProblem", taken)["message"]
    assert requests_made(cluster, "POST", "PUT", "PATCH", "DELETE") == writes + 1
    assert [topologies.version(node) for node in (quiet, taken)] == versions
    assert not topologies.of(plain)

    provider.config["groups"]["workers"]["numa"] = {"cells": 2}
    provider.restart()
    until(lambda: not any("hotnode/topology" in site.annotations(n) for n in cluster.nodes()))
    assert [item["zones"] for item in cluster.api.items(TOPOLOGIES)] == [THEIRS]

    lists = requests_made(cluster, "LIST", "WATCH")
    provider.restart()
    site.barrier()
    assert requests_made(cluster, "LIST", "WATCH") == lists


def test_a_write_by_another_exporter_since_our_last_look_is_not_lost(cluster, topologies, site):
    site.start(numa=NUMA)
    (node,) = published(site, topologies)
    ours = objects.Topologies(Api(cluster.kubeconfig), "test")
    stale = ours.all()[node]
    cluster.api.patch(f"{TOPOLOGIES}/{node}", {"zones": THEIRS})

    edit(cluster, node, annotations={SCOPE_KEY: "pod"})
    site.event("TopologyProblem", node)
    ours.delete(stale)
    assert topologies.of(node)["zones"] == THEIRS
    assert "cannot publish" not in site.provider.log()


def test_kubelets_word_wins_and_outlasts_its_silence_but_needs_the_right_to_ask(
    site, cluster, topologies, kubelet
):
    restricted = site.kubernetes
    site.kubernetes = restricted | {"kubeconfig": cluster.kubeconfig}
    provider = site.start(numa=NUMA)
    (node,) = published(site, topologies)
    options = {"topologyManagerPolicyOptions": {"max-allowable-numa-nodes": "12"}}
    kubelet.config = ALIGNED | options
    cluster.api.patch(f"{NODES}/{node}/status", {"status": kubelet.node_status})
    edit(cluster, node, annotations={POLICY_KEY: "best-effort", SCOPE_KEY: "all"})
    until(lambda: topologies.attributes(node) == ("single-numa-node", "container", "12"))
    assert "would not accept 'all'" in site.event("TopologyProblem", node)["message"]

    kubelet.config = None
    provider.restart().cli("resize", node, "--cpu", 4)
    until(lambda: topologies.zones(node, "cpu") == [2000, 2000])
    assert topologies.attributes(node) == ("single-numa-node", "container", "12")

    kubelet.config = ALIGNED | options
    provider.config["kubernetes"] = restricted
    provider.restart()
    until(lambda: topologies.attributes(node) == ("best-effort", "container", "8"))


def test_a_missing_crd_is_one_warning_and_a_balloon_is_not_available(site, cluster, topologies):
    topologies.uninstall()
    assert "CRD (v1alpha2) is not installed" in check(site, numa=NUMA)[1]
    provider = site.start(numa=NUMA, **BALLOONED)
    (node,) = site.add()
    until(lambda: not site.taints(node))
    until(lambda: provider.warns_of("is not installed"))
    topologies.install()
    until(lambda: topologies.of(node) and not provider.status()["warnings"])
    assert provider.log().count("CRD (v1alpha2) is not installed") == 1
    assert "a loop failed" not in provider.log()
    assert topologies.zones(node, "cpu", "allocatable") == [4000, 4000]
    assert topologies.zones(node, "cpu", "available") == [1000, 1000]

    provider.cli("resize", node, "--cpu", 6)
    until(lambda: topologies.zones(node, "cpu", "available") == [3000, 3000])

    provider.config["groups"]["workers"]["numa"] = {"cells": 2}
    provider.write_config()
    until(lambda: not topologies.of(node))


def test_a_new_label_reaches_the_planner_with_no_restart(site, cluster):
    site.start(resize={"maxCpu": 8, "auto": True})
    (node,) = site.add()
    cluster.create_pod("picky", cpu=3, nodeSelector={"disk": "ssd"})
    until(lambda: "selector" in site.explain("picky"))
    assert site.size_of(node).cpu == 2

    edit(cluster, node, labels={"disk": "ssd"})

    assert site.node_of("picky") == node
    assert site.size_of(node).cpu == 3


def test_check_asks_for_the_right_to_publish_and_not_for_the_right_to_proxy(
    site, cluster, topologies
):
    site.kubernetes = {"kubeconfig": account_without_topology(cluster)}
    until(lambda: not check(site)[0], "the role to take effect")
    failed, output = check(site, numa=NUMA)
    assert failed
    assert "may not create noderesourcetopologies" in output
    assert "proxy" not in output


@pytest.mark.parametrize(
    ("cells", "kubelet", "refusal"),
    [
        (9, ALIGNED, "kubelet would not start on 9 NUMA cells"),
        (12, ALIGNED | {"maxAllowableNumaNodes": 11}, "with a limit of 11"),
        (2, {"maxAllowableNumaNodes": 7}, "does not start with a limit below 8"),
        (8, ALIGNED, ""),
        (9, ALIGNED | {"maxAllowableNumaNodes": 9}, ""),
        (9, {}, ""),
    ],
)
def test_cells_are_refused_exactly_where_kubelet_would_not_start(site, cells, kubelet, refusal):
    failed, output = check(site, numa={"cells": cells}, kubelet=kubelet)
    assert bool(failed) == bool(refusal), output
    assert refusal in output
