"""A site: 20 machines to a host, 10 to a group, and four pending pods for each machine."""

from dataclasses import dataclass

from tests.support.cluster import pod_spec
from tests.support.machine import free_port

CPU, MEMORY_GIB = 4, 16
_REPLICAS = 20


@dataclass(frozen=True)
class Shape:
    machines: int
    on_a_host: int = 20
    in_a_group: int = 10

    @property
    def hosts(self):
        return [f"host-{n}" for n in range(max(self.machines // self.on_a_host, 1))]

    @property
    def groups(self):
        return [f"team{n}" for n in range(self.machines // self.in_a_group)]

    @property
    def pending(self):
        return 4 * self.machines

    def config(self, sim_directory, plane=None):
        """The hosts are two-thirds full. Intervals and parallelism are the defaults."""
        share = self.on_a_host * 3 // 2
        room = {"cpu": CPU * share, "memory": f"{MEMORY_GIB * share}Gi"}
        hosts = [{"name": name, **room} for name in self.hosts]
        group = {"backend": "sim", "maxSize": 100, "cpu": CPU, "memory": f"{MEMORY_GIB}Gi"}
        keys = {"metrics": {"listen": f"127.0.0.1:{free_port()}"}}
        if plane:
            keys["kubernetes"] = {"kubeconfig": plane.kubeconfig}
            group["bootstrap"] = {"type": "kubeadm", "apiServer": plane.endpoint}
            group["resize"] = {"maxCpu": 2 * CPU, "maxMemory": f"{2 * MEMORY_GIB}Gi", "auto": True}
        return keys | {
            "backends": {"sim": {"type": "sim", "hosts": hosts, "stateDir": sim_directory}},
            "groups": dict.fromkeys(self.groups, group),
        }

    def pending_pod(self, number):
        """Workloads of 20 replicas, in 35 sizes. One in ten may run in any group."""
        workload = number // _REPLICAS
        group = f"team{workload % (self.machines // self.in_a_group)}"
        spec = pod_spec(
            cpu=f"{600 + 200 * (workload % 7)}m",
            memory=f"{1 + workload % 5}Gi",
            nodeSelector={"hotnode/group": group} if workload % 10 else {},
        )
        metadata = {"name": f"app-{workload}-{number}", "labels": {"app": f"app-{workload}"}}
        return {"metadata": metadata, "spec": spec}


def resident_pod(node):
    """It leaves no room for any pending pod."""
    spec = pod_spec(cpu=f"{CPU * 1000 - 500}m", memory="8Gi", nodeName=node)
    return {"metadata": {"name": f"on-{node}", "labels": {"app": "resident"}}, "spec": spec}


def node_labels(name):
    well_known = {"os": "linux", "arch": "amd64", "hostname": name}
    labels = {
        f"{beta}kubernetes.io/{k}": v for k, v in well_known.items() for beta in ("", "beta.")
    }
    return labels | {"hotnode/group": name.rpartition("-")[0]}
