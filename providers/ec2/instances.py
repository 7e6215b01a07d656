"""Reads the cluster's instances, and turns them into machines."""

import threading
import time

from cloudprovider.sdk import Machine, MachineState, Record, RefusedError, TryAgainError
from providers.ec2 import tags
from providers.ec2.api import Api, Json, filters
from providers.ec2.catalog import Catalog

_STATES = {
    "pending": MachineState.STARTING,
    "running": MachineState.RUNNING,
    "stopping": MachineState.STOPPED,
    "stopped": MachineState.STOPPED,
    "shutting-down": MachineState.TERMINATED,
    "terminated": MachineState.TERMINATED,
}


def state_of(instance: Json) -> MachineState:
    return _STATES[instance["State"]["Name"]]


def reason_of(instance: Json) -> str:
    return str(instance.get("StateReason", {}).get("Message", ""))


def provider_id_of(instance: Json) -> str:
    return f"aws:///{instance['Placement']['AvailabilityZone']}/{instance['InstanceId']}"


class Instances:
    def __init__(self, api: Api, catalog: Catalog, cluster: str, lag: float) -> None:
        self._api = api
        self._catalog = catalog
        self._cluster = cluster
        self._lag = lag
        self._lock = threading.Lock()
        self._fresh_records: dict[str, tuple[Record, float]] = {}

    def find(self, zone: str, name: str | None = None) -> list[Json]:
        """Naming the zone keeps another zone's outage from failing the request."""
        wanted = {"availability-zone": zone, f"tag:{tags.CLUSTER}": self._cluster}
        if name is not None:
            wanted[f"tag:{tags.MACHINE}"] = name
        reservations = self._api.pages(
            "describe_instances", "Reservations", Filters=filters(wanted), MaxResults=1000
        )
        found = {each["InstanceId"]: each for batch in reservations for each in batch["Instances"]}
        return [each for each in found.values() if tags.is_ours(each, self._cluster)]

    def get(self, machine: Machine) -> Json:
        """Return the machine's instance, having made sure that it is ours and not terminated."""
        reply = self._api.call(
            "describe_instances", InstanceIds=[machine.provider_id.rpartition("/")[2]]
        )
        for reservation in reply["Reservations"]:
            instance: Json = reservation["Instances"][0]
            if state_of(instance) is MachineState.TERMINATED:
                raise RefusedError(f"{machine.name} is terminated: {reason_of(instance)}")
            if tags.is_ours(instance, self._cluster):
                return instance
            if instance.get("Tags"):  # A new instance can show before its tags do.
                raise RefusedError(f"{machine.provider_id} is not of the cluster {self._cluster}")
        raise TryAgainError(f"EC2 does not show {machine.provider_id} with our tags")

    def save_record(self, machine: Machine, record: Record) -> None:
        instance = self.get(machine)
        tags.record_of(instance)  # Never write over a format that we cannot read.
        written = tags.as_list(tags.from_record(record))
        with self._lock:
            self._fresh_records.pop(instance["InstanceId"], None)
        self._api.call("create_tags", Resources=[instance["InstanceId"]], Tags=written)
        # Reads can return older tags for a while, which would send a resize back a step.
        with self._lock:
            now = time.monotonic()
            fresh = {key: entry for key, entry in self._fresh_records.items() if entry[1] > now}
            self._fresh_records = fresh | {instance["InstanceId"]: (dict(record), now + self._lag)}

    def as_machine(self, instance: Json) -> Machine:
        state = state_of(instance)
        fresh, until = self._fresh_records.get(instance["InstanceId"], ({}, 0))
        is_down = state in (MachineState.STOPPED, MachineState.TERMINATED)
        return Machine(
            name=tags.of(instance)[tags.MACHINE],
            provider_id=provider_id_of(instance),
            host=instance["Placement"]["AvailabilityZone"],
            state=state,
            size=self._catalog.type(instance["InstanceType"]).size(instance.get("CpuOptions")),
            record=fresh if time.monotonic() < until else tags.record_of(instance),
            type=instance["InstanceType"],
            reason=reason_of(instance) if is_down else "",
        )
