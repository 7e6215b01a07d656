"""Node groups, as the config describes them."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from cloudprovider.fleet import modes
from cloudprovider.fleet.k8s.names import (
    BALLOON_NODE_LABEL,
    BALLOON_TAINT,
    GPU_LABEL,
    GROUP_LABEL,
    HOST_LABEL,
    STANDBY_TAINT,
    ZONE_LABEL,
    LabelKey,
    LabelValue,
    as_label_value,
)
from cloudprovider.fleet.k8s.resources import HUGE_PAGES, huge_pages_in
from cloudprovider.fleet.settings.bootstrap import Bootstrap
from cloudprovider.fleet.settings.kubelet import DEFAULT_MAX_PODS, Kubelet
from cloudprovider.fleet.settings.resize import Cpus, ResizePolicy
from cloudprovider.fleet.settings.resources import Resources
from cloudprovider.fleet.settings.rules import Mistakes, rule
from cloudprovider.fleet.settings.standby import Capacity, Count, Schedule, Standby
from cloudprovider.fleet.settings.upkeep import DisruptionPolicy, Repair, Rollout
from cloudprovider.sdk import (
    Bytes,
    GroupSpec,
    MiB,
    MisconfiguredError,
    Seconds,
    Settings,
    Shape,
    format_bytes,
)

SIBLING_SUFFIX = ".resized"
# The autoscaler takes a node with our GPU label for unready until it offers one of these.
_KNOWN_GPUS = ("nvidia.com/gpu", "amd.com/gpu")


class Taint(Settings):
    key: LabelKey
    value: LabelValue = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]

    @model_validator(mode="before")
    @classmethod
    def _not_as_for_kubectl(cls, taint: object) -> object:
        if isinstance(taint, str):
            raise ValueError("write a taint as {key: KEY, value: VALUE, effect: NoSchedule}")
        return taint


class Numa(Settings):
    cells: int = Field(default=1, ge=1, le=64)
    publish_topology: bool = False


class GroupSettings(Settings):
    """The keys of `groups.NAME`."""

    backend: str
    min_size: Count = 0
    max_size: Count
    hosts: tuple[str, ...] = ()
    placement: Literal["spread", "pack"] = "spread"
    host_label: bool = False
    cpu: Cpus | None = None
    memory: Bytes | None = None
    disk: Bytes | None = Field(default=None, gt=0)
    labels: dict[LabelKey, LabelValue] = Field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    resources: Resources = Field(default_factory=dict)
    kubelet: Kubelet = Kubelet()
    bootstrap: Bootstrap | None = None
    join_timeout: Seconds = Field(default=10 * 60, gt=0)
    resize: ResizePolicy | None = None
    repair: Repair | None = None
    rollout: Rollout = Rollout()
    disruption: DisruptionPolicy = DisruptionPolicy()
    standby: Standby = Standby()
    schedules: tuple[Schedule, ...] = ()
    numa: Numa = Numa()
    hourly_price: float | None = Field(default=None, ge=0)
    machine: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _no_size_for_adopted_machines(cls, keys: Any) -> Any:
        launches = not isinstance(keys, dict) or keys.keys() & {"cpu", "machine", "max_size"}
        return keys if launches else {"maxSize": 0, **keys}

    @field_validator("hosts")
    @classmethod
    def _not_none(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        if not hosts:
            raise ValueError("name at least one host, or remove the key to use them all")
        return hosts

    @field_validator("labels")
    @classmethod
    def _not_our_labels(cls, labels: dict[str, str]) -> dict[str, str]:
        for key in labels.keys() & {GROUP_LABEL, HOST_LABEL, "kubernetes.io/hostname"}:
            raise ValueError(f"{key} is set for you: remove it")
        return labels

    @rule
    def _kubelet_allows_the_cells(self) -> Mistakes:
        policy, limit = self.kubelet.topology_manager_policy, self.kubelet.max_allowable_numa_nodes
        if policy != "none" and self.numa.cells > limit:
            problem = (
                f"kubelet would not start on {self.numa.cells} NUMA cells under the {policy} "
                f"policy with a limit of {limit}: raise kubelet.maxAllowableNumaNodes"
            )
            yield ("numa", "cells"), problem

    @rule
    def _a_balloon_has_a_size(self) -> Mistakes:
        if self.balloons and self.cpu is None:
            problem = (
                "mode: balloon needs cpu and memory, the size that a node starts with, and is not "
                "for adopted machines"
            )
            yield ("resize", "mode"), problem

    @rule
    def _a_balloon_has_a_reserve(self) -> Mistakes:
        if self.balloons and not self.kubelet.reserved("memory"):
            problem = (
                "mode: balloon needs kubelet.systemReserved.memory, such as 512Mi: kubelet cannot "
                "see a ballooned node run short, so only that keeps the system's memory from pods"
            )
            yield ("resize", "mode"), problem

    @rule
    def _growth_is_possible(self) -> Mistakes:
        blocked = (
            self.resize and self.kubelet.has_static_manager and not self.resize.reset_manager_state
        )
        if self.grows and blocked and not self.balloons:
            problem = "with a static manager, resize.auto needs resize.resetManagerState"
            yield ("resize", "auto"), problem

    @rule
    def _min_size_fits(self) -> Mistakes:
        yield from self._within_max_size(("minSize",), "minSize", self.min_size)

    @rule
    def _standby_fits(self) -> Mistakes:
        yield from self._within_max_size(("standby", "count"), "standby.count", self.standby.count)

    @rule
    def _schedules_fit(self) -> Mistakes:
        for index, each in enumerate(self.schedules):
            for key, count in ("minSize", each.min_size), ("standby", each.standby):
                what = f"a schedule's {key}"
                yield from self._within_max_size(("schedules", index, key), what, count or 0)

    def _within_max_size(self, key: tuple[str | int, ...], what: str, count: int) -> Mistakes:
        if count > self.max_size:
            yield key, f"{what} {count} is above maxSize {self.max_size}"

    @rule
    def _size_is_whole(self) -> Mistakes:
        if (self.cpu is None) != (self.memory is None):
            problem = "give both cpu and memory, or neither where an instance type sets them"
            yield ("cpu" if self.cpu else "memory",), problem

    @rule
    def _memory_is_enough(self) -> Mistakes:
        if self.memory is not None and self.memory < 128 * MiB:
            yield ("memory",), f"memory {format_bytes(self.memory)} is below the minimum of 128Mi"

    @rule
    def _cpu_is_within_the_ceiling(self) -> Mistakes:
        if self.resize and (limit := self.resize.max_cpu) is not None and limit < (self.cpu or 0):
            yield ("resize", "maxCpu"), "resize.maxCpu is below cpu"

    @rule
    def _memory_is_within_the_ceiling(self) -> Mistakes:
        limit = self.resize.max_memory if self.resize else None
        if limit is not None and limit < (self.memory or 0):
            yield ("resize", "maxMemory"), "resize.maxMemory is below memory"

    def capacity_under(self, schedules: Sequence[Schedule]) -> Capacity:
        """Where schedules overlap, the largest of each number counts."""
        sizes = [each.min_size for each in schedules if each.min_size is not None]
        sleepers = [each.standby for each in schedules if each.standby is not None]
        return Capacity(max(sizes or [self.min_size]), max(sleepers or [self.standby.count]))

    @property
    def most_standby(self) -> int:
        return max(self.standby.count, self.capacity_under(self.schedules).standby)

    @property
    def grows(self) -> bool:
        return self.resize is not None and self.resize.auto

    @property
    def replaces_on_its_own(self) -> bool:
        return bool(self.repair or self.rollout.auto or self.rollout.max_age)

    @property
    def kubernetes_feature(self) -> tuple[str, ...] | None:
        """The key of a setting that cannot work without the Kubernetes API, if there is one."""
        if self.bootstrap and self.bootstrap.type:
            return "bootstrap", "type"
        if self.balloons:
            return "resize", "mode"
        if self.numa.publish_topology:
            return "numa", "publishTopology"
        if self.most_standby:
            return ("standby",) if self.standby.count else ("schedules",)
        if self.replaces_on_its_own:
            return ("repair",) if self.repair else ("rollout",)
        return ("resize", "auto") if self.grows else None

    @property
    def mode(self) -> modes.Mode:
        return modes.named(self.resize.mode if self.resize else modes.DEFAULT)

    @property
    def balloons(self) -> bool:
        return self.mode.has_balloon


@dataclass(frozen=True)
class Group:
    """A configured group, with its files read and its `machine` section validated."""

    name: str
    settings: GroupSettings
    spec: GroupSpec[Any]
    user_data_template: str | None = None
    """The text of `bootstrap.userData` or `bootstrap.cloudConfig`."""
    launches: bool = True
    """Otherwise it holds only adopted machines, and the autoscaler does not see it."""
    for_standby: bool = False
    """Set in a copy, from which a standby machine's user-data is made."""
    passes_taints: bool = True
    """False if its file has no placeholder that would get the taints to kubelet."""
    stands_for: tuple[str, str] | None = None
    """In a trial, the real cluster and group, by which a script may look something up."""

    @cached_property
    def hardware_digest(self) -> str:
        """Changes when a new node could report other resources than the last one did."""
        parts = {"cpu", "memory", "disk", "kubelet"}
        machine = self.spec.machine.model_dump(mode="json", exclude_defaults=True)
        ceiling = self.spec.resize and (self.spec.resize.max_cpu, self.spec.resize.max_memory)
        layout = self.spec.numa_cells, self.settings.balloons
        settings = self._dump(parts) | self.huge_pages
        return _digest(settings, machine, ceiling, layout, self.user_data_template)

    @cached_property
    def launch_digest(self) -> str:
        """Changes when a new machine would be made differently, which outdates the old ones."""
        parts = {
            "labels": True,
            "taints": True,
            "resources": True,
            "bootstrap": {"type", "api_server", "ssh_keys", "version", "raw"},
            "resize": {"mode", "restart_kubelet", "reset_manager_state"},
        }
        return _digest(self.hardware_digest, self._dump(parts))

    @property
    def distribution(self) -> str | None:
        """Whose built-in join it uses."""
        return self.settings.bootstrap.type if self.settings.bootstrap else None

    @property
    def joins_by_token(self) -> bool:
        return self.distribution is not None

    def describes_like(self, other: "Group | None") -> bool:
        mine = self.settings.backend, self.spec
        return other is not None and (other.settings.backend, other.spec) == mine

    def _dump(self, parts: Any) -> dict[str, Any]:
        # Without defaults, so that a key added by a later release outdates nothing.
        return self.settings.model_dump(mode="json", include=parts, exclude_defaults=True)

    def extended_resources(self, shape: Shape) -> dict[str, int]:
        declared = {**shape.resources, **self.settings.resources}
        return {name: n for name, n in declared.items() if n and not name.startswith(HUGE_PAGES)}

    @property
    def huge_pages(self) -> dict[str, int]:
        return huge_pages_in(self.settings.resources)

    def max_pods(self, shape: Shape) -> int:
        return self.settings.kubelet.max_pods or shape.max_pods or DEFAULT_MAX_PODS

    def node_labels(self, shape: Shape) -> dict[str, str]:
        """The labels of a new node, beyond those that kubelet gives every node."""
        gpus = [name for name in self.extended_resources(shape) if name in _KNOWN_GPUS]
        vendor = {GPU_LABEL: gpus[0].split(".")[0]} if gpus else {}
        ballooned = {BALLOON_NODE_LABEL: self.name} if self.settings.balloons else {}
        return {
            **vendor,
            **shape.labels,
            **self.place_labels(shape, (option.host for option in shape.placements)),
            **self.settings.labels,
            **ballooned,
            GROUP_LABEL: self.name,
        }

    def place_labels(self, shape: Shape, hosts: Iterable[str]) -> dict[str, str]:
        """The zone's and the host's label, where all of these hosts agree on one."""
        if not (shape.zones or self.settings.host_label):
            return {}
        names, labels = set(hosts), {}
        zones = {shape.zones.get(host, "") for host in names}
        if len(zones) == 1 and (zone := zones.pop()) and ZONE_LABEL not in self.settings.labels:
            labels[ZONE_LABEL] = zone
        if len(names) == 1 and self.settings.host_label:
            labels[HOST_LABEL] = as_label_value(names.pop())
        return labels

    def on_its_hosts(self, shape: Shape) -> Shape:
        if not (hosts := self.settings.hosts):
            return shape
        if not (placements := tuple(each for each in shape.placements if each.host in hosts)):
            usable = ", ".join(dict.fromkeys(each.host for each in shape.placements))
            raise MisconfiguredError(f"none of its hosts exists: the backend has {usable}")
        return replace(shape, placements=placements)

    @property
    def joining_taints(self) -> tuple[Taint, ...]:
        """Those that a node registers with: no workload may land before its balloon or wake."""
        ours = [BALLOON_TAINT] * self.settings.balloons + [STANDBY_TAINT] * self.for_standby
        return (*self.settings.taints, *(Taint(key=key, effect="NoSchedule") for key in ours))

    @property
    def registers_with_taints(self) -> bool:
        return self.joins_by_token or self.passes_taints


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]
