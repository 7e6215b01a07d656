"""What a simulated machine's kubelet would know, and the Node that it would describe."""

import json
import math
import re
import struct
from dataclasses import dataclass

import yaml

from cloudprovider.sdk import GiB, KiB, MachineState, MiB, Size, format_bytes
from cloudprovider.sdk.units import parse_quantity
from providers.sim.store import DiskStore

_DEFAULT_THRESHOLDS = {"memory.available": "100Mi", "nodefs.available": "10%"}


@dataclass(frozen=True)
class Guest:
    """A running machine. Without `boot_size`, the size at which it is first seen is taken."""

    name: str
    provider_id: str
    size: Size
    user_data: str = ""
    group: str = ""
    boot_size: Size | None = None
    disk: int = 20 * GiB
    system_uuid: str = ""
    boots: int = 0

    @property
    def node_info(self):
        return {"systemUUID": self.system_uuid, "bootID": f"{self.name}-{self.boots}"}

    @property
    def token(self):
        kubeconfig = self._written("discovery.conf")
        return kubeconfig and kubeconfig["users"][0]["user"]["token"]

    @property
    def flags(self):
        """The kubelet flags in the built-in join, or in a script that has kubeletArgs."""
        if join := self._written("v1beta4.json"):
            arguments = join["nodeRegistration"]["kubeletExtraArgs"]
            return {argument["name"]: argument["value"] for argument in arguments}
        return dict(re.findall(r'"--([a-z-]+)=([^"]*)"', self.user_data))

    @property
    def huge_pages(self):
        """The bytes that its user-data asks the kernel for."""
        asked = re.findall(r"hugepages-(\d+)kB/nr_hugepages - - - - (\d+)", self.user_data)
        counts = {int(size) * KiB: int(count) for size, count in asked}
        return {f"hugepages-{format_bytes(size)}": size * count for size, count in counts.items()}

    def _written(self, name):
        if self.user_data.startswith("#cloud-config") and name in self.user_data:
            for file in yaml.safe_load(self.user_data).get("write_files", []):
                if file["path"].endswith(f"/{name}"):
                    return json.loads(file["content"])
        return None


def sim_machines(state_dir):
    """The source of guests for a sim backend with this stateDir."""
    store = DiskStore(state_dir)
    return lambda: [_guest(m) for m in store.all() if m.state is MachineState.RUNNING]


def _guest(machine):
    # One that was made by hand need not have its VM's name.
    hostname = not machine.group and re.search(r"^hostname: (\S+)", machine.user_data, re.MULTILINE)
    return Guest(
        name=hostname[1] if hostname else machine.name,
        provider_id=machine.provider_id,
        size=machine.guest_size,
        user_data=machine.user_data,
        group=machine.group,
        boot_size=machine.guest_size if machine.ballooned else machine.boot_size,
        disk=machine.disk,
        system_uuid=machine.system_uuid,
        boots=machine.boots,
    )


class NodeModel:
    """Follows the user-data, or else `group`, which is that group's section of the config.

    It works the figures out by itself, so that it can disagree with the provider's template.
    """

    def __init__(self, guest, group):
        self._guest = guest
        declared = group.get("resources", {}).items()
        self._extended = {name: str(count) for name, count in declared if "/" in name}
        self._huge_pages = guest.huge_pages
        flags, kubelet = guest.flags, group.get("kubelet", {})
        if "node-labels" in flags:
            self._labels = _pairs(flags["node-labels"])
            self.taints = _taints(flags.get("register-with-taints", ""))
            self._max_pods = flags.get("max-pods", 110)
            self._reserved = [_pairs(flags.get(f"{by}-reserved", "")) for by in ("system", "kube")]
            self._thresholds = _pairs(flags.get("eviction-hard", ""), "<") or _DEFAULT_THRESHOLDS
        else:
            ours = {"hotnode/group": guest.group} if guest.group else {}
            self._labels = group.get("labels", {}) | ours
            self.taints = list(group.get("taints", []))
            self._max_pods = kubelet.get("maxPods", 110)
            self._reserved = [kubelet.get(f"{by}Reserved", {}) for by in ("system", "kube")]
            self._thresholds = _DEFAULT_THRESHOLDS | kubelet.get("evictionHard", {})

    @property
    def labels(self):
        own = {"os": "linux", "arch": "amd64", "hostname": self._guest.name}
        return {f"kubernetes.io/{key}": value for key, value in own.items()} | self._labels

    def resources(self, size):
        """The kernel keeps a share of the memory that it boots with, and none of what is added."""
        boot = (self._guest.boot_size or self._guest.size).memory
        memory = (size.memory - 100 * MiB - boot * 17 // 1000) // KiB * KiB
        storage = self._guest.disk * 95 // 100 // KiB * KiB
        pages = {name: str(amount) for name, amount in self._huge_pages.items()}
        same = {"pods": str(self._max_pods), **self._extended, **pages}
        ordinary = memory - sum(self._huge_pages.values())
        capacity = {
            "cpu": str(size.cpu),
            "memory": f"{memory // KiB}Ki",
            "ephemeral-storage": f"{storage // KiB}Ki",
        }
        allocatable = {
            "cpu": f"{self._left('cpu', size.cpu * 1000, scale=1000)}m",
            "memory": str(self._left("memory", ordinary, "memory.available")),
            "ephemeral-storage": str(self._left("ephemeral-storage", storage, "nodefs.available")),
        }
        return {"capacity": capacity | same, "allocatable": allocatable | same}

    def _left(self, resource, capacity, signal=None, scale=1):
        reserved = sum(parse_quantity(str(each.get(resource, 0))) for each in self._reserved)
        threshold = self._thresholds.get(signal, "0")
        if threshold.endswith("%"):
            # Kubelet keeps a percentage in single precision.
            (share,) = struct.unpack("f", struct.pack("f", float(threshold[:-1]) / 100))
            margin = int(capacity * share)
        else:
            margin = math.ceil(parse_quantity(threshold))
        return max(capacity - math.ceil(reserved * scale) - margin, 0)


def _pairs(text, sign="="):
    return dict(pair.split(sign, 1) for pair in text.split(",") if pair)


def _taints(text):
    found = re.findall(r"([^,=:]+)=?([^,:]*):(\w+)", text)
    return [{"key": key, "value": value, "effect": effect} for key, value, effect in found]
