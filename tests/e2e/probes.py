"""What the growth journeys do to a real node, and read from its host."""

from cloudprovider.sdk import KiB
from tests.e2e.lab import eventually


def host_memory(lab, node, figure):
    """In bytes: `rss` is QEMU's resident memory, and `actual` what the balloon leaves the guest."""
    figures = dict(map(str.split, lab.host.virsh("dommemstat", node).splitlines()))
    return int(figures[figure]) * KiB


def fill_page_cache(lab, node, size):
    """The host must back this memory, and the guest keeps it until it is made to let go."""
    lab.shell(node, f"truncate -s {size} /var/tmp/hole; cat /var/tmp/hole > /dev/null")


def remove_pod(lab, name):
    """Gracefully, so that kubelet too has let go of its room."""
    lab.cluster.plane.kubectl("delete", "pod", name, "--wait=false")
    eventually(lambda: lab.cluster.pod(name) is None, f"pod {name} to go")


def restart_kubelet(lab, node):
    """Returns once the new kubelet has run a new pod, and so has admitted the old ones again."""
    lab.shell(node, "systemctl restart kubelet")
    once = {"restartPolicy": "Never"}
    lab.create_pod("probe", cpu=0, memory="0", command=["busybox", "true"], spec=once)
    lab.wait_for_pod("probe", "Succeeded")
    lab.cluster.delete_pod("probe")
