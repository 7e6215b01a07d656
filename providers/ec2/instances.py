"""Reads the cluster's instances, and turns them into machines."""

import re
from collections.abc import Iterable, Mapping

from cloudprovider.sdk import (
    BackendError,
    Machine,
    MachineRef,
    MachineState,
    Record,
    RefusedError,
    TryAgainError,
)
from providers.ec2 import tags
from providers.ec2.api import Api, Json, code_of, filters
from providers.ec2.catalog import Catalog
from providers.ec2.recent import Recent

INSTANCE_ID = re.compile(r"i-([0-9a-f]{8}|[0-9a-f]{17})")
# A request by ID cannot have pages.
_IDS_IN_A_REQUEST = 200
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


def id_of(machine: Machine | MachineRef) -> str:
    return (machine.provider_id or "").rpartition("/")[2]


def _addresses_of(instance: Json) -> tuple[str, ...]:
    """Leaves out secondary IPv4 addresses, which the VPC CNI gives to pods by the hundred."""
    interfaces = sorted(
        instance.get("NetworkInterfaces", ()),
        key=lambda each: each.get("Attachment", {}).get("DeviceIndex", 0),
    )
    found = [each.get("PrivateIpAddress") for each in (instance, *interfaces)]
    for interface in interfaces:
        found += sorted(each["Ipv6Address"] for each in interface.get("Ipv6Addresses", ()))
    return tuple(dict.fromkeys(filter(None, found)))


class Instances:
    def __init__(self, api: Api, catalog: Catalog, cluster: str, lag: float) -> None:
        self._api = api
        self._catalog = catalog
        self._cluster = cluster
        # Reads can return older tags for a while. That would send a resize back a step, lose an
        # instance that was just adopted, or bring back one that was released.
        self._records = Recent[Record](lag)
        self._adoptions = Recent[Machine | None](lag)

    def search(self, wanted: Mapping[str, str | list[str]]) -> list[Json]:
        """Return anybody's instances that pass these filters."""
        reservations = self._api.pages(
            "describe_instances", "Reservations", Filters=filters(wanted), MaxResults=1000
        )
        found = {each["InstanceId"]: each for batch in reservations for each in batch["Instances"]}
        return [self._up_to_date(each) for each in found.values()]

    def find(self, zone: str, name: str | None = None) -> list[Json]:
        """Return the cluster's instances in a zone. Any zone's outage may fail this."""
        marks = [self._cluster, tags.adopted_by(self._cluster)]
        named = {} if name is None else {f"tag:{tags.MACHINE}": name}
        found = self.search({"availability-zone": zone, f"tag:{tags.CLUSTER}": marks, **named})
        seen = {each["InstanceId"] for each in found}
        for identity, adopted in self._adoptions.all().items():
            if (
                adopted
                and adopted.host == zone
                and name in (None, identity)
                and identity not in seen
            ):
                found += self.search({"availability-zone": zone, "instance-id": identity})
        return [each for each in found if tags.is_ours(each, self._cluster)]

    def by_id(self, identities: Iterable[str]) -> list[Json]:
        """Return anybody's instances, less those that EC2 does not show.

        This is the only kind of read that AWS promises to answer while another zone is down.
        """
        valid, step = sorted(filter(INSTANCE_ID.fullmatch, set(identities))), _IDS_IN_A_REQUEST
        batches = (valid[start : start + step] for start in range(0, len(valid), step))
        return [self._up_to_date(each) for batch in batches for each in self._read(batch)]

    def _read(self, identities: list[str]) -> list[Json]:
        try:
            reply = self._api.call("describe_instances", InstanceIds=identities)
        except BackendError as error:
            if not code_of(error).startswith("InvalidInstanceID."):
                raise
            # One unknown ID fails the whole request.
            half = len(identities) // 2
            return self._read(identities[:half]) + self._read(identities[half:]) if half else []
        return [each for batch in reply["Reservations"] for each in batch["Instances"]]

    def look_up(self, machines: Iterable[MachineRef]) -> list[Json]:
        """Return the instances of these machines, if they are ours. Each needs its provider ID."""
        names = {id_of(machine): machine.name for machine in machines}
        return [
            each
            for each in self.by_id(names)
            if tags.is_ours(each, self._cluster)
            and tags.of(each)[tags.MACHINE] == names[each["InstanceId"]]
        ]

    def get(self, machine: Machine) -> Json:
        """Return the machine's instance, having made sure that it is ours and not terminated."""
        for instance in self.by_id([id_of(machine)]):
            if state_of(instance) is MachineState.TERMINATED:
                raise RefusedError(f"{machine.name} is terminated: {reason_of(instance)}")
            if tags.is_ours(instance, self._cluster):
                return instance
            if not self.may_prove_ours(instance):
                raise RefusedError(f"{machine.provider_id} is not of the cluster {self._cluster}")
        raise TryAgainError(f"EC2 does not show {machine.provider_id} with our tags")

    def may_prove_ours(self, instance: Json) -> bool:
        """A new instance can show before its tags do, and a spot one gets its last tag later."""
        found = tags.of(instance)
        is_spot = instance.get("InstanceLifecycle") == "spot"
        is_unsigned = found.get(tags.CLUSTER) == self._cluster and tags.INSTANCE not in found
        return not found or (is_spot and is_unsigned)

    def save_record(self, machine: Machine, record: Record) -> None:
        instance = self.get(machine)
        tags.record_of(instance)  # Never write over a format that we cannot read.
        written = tags.as_list(tags.from_record(record))
        self._records.forget(instance["InstanceId"])
        self._api.call("create_tags", Resources=[instance["InstanceId"]], Tags=written)
        self._records.put(instance["InstanceId"], dict(record))

    def recent_record(self, machine: Machine) -> Record | None:
        return self._records.get(id_of(machine))

    def note_adopted(self, machine: Machine) -> None:
        self._records.put(id_of(machine), machine.record)
        self._adoptions.put(id_of(machine), machine)

    def note_released(self, machine: Machine) -> None:
        self._adoptions.put(id_of(machine), None)
        self._records.forget(id_of(machine))

    def _up_to_date(self, instance: Json) -> Json:
        identity, is_marked = instance["InstanceId"], tags.is_adopted(instance, self._cluster)
        if (adopted := self._adoptions.get(identity)) and not is_marked:
            ours = tags.adopted_mark(self._cluster, identity) | tags.from_record(adopted.record)
            return instance | {"Tags": tags.as_list(tags.owners(instance) | ours)}
        if is_marked and not adopted and identity in self._adoptions.all():
            return instance | {"Tags": tags.as_list(tags.owners(instance))}
        return instance

    def as_machine(self, instance: Json) -> Machine:
        state = state_of(instance)
        fresh = self._records.get(instance["InstanceId"])
        is_down = state in (MachineState.STOPPED, MachineState.TERMINATED)
        return Machine(
            name=tags.of(instance)[tags.MACHINE],
            provider_id=provider_id_of(instance),
            host=instance["Placement"]["AvailabilityZone"],
            state=state,
            size=self._catalog.type(instance["InstanceType"]).size(instance.get("CpuOptions")),
            record=tags.record_of(instance) if fresh is None else fresh,
            type=instance["InstanceType"],
            reason=reason_of(instance) if is_down else "",
            addresses=_addresses_of(instance),
        )
