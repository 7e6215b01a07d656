"""One real node that grows and shrinks by itself. The tests share it, and run in this order."""

import pytest

from cloudprovider.fleet.k8s.resources import parse_amounts
from cloudprovider.sdk import GiB, MiB
from cloudprovider.sdk.units import parse_quantity
from tests.e2e.lab import eventually
from tests.e2e.probes import fill_page_cache, host_memory, remove_pod, restart_kubelet
from tests.support.cluster import PODS

INITIAL = GiB


@pytest.fixture(scope="module")
def node(lab):
    resize = {"maxCpu": 2, "maxMemory": "3Gi", "auto": True, "shrinkAfter": "20s", "timeout": "10m"}
    with lab.serving({"workers": lab.group(ssh=True, memory=INITIAL, resize=resize)}):
        yield lab.add_node("workers")


def settled_memory(lab, node):
    """What the host gives the machine, or None during a resize."""
    machine = lab.provider.machines()[node]
    resizing = machine.get("resize", {}).get("state") == "running"
    return None if resizing else parse_quantity(machine["actual"]["memory"])


def resize_pod(lab, name, memory):
    """Returns once kubelet has applied it."""
    (container,) = lab.cluster.pod(name)["spec"]["containers"]
    container["resources"]["requests"]["memory"] = str(memory)
    lab.cluster.api.patch(f"{PODS}/{name}/resize", {"spec": {"containers": [container]}})

    def applied():
        (status,) = lab.cluster.pod(name)["status"]["containerStatuses"]
        return parse_amounts(status.get("resources", {}).get("requests", {})).get("memory")

    eventually(lambda: applied() == memory, f"kubelet to resize {name}")


def told(lab, reason):
    return {event["involvedObject"]["name"] for event in lab.cluster.events(reason)}


def containers(lab):
    return {name: lab.container(name) for name in lab.cluster.running_pods()}


def test_a_pending_pod_runs_with_no_new_machine(lab, node):
    lab.create_pod("small")
    lab.wait_for_pod("small")
    before, small = lab.resources(node), lab.container("small")

    lab.create_pod("large", memory="960Mi")

    lab.wait_for_pod("large")
    assert lab.growth(node, before) == (0, 256)
    assert lab.host.domains() == [node]
    assert lab.container("small") == small
    assert "large" in told(lab, "GrowingNode")
    assert node in told(lab, "Growing")


def test_an_infeasible_resize_completes_with_no_container_restart(lab, node):
    running = containers(lab)
    # More than the whole node has, which kubelet calls Infeasible.
    assert lab.resources(node, "capacity")["memory"] < 1728 * MiB

    resize_pod(lab, "large", 1728 * MiB)

    assert eventually(lambda: settled_memory(lab, node)) == 2 * GiB
    assert containers(lab) == running
    assert not told(lab, "GrowthFailed")


def test_the_host_gets_back_what_the_pods_no_longer_request(lab, node):
    fill_page_cache(lab, node, 2 * GiB)
    resident, running = host_memory(lab, node, "rss"), containers(lab)

    resize_pod(lab, "large", 960 * MiB)

    eventually(lambda: settled_memory(lab, node) not in (None, 2 * GiB), "the node to shrink")
    returned = resident - host_memory(lab, node, "rss")
    print(f"QEMU's resident memory fell by {returned // MiB} MiB")
    assert returned > 384 * MiB
    assert containers(lab) == running
    assert not told(lab, "ResizeFailed")


def test_later_kubelet_restarts_fail_no_pod_on_the_shrunk_node(lab, node):
    before = settled_memory(lab, node), containers(lab)
    # A kubelet admits pods against the Node as it last was, so only a second start would tell.
    for _ in range(2):
        restart_kubelet(lab, node)
        assert (settled_memory(lab, node), containers(lab)) == before


def test_it_rejoins_its_group_once_it_is_back_at_its_first_size(lab, node):
    client, small = lab.provider.client, lab.container("small")
    assert client.group_of(name=node) == "workers.resized"

    remove_pod(lab, "large")

    eventually(lambda: settled_memory(lab, node) == INITIAL, "the node to shrink")
    eventually(lambda: client.group_of(name=node) == "workers", "the node to rejoin its group")
    assert lab.container("small") == small
    assert not lab.cluster.node(node)["spec"].get("taints")
