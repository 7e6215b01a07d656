"""Takes on instances that somebody else has launched, and lets them go. Only tags change."""

from collections.abc import Iterable
from dataclasses import replace

from cloudprovider.sdk import Adoptee, Machine, MachineState, Record, RefusedError
from providers.ec2 import tags
from providers.ec2.api import Api, Json
from providers.ec2.instances import INSTANCE_ID, Instances, id_of, state_of
from providers.ec2.recent import Recent
from providers.ec2.settings import Ec2Settings

_LONGEST_FILTER = 255
_NAMESAKES_SHOWN = 5


class Adopter:
    def __init__(self, api: Api, instances: Instances, cluster: str, settings: Ec2Settings) -> None:
        self._api = api
        self._instances = instances
        self._cluster = cluster
        self._region = settings.region
        # Tags that we asked for, which a release must remove even if no read shows them yet.
        self._sent = Recent[frozenset[str]](settings.lag)

    def find(self, zone: str, name: str) -> Adoptee | None:
        is_id = INSTANCE_ID.fullmatch(name)
        if not (instance := self._by_id(zone, name) if is_id else self._by_name(zone, name)):
            return None
        self._admit(instance)
        identity = instance["InstanceId"]
        mark = tags.adopted_mark(self._cluster, identity)
        # Without the second permission it could be adopted, but never released.
        for action in "create_tags", "delete_tags":
            self._api.rehearse(action, Resources=[identity], Tags=tags.as_list(mark))
        machine = self._instances.as_machine(instance | {"Tags": tags.as_list(mark)})
        change = f"add up to {tags.MOST_WRITTEN} hotnode:* tags to {identity}"
        if tags.is_adopted(instance, self._cluster):
            return Adoptee(machine=replace(machine, record=tags.record_of(instance)))
        return Adoptee(machine=replace(machine, record={}), changes=(change,))

    def adopt(self, machine: Machine, record: Record) -> None:
        identity = id_of(machine)
        if not (instance := self._by_id(machine.host, identity)):
            raise RefusedError(f"{identity} no longer exists")
        self._admit(instance)
        written = tags.adopted_mark(self._cluster, identity) | tags.from_record(record)
        if tags.is_adopted(instance, self._cluster):
            tags.record_of(instance)  # Never write over a format that we cannot read.
        elif copied := set(filter(tags.is_written_by_us, tags.of(instance))) - written.keys():
            self._remove(identity, copied)  # A clone's record must not mix with the new one.
        self._sent.put(identity, frozenset(written))
        self._api.call("create_tags", Resources=[identity], Tags=tags.as_list(written))
        self._instances.note_adopted(replace(machine, record=dict(record)))

    def release(self, machine: Machine) -> None:
        identity = id_of(machine)
        instance = self._by_id(machine.host, identity)
        if instance and tags.is_launched(instance, self._cluster):
            raise RefusedError(f"{machine.name} was not adopted: use hotnode delete")
        if instance and self._may_be_marked(instance):
            keys = {
                *filter(tags.is_written_by_us, tags.of(instance)),
                *tags.adopted_mark(self._cluster, identity),
                *tags.from_record(self._instances.recent_record(machine) or machine.record),
                *(self._sent.get(identity) or ()),
            }
            self._remove(identity, keys)
        self._instances.note_released(machine)

    def require_consent(self, instance: Json) -> None:
        if tags.of(instance).get(tags.ADOPTABLE) != self._cluster:
            identity = instance["InstanceId"]
            raise RefusedError(
                f"the owner of {identity} must first tag it for this cluster: "
                f"aws ec2 create-tags --region {self._region} --resources {identity} "
                f"--tags Key={tags.ADOPTABLE},Value={self._cluster}"
            )

    def _admit(self, instance: Json) -> None:
        if reason := self._why_not(instance):
            raise RefusedError(f"{instance['InstanceId']} {reason}")
        self.require_consent(instance)

    def _why_not(self, instance: Json) -> str | None:
        if state_of(instance) is MachineState.TERMINATED:
            return "is terminated"
        if tags.is_launched(instance, self._cluster):
            return "was launched by this cluster, and needs no adoption"
        if (cluster := tags.cluster_of(instance)) and cluster != self._cluster:
            fix = f"release it there or, if it is only a copy, remove its tag {tags.CLUSTER}"
            return f"belongs to the cluster {cluster}: {fix}"
        if group := tags.of(instance).get(tags.AUTO_SCALING_GROUP):
            why = "which would replace it once stopped"
            return f"is in the Auto Scaling group {group}, {why}: detach it first"
        own = {key for key in tags.owners(instance) if not key.startswith("aws:")}
        if (excess := len(own | {tags.ADOPTABLE}) + tags.MOST_WRITTEN - tags.LIMIT) > 0:
            return f"has no room for hotnode's tags among EC2's {tags.LIMIT}: remove {excess}"
        return None

    def _may_be_marked(self, instance: Json) -> bool:
        """A read that shows no mark may be older than an adoption whose answer was lost."""
        if state_of(instance) is MachineState.TERMINATED:
            return False
        has_consent = tags.of(instance).get(tags.ADOPTABLE) == self._cluster
        is_anothers = tags.cluster_of(instance) not in (None, self._cluster)
        return tags.is_adopted(instance, self._cluster) or (has_consent and not is_anothers)

    def _remove(self, identity: str, keys: Iterable[str]) -> None:
        """`keys` must not be empty, which would remove every tag."""
        # Given a value, EC2 removes the tag only if it has that one.
        values = {tags.CLUSTER: {"Value": tags.adopted_by(self._cluster)}}
        doomed = [{"Key": key, **values.get(key, {})} for key in sorted(keys)]
        self._api.call("delete_tags", Resources=[identity], Tags=doomed)

    def _by_id(self, zone: str, identity: str) -> Json | None:
        found = self._instances.search({"availability-zone": zone, "instance-id": identity})
        return found[0] if found else None

    def _by_name(self, zone: str, name: str) -> Json | None:
        if not 0 < len(name) <= _LONGEST_FILTER:
            return None
        if not (here := self._instances.search({"availability-zone": zone, "tag:Name": name})):
            return None
        # A namesake may be in another zone. One that was replaced lingers for an hour.
        everywhere = self._instances.search({"tag:Name": name})
        alive = [each for each in everywhere if state_of(each) is not MachineState.TERMINATED]
        if len(alive) > 1:
            some = ", ".join(sorted(each["InstanceId"] for each in alive)[:_NAMESAKES_SHOWN])
            raise RefusedError(f"{len(alive)} instances are named {name}: give an ID ({some})")
        if not alive:
            return here[0]
        return alive[0] if alive[0]["Placement"]["AvailabilityZone"] == zone else None
