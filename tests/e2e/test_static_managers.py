"""Nodes whose kubelet pins CPUs and memory, and keeps that in files that a resize outdates."""

from tests.e2e.lab import eventually

STATIC = {
    "cpuManagerPolicy": "static",
    "memoryManagerPolicy": "Static",
    "systemReserved": {"cpu": "100m", "memory": "100Mi"},
}
GROWS = {"maxCpu": 4, "maxMemory": "4Gi", "timeout": "10m"}


def test_a_resize_is_refused_before_anything_is_plugged(lab):
    with lab.serving({"pinned": lab.group(ssh=True, kubelet=STATIC, resize=GROWS)}) as provider:
        node = lab.add_node("pinned")
        before = lab.resources(node)

        result = lab.resize(node, cpu=2, memory="3Gi", check=False)

        assert result.returncode != 0
        assert "resetManagerState" in result.stderr
        assert lab.host.virsh("vcpucount", node, "--live", "--active").strip() == "1"
        assert provider.machines()[node]["actual"] == {"cpu": 1, "memory": "2Gi"}

        # Nor does a vCPU that somebody else plugs make the hook restart kubelet into a crash loop.
        lab.host.virsh("setvcpus", node, "2", "--live", "--hotpluggable")
        eventually(lambda: "kubelet left running" in lab.host.console(node), "the hook to decline")
        assert lab.kubelet_starts(node) == 1
        assert lab.is_ready(node)
        assert lab.resources(node) == before
        provider.cli("delete", node)


def test_a_group_that_opts_in_grows_and_pins_a_pod_to_the_new_cpu(lab):
    group = lab.group(ssh=True, kubelet=STATIC, resize=GROWS | {"resetManagerState": True})
    with lab.serving({"reset": group}):
        node = lab.add_node("reset")
        before = lab.resources(node)

        lab.resize(node, cpu=2, memory="3Gi")

        assert lab.growth(node, before) == (1, 1024)
        lab.create_pod("pinned", resources={"limits": {"cpu": "1", "memory": "2Gi"}})
        lab.wait_for_pod("pinned")
        container = lab.container("pinned")[0].removeprefix("containerd://")
        cpuset = f"cat /sys/fs/cgroup/kubepods.slice/*/*{container}.scope/cpuset.cpus.effective"
        everything = "grep -r . /sys/fs/cgroup/kubepods.slice --include 'cpuset.cpus*'"
        assert lab.shell(node, cpuset) == "1", lab.shell(node, everything)
        assert lab.kubelet_starts(node) == 2
