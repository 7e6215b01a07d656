"""A node that boots by UEFI, in a cluster whose kubelet-config disagrees with its group."""

import yaml

from tests.e2e.lab import IMAGE
from tests.support.libvirt_hosts import contents
from tests.support.waiting import until

KUBELET_CONFIG = "/api/v1/namespaces/kube-system/configmaps/kubelet-config"
LABELS = {"pool": "uefi", "node-role.kubernetes.io/worker": ""}
TAINT = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}


def test_a_uefi_node_matches_its_template_whatever_the_cluster_configures(lab):
    api = lab.cluster.api
    config = yaml.safe_load(api.get(KUBELET_CONFIG)["data"]["kubelet"]) | {
        "maxPods": 7,
        "podsPerCore": 5,
        "kubeReserved": {"cpu": "500m", "memory": "1Gi"},
        "reservedSystemCPUs": "0",
        "evictionHard": {"memory.available": "500Mi", "nodefs.available": "50%"},
    }
    api.patch(KUBELET_CONFIG, {"data": {"kubelet": yaml.safe_dump(config)}})
    group = lab.group(
        ssh=True,
        labels=LABELS,
        taints=[TAINT],
        resize={"maxCpu": 4, "maxMemory": "4Gi", "timeout": "10m"},
        machine={"image": IMAGE, "firmware": "uefi"},
    )
    with lab.serving({"uefi": group}) as provider:
        promised = provider.client.template_resources("uefi").allocatable
        node = lab.add_node("uefi")

        assert lab.shell(node, "cat /sys/firmware/efi/fw_platform_size") == "64"
        real = lab.resources(node)
        assert all(real[resource] >= amount for resource, amount in promised.items())
        assert (real["cpu"], real["pods"]) == (1000, 110)
        assert TAINT in lab.cluster.node(node)["spec"]["taints"]
        until(lambda: LABELS.items() <= lab.cluster.node(node)["metadata"]["labels"].items())

        lab.resize(node, cpu=2, memory="3Gi")
        assert lab.growth(node, real) == (1, 1024)

        provider.cli("delete", node)
        assert contents(lab.host) == {IMAGE}
