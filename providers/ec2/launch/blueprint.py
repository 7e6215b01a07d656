"""A group's settings, resolved against its launch template, image and subnets."""

import math
from dataclasses import dataclass
from itertools import product

from cloudprovider.sdk import GiB, Placement, Shape, format_bytes
from providers.ec2.api import Api, Json, SetupError
from providers.ec2.catalog import Catalog, InstanceType
from providers.ec2.settings import Ec2Group, Ec2Machine

_ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}
# The EBS driver's volumes select nodes by its own label, which no driver gives to a template.
_ZONE_LABELS = "topology.kubernetes.io/zone", "topology.ebs.csi.aws.com/zone"
_FIXED_IN_AN_INTERFACE = (
    "NetworkInterfaceId",
    "PrivateIpAddress",
    "PrivateIpAddresses",
    "Ipv6Addresses",
    "Ipv4Prefixes",
    "Ipv6Prefixes",
)

# The instance ID makes a better Node name than the private DNS name, which EC2 reuses.
IDENTITY_SCRIPT = """\
imds() {
  path=$1; shift
  curl -fsS --noproxy '*' --max-time 5 --retry 10 --retry-connrefused "$@" \\
    "http://169.254.169.254/latest/$path"
}
imds_token=$(imds api/token -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 600') || exit 1
imds_header="X-aws-ec2-metadata-token: $imds_token"
imds_zone=$(imds meta-data/placement/availability-zone -H "$imds_header") || exit 1
NODE_NAME=$(imds meta-data/instance-id -H "$imds_header") || exit 1
PROVIDER_ID="aws:///$imds_zone/$NODE_NAME"
"""
IDENTITY_TEMPLATE = "{{ v1.instance_id }}", "aws:///{{ v1.availability_zone }}/{{ v1.instance_id }}"


@dataclass(frozen=True)
class Offer:
    """One way to get an instance: what a `Placement` stands for."""

    zone: str
    subnet: str
    market: str
    type: str


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    group: Ec2Group
    types: list[InstanceType]
    """In order of preference. They agree in size, architecture and GPUs."""
    image: Json
    subnets: list[Json]
    disk_gib: int
    template: Json
    """The launch template's data. Empty without one."""
    template_version: Json
    """Names the version that was read, so that a launch cannot get a newer one."""

    @property
    def placements(self) -> tuple[Placement, ...]:
        # A sole type goes unnamed: journals hold such variants, and client tokens come from them.
        suffixes = [f"/{kind.name}" for kind in self.types] if len(self.types) > 1 else [""]
        return tuple(
            Placement(subnet["AvailabilityZone"], f"{subnet['SubnetId']}/{market}{suffix}", rank)
            for rank, (market, suffix) in enumerate(product(self.group.machine.markets, suffixes))
            for subnet in self.subnets
        )

    def offer(self, placement: Placement) -> Offer:
        subnet, market, *named = placement.variant.split("/")
        return Offer(placement.host, subnet, market, named[0] if named else self.types[0].name)

    def shape(self, region: str) -> Shape:
        first, zones = self.types[0], {subnet["AvailabilityZone"] for subnet in self.subnets}
        labels = {"topology.kubernetes.io/region": region}
        if len(self.types) == 1:
            labels |= first.labels
        if len(zones) == 1:
            labels |= dict.fromkeys(_ZONE_LABELS, min(zones))
        return Shape(
            size=first.size(self.template.get("CpuOptions")),
            placements=self.placements,
            disk=self.disk_gib * GiB,
            architecture=_ARCHITECTURES[self.image["Architecture"]],
            labels=labels,
            resources=first.gpus,
            max_pods=min(kind.max_pods for kind in self.types),
            memory_overhead=first.memory_overhead,
            identity_script=IDENTITY_SCRIPT,
            identity_template=IDENTITY_TEMPLATE,
            has_user_data=bool(self.template.get("UserData")),
            zones={zone: zone for zone in sorted(zones)},
        )


def resolve(api: Api, catalog: Catalog, group: Ec2Group) -> Blueprint:
    machine = group.machine
    template, version = _read_template(api, machine) if machine.launch_template else ({}, {})
    _refuse_unsuitable(template, machine)

    def required(key: str, value: str | None) -> str:
        if not value:
            raise SetupError(f"{machine.launch_template} does not set {key}", f"set machine.{key}")
        return value

    names = machine.types or (required("instanceType", template.get("InstanceType")),)
    types = [catalog.type(name) for name in names]
    _refuse_unlike(types, template.get("CpuOptions"))
    image = _read_image(api, required("image", machine.image or template.get("ImageId")), types[0])
    interface = (template.get("NetworkInterfaces") or [{}])[0]
    subnet_ids = machine.subnets or (required("subnets", interface.get("SubnetId")),)
    subnets = api.call("describe_subnets", SubnetIds=list(subnet_ids))["Subnets"]
    catalog.zones(frozenset(subnet["AvailabilityZone"] for subnet in subnets))
    if group.hosts:
        subnets = [subnet for subnet in subnets if subnet["AvailabilityZone"] in group.hosts]
        if not subnets:
            problem = f"none of its subnets is in {' or '.join(group.hosts)}"
            raise SetupError(problem, "add a subnet there, or change hosts")
    return Blueprint(
        group=group,
        types=types,
        image=image,
        subnets=sorted(subnets, key=lambda subnet: subnet_ids.index(subnet["SubnetId"])),
        disk_gib=_disk_gib(group, image, template),
        template=template,
        template_version=version,
    )


def root_volume(source: Json, image: Json) -> Json:
    """Return what an image or a template says of the volume at the image's root device."""
    for mapping in source.get("BlockDeviceMappings", ()):
        if mapping["DeviceName"] == image["RootDeviceName"]:
            return dict(mapping.get("Ebs", {}))
    return {}


def _read_template(api: Api, machine: Ec2Machine) -> tuple[Json, Json]:
    name = str(machine.launch_template)
    versions = api.call(
        "describe_launch_template_versions",
        **{"LaunchTemplateId" if name.startswith("lt-") else "LaunchTemplateName": name},
        Versions=[machine.launch_template_version],
        ResolveAlias=True,
    )["LaunchTemplateVersions"]
    if not versions:
        problem = f"{name} has no version {machine.launch_template_version}"
        raise SetupError(problem, "correct machine.launchTemplateVersion")
    found = versions[0]
    version = {
        "LaunchTemplateId": found["LaunchTemplateId"],
        "Version": str(found["VersionNumber"]),
    }
    return found["LaunchTemplateData"], version


def _refuse_unsuitable(template: Json, machine: Ec2Machine) -> None:
    name = machine.launch_template
    if template.get("DisableApiTermination"):
        raise SetupError(f"{name} protects instances from termination", "turn that off in it")
    if template.get("DisableApiStop"):
        problem = f"{name} protects instances from being stopped, which also blocks termination"
        raise SetupError(problem, "turn that off in it")
    if template.get("InstanceMarketOptions"):
        # A request can override it, but cannot take it away for an on-demand launch.
        raise SetupError(f"{name} sets a market", "remove it there, and set machine.market")
    interfaces = *template.get("NetworkInterfaces", ()), *template.get("SecondaryInterfaces", ())
    for interface, key in product(interfaces, _FIXED_IN_AN_INTERFACE):
        if interface.get(key):
            problem = f"{name} names an interface or address that only one instance can have"
            raise SetupError(problem, f"remove {key} there")


def _refuse_unlike(types: list[InstanceType], cpu_options: Json | None) -> None:
    """The autoscaler plans with one template for the whole group."""
    first, *others = types
    wanted = _traits(first, cpu_options)
    for other in others:
        for trait, value in _traits(other, cpu_options).items():
            if value != wanted[trait]:
                problem = (
                    f"{first.name} and {other.name} differ in {trait} ({wanted[trait]} and "
                    f"{value}), and the autoscaler needs a group's nodes to be alike"
                )
                raise SetupError(problem, f"give {other.name} a group of its own")


def _traits(kind: InstanceType, cpu_options: Json | None) -> dict[str, object]:
    size = kind.size(cpu_options)
    architectures = sorted(_ARCHITECTURES.keys() & kind.architectures) or kind.architectures
    gpus = [f"{share:g} {resource}" for resource, share in sorted(kind.gpu_shares.items())]
    return {
        "vCPUs": size.cpu,
        "memory": format_bytes(size.memory),
        "architecture": ", ".join(architectures),
        "GPUs": ", ".join(gpus) or "none",
    }


def _read_image(api: Api, image_id: str, kind: InstanceType) -> Json:
    images = api.call("describe_images", ImageIds=[image_id])["Images"]
    if not images or images[0].get("RootDeviceType") != "ebs":
        problem = f"{image_id} is not an EBS-backed image that this account can use in this region"
        raise SetupError(problem, "choose another image")
    image: Json = images[0]
    if image["Architecture"] not in _ARCHITECTURES.keys() & kind.architectures:
        problem = f"{image_id} is for {image['Architecture']}, which {kind.name} cannot be given"
        raise SetupError(problem, "choose an x86_64 or arm64 image and a type to match")
    return image


def _disk_gib(group: Ec2Group, image: Json, template: Json) -> int:
    least: int = root_volume(image, image).get("VolumeSize", 0)
    default: int = root_volume(template, image).get("VolumeSize", least)
    size = math.ceil(group.disk / GiB) if group.disk else default
    if size < least:
        problem = f"{image['ImageId']} does not fit a disk of {size}Gi"
        raise SetupError(problem, f"set disk to {least}Gi or more")
    return size
