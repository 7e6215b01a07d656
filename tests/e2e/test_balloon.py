"""One real node that is resized by balloon. The tests share it, and run in this order."""

import pytest

from cloudprovider.fleet.k8s.names import BALLOON_POD_LABEL, BALLOON_TAINT
from cloudprovider.fleet.k8s.resources import parse_amounts
from cloudprovider.sdk import GiB, MiB
from testbed.image import WORKLOAD_IMAGE
from tests.e2e.lab import PATIENCE, eventually
from tests.e2e.probes import fill_page_cache, host_memory, remove_pod, restart_kubelet
from tests.support.waiting import until

INITIAL, GROWN, CEILING = 1536 * MiB, 2304 * MiB, 3 * GiB


@pytest.fixture(scope="module")
def node(lab):
    resize = {"mode": "balloon", "maxCpu": 2, "maxMemory": CEILING, "timeout": "10m"}
    workers = lab.group(
        ssh=True,
        memory=INITIAL,
        kubelet={"systemReserved": {"memory": "512Mi"}},
        resize=resize | {"balloonImage": WORKLOAD_IMAGE},
    )
    with lab.serving({"workers": workers}):
        lab.create_pod("first")
        lab.create_pod("too-large", memory="1Gi")
        yield lab.add_node("workers")


def balloon(lab):
    pods = lab.cluster.api.items(f"/api/v1/pods?labelSelector={BALLOON_POD_LABEL}")
    return pods[0] if pods else None


def withheld(lab):
    """The balloon's requests as kubelet has applied them: millicores and bytes."""
    (container,) = balloon(lab)["status"]["containerStatuses"]
    requests = parse_amounts(container["resources"]["requests"])
    return requests.get("cpu", 0), requests["memory"]


def usable_memory(lab, node):
    return lab.resources(node)["memory"] - withheld(lab)[1]


def taints(lab, node):
    return [taint["key"] for taint in lab.cluster.node(node)["spec"].get("taints", [])]


def is_bound(lab, pod):
    return "nodeName" in lab.cluster.pod(pod)["spec"]


def containers(lab):
    pods = lab.cluster.running_pods()
    return {name: lab.container(name) for name in pods}, balloon(lab)["metadata"]["uid"]


def kubelet_and_readiness(lab, node):
    """What changes if kubelet restarts or the Node is NotReady, however briefly."""
    conditions = lab.cluster.node(node)["status"]["conditions"]
    (ready,) = (each for each in conditions if each["type"] == "Ready")
    return lab.shell(node, "pidof kubelet"), ready["status"], ready["lastTransitionTime"]


def test_no_pod_takes_the_balloons_room_on_a_new_node(lab, node):
    lab.wait_for_pod("first")
    lab.wait_until_unschedulable("too-large")
    assert not is_bound(lab, "too-large")
    assert withheld(lab) == (1000, CEILING - INITIAL)
    assert lab.resources(node, "capacity")["memory"] > CEILING * 0.9
    assert host_memory(lab, node, "actual") == INITIAL
    assert not taints(lab, node)


def test_it_grows_to_its_ceiling_and_shrinks_back_with_kubelet_undisturbed(lab, node):
    undisturbed, running = kubelet_and_readiness(lab, node), containers(lab)

    lab.resize(node, 2, CEILING)
    assert withheld(lab) == (0, 1)
    assert host_memory(lab, node, "actual") == CEILING
    lab.wait_for_pod("too-large")
    remove_pod(lab, "too-large")
    fill_page_cache(lab, node, 2 * GiB)
    resident = host_memory(lab, node, "rss")

    lab.resize(node, 1, INITIAL)
    assert withheld(lab) == (1000, CEILING - INITIAL)
    assert host_memory(lab, node, "actual") == INITIAL
    returned = resident - host_memory(lab, node, "rss")
    print(f"QEMU's resident memory fell by {returned // MiB} MiB")
    assert returned > GiB
    assert (kubelet_and_readiness(lab, node), containers(lab)) == (undisturbed, running)


def test_a_pod_can_use_all_that_it_may_request(lab, node):
    counters = "grep -E '^(oom_kill|balloon_deflate) ' /proc/vmstat"
    before = lab.shell(node, counters), kubelet_and_readiness(lab, node), containers(lab)
    room = usable_memory(lab, node) - 16 * MiB
    command = ["busybox", "dd", "if=/dev/zero", "of=/dev/null", f"bs={room}", "count=1"]

    lab.create_pod("greedy", memory=str(room), command=command, spec={"restartPolicy": "Never"})

    lab.wait_for_pod("greedy", "Succeeded")
    assert (lab.shell(node, counters), kubelet_and_readiness(lab, node), containers(lab)) == before


def test_a_shrink_that_does_not_fit_is_refused_and_evicts_nothing(lab, node):
    lab.resize(node, 1, GROWN)
    lab.create_pod("filler", cpu="900m", memory=str(usable_memory(lab, node) - 16 * MiB))
    lab.wait_for_pod("filler")
    running = containers(lab)

    result = lab.resize(node, 1, INITIAL, check=False)

    assert result.returncode != 0
    assert "its pods request" in result.stderr
    assert containers(lab) == running
    assert withheld(lab) == (1000, CEILING - GROWN)
    assert host_memory(lab, node, "actual") == GROWN
    assert not taints(lab, node)


def test_two_kubelet_restarts_change_nothing_on_a_full_node(lab, node):
    before = lab.resources(node), withheld(lab), containers(lab)
    for _ in range(2):
        restart_kubelet(lab, node)
        assert (lab.resources(node), withheld(lab), containers(lab)) == before


def test_a_deleted_balloon_is_replaced_and_corrected_before_any_pod_takes_its_room(lab, node):
    lab.create_pod("waiting", cpu="500m", memory="256Mi")
    lab.wait_until_unschedulable("waiting")
    (workload, old), metadata = containers(lab), balloon(lab)["metadata"]

    lab.cluster.plane.kubectl(
        "delete", "pod", metadata["name"], f"--namespace={metadata['namespace']}", "--wait=false"
    )

    until(lambda: BALLOON_TAINT in taints(lab, node), "the startup taint", PATIENCE)
    assert not is_bound(lab, "waiting")
    eventually(lambda: not taints(lab, node), "the startup taint to be lifted")
    assert balloon(lab)["metadata"]["uid"] != old
    assert withheld(lab) == (1000, CEILING - GROWN)
    assert containers(lab)[0] == workload
    assert not is_bound(lab, "waiting")


def test_a_reboot_leaves_the_usable_size_as_it_was(lab, node):
    # MemTotal moves by a few pages from boot to boot, which a node full to the byte cannot spare.
    remove_pod(lab, "first")
    usable, filler = usable_memory(lab, node), lab.container("filler")

    lab.shell(node, "sync")
    lab.host.virsh("reset", node)

    def runs_again():
        container, _, state = lab.container("filler")
        return container != filler[0] and state == ["running"]

    eventually(runs_again, "the workload to run again")
    eventually(lambda: lab.is_ready(node) and not taints(lab, node), "the Node to open")
    assert usable_memory(lab, node) == pytest.approx(usable, abs=8 * MiB)
    assert withheld(lab) == (1000, CEILING - GROWN)
    assert host_memory(lab, node, "actual") == GROWN
    assert not is_bound(lab, "waiting")


def test_the_planner_grows_it_for_a_pending_pod_and_gives_the_room_back(lab, node):
    undisturbed, running = kubelet_and_readiness(lab, node), containers(lab)
    lab.provider.config["groups"]["workers"]["resize"] |= {"auto": True, "shrinkAfter": "10s"}
    lab.provider.restart()

    lab.wait_for_pod("waiting")
    assert withheld(lab) == (0, CEILING - GROWN - 256 * MiB)

    remove_pod(lab, "waiting")
    eventually(lambda: host_memory(lab, node, "actual") == GROWN, "the size that was set by hand")
    assert withheld(lab) == (1000, CEILING - GROWN)
    assert lab.host.domains() == [node]
    assert (kubelet_and_readiness(lab, node), containers(lab)) == (undisturbed, running)
