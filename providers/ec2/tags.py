"""How an instance carries the cluster's mark and the core's record."""

import hashlib

from cloudprovider.sdk import Placement, Record
from providers.ec2.api import Json, SetupError

# No slashes: EC2 refuses them in the keys of an instance whose metadata service shows its tags.
CLUSTER = "hotnode:cluster"
MACHINE = "hotnode:machine"
_FORMAT = "hotnode:format"
_RECORD = "hotnode:record:"
_CURRENT_FORMAT = "1"


def mark(cluster: str, name: str) -> dict[str, str]:
    return {CLUSTER: cluster, MACHINE: name}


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
    """Clones and restored backups copy an instance's tags, but not its client token."""
    tags = of(instance)
    if tags.get(CLUSTER) != cluster or MACHINE not in tags:
        return False
    token: str = instance.get("ClientToken", "")
    return token.startswith(_token_prefix(cluster, tags[MACHINE]))


def _token_prefix(cluster: str, name: str) -> str:
    return f"hotnode-{_digest(cluster, name)[:32]}-"


def _digest(*parts: str) -> str:
    return hashlib.sha256("/".join(parts).encode()).hexdigest()
