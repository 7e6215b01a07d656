"""What the region offers: its zones and instance types."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from cloudprovider.sdk import MachineType, MiB, MisconfiguredError, Size
from providers.ec2.api import Api, Json, SetupError, code_of, filters

_GPU_RESOURCES = {"NVIDIA": "nvidia.com/gpu", "AMD": "amd.com/gpu"}


@dataclass(frozen=True)
class InstanceType:
    facts: Json
    """As DescribeInstanceTypes gives them."""

    @property
    def name(self) -> str:
        return str(self.facts["InstanceType"])

    @property
    def architectures(self) -> list[str]:
        return list(self.facts["ProcessorInfo"]["SupportedArchitectures"])

    @property
    def labels(self) -> dict[str, str]:
        # The AWS cloud controller copies the beta label over the stable one.
        keys = "node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"
        return dict.fromkeys(keys, self.name)

    @property
    def gpus(self) -> dict[str, int]:
        """The devices that the guest sees, by resource. A slice of a GPU, as on g6f, is one."""
        counts = Counter[str]()
        for resource, gpu in self._gpus():
            # A slice has a Count of 0, and an older botocore drops LogicalGpuCount.
            counts[resource] += gpu.get("LogicalGpuCount") or gpu.get("Count") or 1
        return dict(counts)

    @property
    def gpu_shares(self) -> dict[str, float]:
        """As `gpus`, but a slice counts as its fraction."""
        shares = defaultdict[str, float](float)
        for resource, gpu in self._gpus():
            shares[resource] += gpu.get("Count") or gpu.get("GpuPartitionSize", 0)
        return dict(shares)

    def _gpus(self) -> Iterator[tuple[str, Json]]:
        for gpu in self.facts.get("GpuInfo", {}).get("Gpus", ()):
            if resource := _GPU_RESOURCES.get(gpu["Manufacturer"]):
                yield resource, gpu

    @property
    def max_pods(self) -> int:
        """With the VPC CNI: each secondary address of the default card, and two host pods."""
        network: Json = self.facts["NetworkInfo"]
        cards = {each["NetworkCardIndex"]: each for each in network.get("NetworkCards", ())}
        card: Json = cards.get(network.get("DefaultNetworkCardIndex", 0), network)
        interfaces: int = card["MaximumNetworkInterfaces"]
        addresses: int = network["Ipv4AddressesPerInterface"]
        return interfaces * (addresses - 1) + 2

    @property
    def memory_overhead(self) -> int:
        """Errs high. The fixed part is for small types, which lose a larger share."""
        fixed = 128 if "arm64" in self.architectures else 64
        return (math.ceil(self.size().memory / MiB * 0.075) + fixed) * MiB

    def size(self, cpu_options: Json | None = None) -> Size:
        """CPU options can take cores or threads away, and never add any."""
        cpu, options = self.facts["VCpuInfo"], cpu_options or {}
        vcpus = cpu["DefaultVCpus"]
        cores = options.get("CoreCount", cpu.get("DefaultCores", vcpus))
        threads = options.get("ThreadsPerCore", cpu.get("DefaultThreadsPerCore", 1))
        memory = self.facts["MemoryInfo"]["SizeInMiB"] * MiB
        return Size(min(vcpus, cores * threads) if options else vcpus, memory)

    def as_machine_type(self) -> MachineType:
        return MachineType(name=self.name, size=self.size(), labels=self.labels)


class Catalog:
    """Keeps what never changes. It takes no lock, so that no caller waits for another's request."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._zones: list[str] = []
        self._types: dict[str, InstanceType] = {}

    def zones(self, expected: frozenset[str] = frozenset()) -> list[str]:
        """Asks again if one of `expected` is new, as after opting in to a Local Zone."""
        if not self._zones or not expected <= set(self._zones):
            found = self._api.call("describe_availability_zones")["AvailabilityZones"]
            self._zones = sorted({*self._zones, *(zone["ZoneName"] for zone in found)})
        return self._zones

    def find_type(self, name: str) -> InstanceType | None:
        # One name a request, because one unknown name fails a whole batch.
        if name not in self._types:
            try:
                reply = self._api.call("describe_instance_types", InstanceTypes=[name])
            except MisconfiguredError as error:
                if code_of(error).startswith("InvalidInstanceType"):
                    return None
                raise
            for facts in reply["InstanceTypes"]:
                self._types[name] = InstanceType(facts)
        return self._types.get(name)

    def type(self, name: str) -> InstanceType:
        if found := self.find_type(name):
            return found
        raise SetupError(f"the region has no instance type {name}", "choose another type")

    def zones_offering(self, name: str) -> set[str]:
        offerings = self._api.pages(
            "describe_instance_type_offerings",
            "InstanceTypeOfferings",
            LocationType="availability-zone",
            Filters=filters({"instance-type": name}),
        )
        return {offering["Location"] for offering in offerings}
