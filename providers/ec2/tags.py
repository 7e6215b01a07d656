"""How an instance carries the cluster's mark and the core's record."""

import hashlib

from cloudprovider.sdk import Placement, Record
from providers.ec2.api import Json, SetupError

# No slashes: EC2 refuses them in the keys of an instance whose metadata service shows its tags.
CLUSTER = "hotnode:cluster"
MACHINE = "hotnode:machine"
INSTANCE = "hotnode:instance"
"""A spot instance's own ID, which proves it ours where EC2 does not show our client token."""
ADOPTABLE = "hotnode:adoptable"
"""The owner's consent, which names the cluster. We never write or remove it."""
AUTO_SCALING_GROUP = "aws:autoscaling:groupName"
_FORMAT = "hotnode:format"
_RECORD = "hotnode:record:"
_CURRENT_FORMAT = "1"
_ADOPTED = "adopted:"

LIMIT = 50
"""For one instance. Keys that start with aws: do not count."""
MOST_WRITTEN = 19
"""The mark, the format and the largest record."""


def mark(cluster: str, name: str) -> dict[str, str]:
    return {CLUSTER: cluster, MACHINE: name}


def adopted_mark(cluster: str, instance_id: str) -> dict[str, str]:
    """Its name is its ID, which a copy of the tags on another instance does not match."""
    return mark(adopted_by(cluster), instance_id)


def adopted_by(cluster: str) -> str:
    """No cluster has this name, so neither release 0.1.0 nor a right to terminate matches it."""
    return _ADOPTED + cluster


def cluster_of(instance: Json) -> str | None:
    """Return the cluster that the tags name, though they may be copies."""
    value = of(instance).get(CLUSTER)
    return value and value.removeprefix(_ADOPTED)


def is_written_by_us(key: str) -> bool:
    return key in (CLUSTER, MACHINE, _FORMAT) or key.startswith(_RECORD)


def owners(instance: Json) -> dict[str, str]:
    return {key: value for key, value in of(instance).items() if not is_written_by_us(key)}


def from_record(record: Record) -> dict[str, str]:
    return {_FORMAT: _CURRENT_FORMAT, **{_RECORD + key: value for key, value in record.items()}}


def record_of(instance: Json) -> Record:
    tags = of(instance)
    if (found := tags.get(_FORMAT, _CURRENT_FORMAT)) != _CURRENT_FORMAT:
        # Leaving the instance out instead would cost it its Node.
        problem = f"{instance['InstanceId']} has a record in the unknown format {found!r}"
        raise SetupError(problem, "run the newer hotnode that wrote it")
    return {key.removeprefix(_RECORD): tags[key] for key in tags if key.startswith(_RECORD)}


def of(instance: Json) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in instance.get("Tags", ())}


def as_list(tags: dict[str, str]) -> list[Json]:
    return [{"Key": key, "Value": value} for key, value in sorted(tags.items())]


def client_token(cluster: str, name: str, placement: Placement) -> str:
    """EC2 binds a token to its parameters even when the launch fails, so each placement has one."""
    return _token_prefix(cluster, name) + _digest(placement.host, placement.variant)[:16]


def is_ours(instance: Json, cluster: str) -> bool:
    return is_launched(instance, cluster) or is_adopted(instance, cluster)


def is_adopted(instance: Json, cluster: str) -> bool:
    return adopted_mark(cluster, instance["InstanceId"]).items() <= of(instance).items()


def is_launched(instance: Json, cluster: str) -> bool:
    """Clones and restored backups copy an instance's tags, but not its client token or its ID."""
    tags = of(instance)
    if tags.get(CLUSTER) != cluster or MACHINE not in tags:
        return False
    token: str = instance.get("ClientToken", "")
    has_our_token = token.startswith(_token_prefix(cluster, tags[MACHINE]))
    return has_our_token or tags.get(INSTANCE) == instance["InstanceId"]


def _token_prefix(cluster: str, name: str) -> str:
    return f"hotnode-{_digest(cluster, name)[:32]}-"


def _digest(*parts: str) -> str:
    return hashlib.sha256("/".join(parts).encode()).hexdigest()
