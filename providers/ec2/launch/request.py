"""The RunInstances request of a launch. The same launch always gives the same request."""

import gzip

from cloudprovider.sdk import KiB, Launch
from providers.ec2 import tags
from providers.ec2.api import Json, SetupError
from providers.ec2.launch.blueprint import Blueprint, root_volume
from providers.ec2.settings import Ec2Machine

_USER_DATA_LIMIT = 16 * KiB
# Terminating a persistent request's instance would make EC2 launch another.
_SPOT = {
    "MarketType": "spot",
    "SpotOptions": {"SpotInstanceType": "one-time", "InstanceInterruptionBehavior": "terminate"},
}


def run_request(cluster: str, launch: Launch[Ec2Machine], blueprint: Blueprint) -> Json:
    machine = launch.group.machine
    offer = blueprint.offer(launch.placement)
    profile = machine.instance_profile
    request: Json = {
        "ClientToken": tags.client_token(cluster, launch.name, launch.placement),
        "MinCount": 1,
        "MaxCount": 1,
        "LaunchTemplate": blueprint.template_version,
        "InstanceType": offer.type,
        "ImageId": blueprint.image["ImageId"],
        "InstanceMarketOptions": _SPOT if offer.market == "spot" else None,
        "IamInstanceProfile": profile and {"Arn" if ":" in profile else "Name": profile},
        "KeyName": machine.key_name,
        "UserData": _user_data(launch.user_data),
        "MetadataOptions": {
            "HttpPutResponseHopLimit": 1,  # Keeps the join token in user data away from pods.
            **blueprint.template.get("MetadataOptions", {}),
            "HttpEndpoint": "enabled",
            "HttpTokens": "required",
        },
        "BlockDeviceMappings": _volumes(blueprint),
        "TagSpecifications": _tags(cluster, launch, blueprint, offer.market),
        **_network(offer.subnet, machine, blueprint.template),
    }
    request["MetadataOptions"].pop("State", None)  # In a template's description, but not an option.
    return {key: value for key, value in request.items() if value}


def _user_data(text: str) -> bytes:
    data = text.encode()
    if len(data) > _USER_DATA_LIMIT:
        data = gzip.compress(data, mtime=0)  # cloud-init unpacks it.
    if len(data) > _USER_DATA_LIMIT:
        problem = f"the user data is {len(data)} bytes even when compressed, and EC2 allows 16Ki"
        raise SetupError(problem, "move some of it into the image")
    return data


def _volumes(blueprint: Blueprint) -> list[Json]:
    """Repeats the template's mappings, which ours would otherwise replace, encryption and all."""
    device = blueprint.image["RootDeviceName"]
    root = {**root_volume(blueprint.template, blueprint.image), "DeleteOnTermination": True}
    if blueprint.disk_gib:
        root["VolumeSize"] = blueprint.disk_gib
    mappings = blueprint.template.get("BlockDeviceMappings", ())
    others = [mapping for mapping in mappings if mapping["DeviceName"] != device]
    return [{"DeviceName": device, "Ebs": root}, *others]


def _network(subnet: str, machine: Ec2Machine, template: Json) -> Json:
    """EC2 takes the subnet and the groups either for the instance or for its interfaces."""
    groups = list(machine.security_groups)
    if not template.get("NetworkInterfaces"):
        return {"SubnetId": subnet, "SecurityGroupIds": groups}
    ours: Json = {"SubnetId": subnet, "DeleteOnTermination": True}
    if groups:
        ours["Groups"] = groups
    return {"NetworkInterfaces": [each | ours for each in template["NetworkInterfaces"]]}


def _tags(
    cluster: str, launch: Launch[Ec2Machine], blueprint: Blueprint, market: str
) -> list[Json]:
    inherited = {
        each["ResourceType"]: tags.of(each)
        for each in blueprint.template.get("TagSpecifications", ())
    }
    common = {"Name": launch.name, **launch.group.machine.tags, **tags.mark(cluster, launch.name)}
    ours = {
        "instance": common | tags.from_record(launch.record),
        "volume": common,
        "network-interface": common,
    }
    if market == "spot":
        ours["spot-instances-request"] = common
    return [
        {"ResourceType": kind, "Tags": tags.as_list(inherited.get(kind, {}) | values)}
        for kind, values in ours.items()
    ]
