"""What `hotnode init` finds in a region, and the config that it makes of that. Only reads."""

import re
from collections.abc import Sequence
from contextlib import closing

from pydantic import ValidationError

from cloudprovider.sdk import Commented, Inquiry, MisconfiguredError, Proposal
from providers.ec2.api import Api, Json, code_of, filters
from providers.ec2.catalog import Catalog
from providers.ec2.launch.blueprint import root_volume
from providers.ec2.settings import Ec2Settings

_USUAL_TYPES = {"x86_64": ("m6i.large", "m5.large"), "arm64": ("m7g.large", "m6g.large")}
_SIZES = ("large", "xlarge", "2xlarge", "4xlarge")
_DISK_GIB = 40
_LISTED_AT_MOST = 10


def propose(inquiry: Inquiry) -> Proposal:
    inquiry.allow_choices("profile", "vpc", "instanceType", "securityGroups")
    choices = inquiry.choices
    if len(inquiry.places) != 1:
        raise MisconfiguredError("name one region, such as eu-west-1")
    try:
        settings = Ec2Settings(region=inquiry.places[0], profile=choices.get("profile"))
    except ValidationError as invalid:
        raise MisconfiguredError(str(invalid.errors()[0]["ctx"]["error"])) from None
    with closing(Api(settings)) as api:
        catalog, image = Catalog(api), _image(api, inquiry)
        subnets = _subnets_of_one_vpc(api, choices.get("vpc"))
        kind, subnets = _type_and_subnets(catalog, image, subnets, choices.get("instanceType"))
        vpc, zones = subnets[0]["VpcId"], [subnet["AvailabilityZone"] for subnet in subnets]
        groups = _security_groups(api, vpc, choices.get("securityGroups"))
        resize = _resize(catalog, kind, set(zones))
    steps = ["Give the provider the rights in examples/ec2-iam-policy.json, for its cluster."]
    if not inquiry.image:
        steps.append(
            f"Make sure that {image['ImageId']} has cloud-init and your cluster's kubelet."
        )
    if groups.off:
        steps.append("Set securityGroups, so that the cluster and the new nodes reach each other.")
    queue = "An SQS queue, for spot warnings and maintenance notices. See docs/ec2.md."
    return Proposal(
        backend={
            **settings.model_dump(by_alias=True, exclude_defaults=True),
            "interruptionQueue": Commented("hotnode", queue, off=True),
        },
        group={
            "maxSize": Commented(10, "The autoscaler launches no more, so this bounds the bill."),
            "disk": f"{max(_DISK_GIB, root_volume(image, image).get('VolumeSize', 0))}Gi",
            **resize,
            "machine": {
                "instanceType": kind,
                "image": Commented(image["ImageId"], image.get("Name") or ""),
                "subnets": Commented(
                    [subnet["SubnetId"] for subnet in subnets], f"Of {vpc}, in {', '.join(zones)}."
                ),
                "securityGroups": groups,
            },
        },
        steps=steps,
    )


def _image(api: Api, inquiry: Inquiry) -> Json:
    """Never a stranger's, unless it is asked for."""
    whose = {"ImageIds": [inquiry.image]} if inquiry.image else {"Owners": ["self"]}
    usable = [
        image
        for image in api.pages("describe_images", "Images", **whose)
        if (image.get("State"), image.get("RootDeviceType")) == ("available", "ebs")
        and image["Architecture"] in _USUAL_TYPES
        and not image.get("Platform")
    ]
    if not usable:
        which = f"{inquiry.image} is no" if inquiry.image else "this account has no"
        raise MisconfiguredError(
            f"{which} EBS-backed Linux image in this region: give a node image with --image"
        )

    def merit(image: Json) -> tuple[object, ...]:
        name, version = image.get("Name") or "", inquiry.kubernetes_version
        is_a_node = re.search("node|kube|k8s|k3s|rke2", name, re.IGNORECASE)
        return bool(is_a_node), bool(version and version in name), image.get("CreationDate", "")

    return max(usable, key=merit)


def _is_for_kubernetes(subnet: Json) -> bool:
    return any(tag["Key"].startswith("kubernetes.io/") for tag in subnet.get("Tags", ()))


def _subnets_of_one_vpc(api: Api, wanted: str | None) -> list[Json]:
    subnets = list(api.pages("describe_subnets", "Subnets"))
    everywhere = {subnet["VpcId"] for subnet in subnets}
    tagged = {subnet["VpcId"] for subnet in subnets if _is_for_kubernetes(subnet)}
    # Every account has a default VPC, and whoever has made another is likely to mean that.
    own = everywhere - {subnet["VpcId"] for subnet in subnets if subnet.get("DefaultForAz")}
    likely = everywhere & {wanted} if wanted else tagged or own or everywhere
    if len(likely) != 1:
        found = ", ".join(sorted(everywhere)) or "none"
        raise MisconfiguredError(f"choose a VPC with --set vpc=ID; those with subnets are: {found}")
    return [subnet for subnet in subnets if subnet["VpcId"] in likely]


def _type_and_subnets(
    catalog: Catalog, image: Json, subnets: Sequence[Json], wanted: str | None
) -> tuple[str, list[Json]]:
    """The best subnet of each zone that offers the type."""

    def merit(subnet: Json) -> tuple[object, ...]:
        is_private = not subnet.get("MapPublicIpOnLaunch")
        return _is_for_kubernetes(subnet), is_private, subnet["AvailableIpAddressCount"]

    best = {subnet["AvailabilityZone"]: subnet for subnet in sorted(subnets, key=merit)}
    if wanted and image["Architecture"] not in catalog.type(wanted).architectures:
        raise MisconfiguredError(
            f"{wanted} cannot run {image['ImageId']}: choose another of either"
        )
    kinds = (wanted,) if wanted else _USUAL_TYPES[image["Architecture"]]
    for kind in kinds:
        if zones := sorted(best.keys() & catalog.zones_offering(kind)):
            return kind, [best[zone] for zone in zones]
    raise MisconfiguredError(
        f"no subnet's zone offers {' or '.join(kinds)}: choose with --set instanceType=TYPE"
    )


def _security_groups(api: Api, vpc: str, wanted: str | None) -> Commented:
    """They decide who can reach a node, so they are never guessed."""
    purpose = "They must admit the cluster. Without any, instances get the VPC's default."
    if wanted:
        return Commented([name.strip() for name in wanted.split(",")], purpose)
    try:
        in_vpc = filters({"vpc-id": vpc})
        found = list(api.pages("describe_security_groups", "SecurityGroups", Filters=in_vpc))
    except MisconfiguredError as error:
        # The provider has no need of this right.
        if code_of(error) != "UnauthorizedOperation":
            raise
        found = []
    names = ", ".join(f"{g['GroupId']} ({g['GroupName']})" for g in found[:_LISTED_AT_MOST])
    return Commented([], f"{purpose} Found: {names}." if names else purpose, off=True)


def _resize(catalog: Catalog, kind: str, zones: set[str]) -> dict[str, object]:
    family = (f"{kind.partition('.')[0]}.{size}" for size in _SIZES)
    others = [name for name in family if name != kind and zones <= catalog.zones_offering(name)]
    mode = Commented("restart", "EC2 cannot hot-plug: hotnode resize restarts it as one of these.")
    return {"resize": {"mode": mode, "types": [kind, *others]}} if others else {}
