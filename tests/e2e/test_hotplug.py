"""Resizes of one real node. The tests share it, and run in this order."""

import subprocess
import urllib.request
from contextlib import suppress

import pytest

from cloudprovider.sdk import MiB
from cloudprovider.sdk.units import parse_quantity
from tests.e2e.lab import Outage, eventually

SERVICES = "/api/v1/namespaces/default/services"
SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"


@pytest.fixture(scope="module")
def node(lab):
    resize = {"maxCpu": 4, "maxMemory": "8Gi", "timeout": "5m"}
    with lab.serving({"workers": lab.group(ssh=True, resize=resize)}):
        yield lab.add_node("workers")


def grow(lab, node, *, cpu=0, mib=0, check=True):
    size = lab.provider.machines()[node]["wanted"]
    memory = parse_quantity(size["memory"]) // MiB + mib
    return lab.resize(node, size["cpu"] + cpu, f"{memory}Mi", check)


def boot_id(lab, node):
    return lab.cluster.node(node)["status"]["nodeInfo"]["bootID"]


def test_the_first_boot_restarts_no_kubelet(lab, node):
    assert lab.kubelet_starts(node) == 1


def test_memory_follows_up_and_down_even_within_a_block(lab, node):
    # The guest's blocks are 128Mi. hotnode plugs whole ones, but a person with virsh need not.
    before, starts = lab.resources(node), lab.kubelet_starts(node)
    for mib in (192, 224, 0):
        size = f"--requested-size={mib}MiB"
        lab.host.virsh("update-memory-device", node, "--node=0", size, "--live", "--config")
        eventually(lambda mib=mib: lab.growth(node, before) == (0, mib), f"the Node to show {mib}")
    assert lab.kubelet_starts(node) == starts + 3


def test_a_probed_pod_keeps_serving_through_a_resize(lab, node):
    serve = "echo ok > /index.html; trap exit TERM; busybox httpd -f -h / & wait"
    probe = {"httpGet": {"port": 80}, "timeoutSeconds": 30}
    lab.create_pod("web", command=["/bin/sh", "-c", serve], readinessProbe=probe)
    service = {"selector": {"app": "web"}, "ports": [{"port": 80}]}
    lab.cluster.api.create(SERVICES, {"metadata": {"name": "web"}, "spec": service})

    def is_listed():
        found = lab.cluster.api.items(f"{SLICES}?labelSelector=kubernetes.io/service-name%3Dweb")
        return any(e["conditions"]["ready"] for each in found for e in each["endpoints"] or [])

    eventually(is_listed, "the Service to list the pod")
    address, web = lab.cluster.pod("web")["status"]["podIP"], lab.container("web")
    subprocess.run(["ip", "route", "add", address, "via", lab.lan.leases()[node]], check=True)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def answers():
        with suppress(OSError), direct.open(f"http://{address}/", timeout=60) as reply:
            return reply.read() == b"ok\n"

    eventually(answers, "the pod to answer")
    with (
        Outage(answers) as silent,
        Outage(is_listed) as unlisted,
        Outage(lambda: lab.is_ready(node)) as not_ready,
    ):
        grow(lab, node, cpu=1, mib=512)
        # Once kubelet has run a new pod, it has also reported on the old one.
        lab.create_pod("later")
        lab.wait_for_pod("later")
        eventually(lambda: is_listed() and lab.is_ready(node), "the pod and Node to be ready")

    print(f"out of the Service {unlisted.seconds:.1f} s, NotReady {not_ready.seconds:.1f} s")
    assert silent.seconds == not_ready.seconds == 0
    assert lab.container("web") == web
    # Before 1.35, a kubelet that starts takes every probed pod for unready until it has probed it.
    if int(lab.cluster.node(node)["status"]["nodeInfo"]["kubeletVersion"].split(".")[1]) >= 35:
        assert unlisted.seconds == 0
    for name in ("web", "later"):
        lab.cluster.delete_pod(name)


def test_a_grown_node_comes_back_from_a_power_cut_at_its_size_and_can_shrink(lab, node):
    before, old_boot = lab.resources(node), boot_id(lab, node)
    lab.shell(node, "sync")
    lab.host.virsh("destroy", node)
    lab.host.virsh("start", node)
    eventually(lambda: boot_id(lab, node) != old_boot and lab.is_ready(node), "the next boot")
    assert lab.growth(node, before) == (0, pytest.approx(0, abs=8))
    assert lab.kubelet_starts(node) == 1
    grow(lab, node, mib=-512)
    assert lab.growth(node, before) == (0, pytest.approx(-512, abs=8))


def test_a_pending_pod_runs_after_growth_and_can_use_the_new_memory(lab, node):
    lab.create_pod("first")
    lab.wait_for_pod("first")
    before, starts = lab.resources(node), lab.kubelet_starts(node)
    untouched = boot_id(lab, node), lab.container("first")
    # Each dd fills a buffer, and the first holds on to its own: more than the whole node had.
    fill = "busybox dd if=/dev/zero bs=1100M count=1"
    second = f"busybox head -c1 && {fill} of=/dev/null && busybox cat > /dev/null"
    command = ["/bin/sh", "-c", f"set -o pipefail; {fill} | ({second})"]
    lab.create_pod("large", cpu=3, memory="3Gi", command=command, spec={"restartPolicy": "Never"})
    lab.wait_until_unschedulable("large")

    grow(lab, node, cpu=2, mib=2048)

    assert lab.growth(node, before) == (2, 2048)
    lab.wait_for_pod("large", "Succeeded")
    assert (boot_id(lab, node), lab.container("first")) == untouched
    assert lab.kubelet_starts(node) == starts + 1


def test_a_resize_that_the_guest_ignores_fails_and_still_counts_against_the_host(lab, node):
    provider = lab.provider
    provider.config["groups"]["workers"]["resize"]["timeout"] = "45s"
    provider.restart()
    lab.shell(node, "echo offline > /sys/devices/system/memory/auto_online_blocks")
    eventually(lambda: provider.machines("running"), "the provider to see the machine")

    def given_and_free():
        sizes = provider.machines()[node]["actual"], provider.status()["hosts"][0]["free"]
        return [parse_quantity(size["memory"]) // MiB for size in sizes]

    before, (given, free) = lab.resources(node), given_and_free()

    result = grow(lab, node, mib=512, check=False)

    assert result.returncode != 0
    assert "the Node still shows" in result.stderr
    assert provider.machines()[node]["resize"]["state"] == "failed"
    assert lab.resources(node) == before
    assert given_and_free() == [given + 512, free - 512]
    assert lab.is_ready(node)
