"""Real nodes with several NUMA cells, one at a time."""

import pytest

from cloudprovider.sdk import KiB, MiB
from tests.e2e.lab import eventually
from tests.support.topology import Topologies

FLAGS = "/var/lib/kubelet/kubeadm-flags.env"


@pytest.fixture(scope="module")
def topologies(lab):
    topologies = Topologies(lab.cluster)
    topologies.install()
    return topologies


def group(lab, cells, kubelet=None, **keys):
    kubelet = {"topologyManagerPolicy": "single-numa-node", **(kubelet or {})}
    numa = {"cells": cells, "publishTopology": True}
    return lab.group(ssh=True, numa=numa, kubelet=kubelet, **keys)


def guest_cells(lab, node):
    """The CPU list and the bytes of memory of each cell, in the kernel's words."""
    script = """for cell in /sys/devices/system/node/node[0-9]; do
        echo "$(cat $cell/cpulist):$(grep MemTotal $cell/meminfo | tr -s ' ' | cut -d' ' -f4)"
    done"""
    cells = [line.split(":") for line in lab.shell(node, script).splitlines()]
    return [cpus for cpus, _ in cells], [int(memory) * KiB for _, memory in cells]


def growth(before, after):
    return [(new - old) / MiB for old, new in zip(before, after, strict=True)]


def test_two_cells_grow_evenly_and_the_topology_follows_them_and_kubelet(lab, topologies):
    resize = {"maxCpu": 4, "maxMemory": "4Gi", "timeout": "10m"}
    with lab.serving({"two": group(lab, 2, resize=resize)}):
        node = lab.add_node("two")
        eventually(lambda: topologies.of(node), "the topology")
        (cpus, memory), published = guest_cells(lab, node), topologies.zones(node, "memory")
        assert cpus == ["0", ""]
        assert topologies.zones(node, "cpu") == [1000, 0]
        print(f"memory of each cell: the guest has {memory}, the topology says {published}")
        assert published == pytest.approx(memory, rel=0.1)

        lab.resize(node, cpu=4, memory="3Gi")

        cpus, grown = guest_cells(lab, node)
        assert (cpus, growth(memory, grown)) == (["0,2", "1,3"], [512, 512])
        assert lab.kubelet_starts(node) == 2
        eventually(lambda: topologies.zones(node, "cpu") == [2000, 2000], "the topology to follow")
        assert growth(published, topologies.zones(node, "memory")) == [512, 512]
        offered = lab.resources(node)
        assert sum(topologies.zones(node, "memory", "available")) == offered["memory"]
        assert topologies.attributes(node) == ("single-numa-node", "container", "8")

        lab.shell(node, f"sed -i s/scope=container/scope=pod/ {FLAGS}; systemctl restart kubelet")

        eventually(lambda: topologies.attributes(node)[1] == "pod", "kubelet's new scope")
        assert lab.resources(node) == offered
        lab.provider.cli("delete", node, "--force")
        eventually(lambda: not topologies.of(node), "the topology to go")


def test_kubelet_starts_on_nine_cells_with_the_option_and_not_without(lab, topologies):
    nine = group(lab, 9, {"maxAllowableNumaNodes": 9}, memory="2304Mi")
    with lab.serving({"nine": nine}):
        node = lab.add_node("nine")
        assert guest_cells(lab, node)[0] == ["0", *[""] * 8]

        def source():
            found = topologies.of(node)
            return found and found["metadata"]["annotations"]["hotnode/attributes-from"]

        eventually(lambda: source() == "kubelet", "kubelet to give its settings")
        assert topologies.attributes(node) == ("single-numa-node", "container", "9")
        assert topologies.zones(node, "cpu") == [1000, *[0] * 8]

        lab.shell(node, f"sed -i s/numa-nodes=9/numa-nodes=8/ {FLAGS}; systemctl restart kubelet")

        refusal = "journalctl -b -u kubelet | grep 'more than 8 NUMA' || true"
        eventually(lambda: lab.shell(node, refusal), "kubelet to refuse the cells")
