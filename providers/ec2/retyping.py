"""What would keep an instance from restarting as another type, found before it is stopped."""

from collections.abc import Sequence

from cloudprovider.sdk import BackendError, MachineType, RefusedError, TryAgainError
from providers.ec2 import tags
from providers.ec2.api import Api, Json, code_of
from providers.ec2.catalog import Catalog, InstanceType


def suitable_types(
    api: Api, catalog: Catalog, instance: Json, names: Sequence[str]
) -> list[MachineType]:
    current = catalog.type(instance["InstanceType"])
    others = [name for name in names if name != current.name]
    if others and (reason := _why_never(instance, current) or _why_not_allowed(api, instance)):
        raise RefusedError(f"{instance['InstanceId']} cannot change type: {reason}")
    reasons = {name: _why_not(catalog, instance, current, name) for name in others}
    if others and all(reasons.values()):
        why = "; ".join(f"{name} {reason}" for name, reason in reasons.items())
        raise RefusedError(f"no other type suits {instance['InstanceId']}: {why}")
    return [catalog.type(name).as_machine_type() for name in names if not reasons.get(name)]


def _first(obstacles: dict[str, object]) -> str | None:
    return next((reason for reason, applies in obstacles.items() if applies), None)


def _why_never(instance: Json, current: InstanceType) -> str | None:
    reservation = instance.get("CapacityReservationSpecification", {})
    has_fewer_cpus = current.size(instance.get("CpuOptions")) != current.size()
    return _first(
        {
            "it is a spot instance": instance.get("InstanceLifecycle") == "spot",
            "its root is on an instance store": instance.get("RootDeviceType") != "ebs",
            "its Auto Scaling group would replace it once stopped": (
                tags.AUTO_SCALING_GROUP in tags.of(instance)
            ),
            "it is set up to hibernate": instance.get("HibernationOptions", {}).get("Configured"),
            "it is on a dedicated host": instance["Placement"].get("Tenancy") == "host",
            "it is tied to a capacity reservation": reservation.get("CapacityReservationTarget"),
            "it has CPU options, which EC2 may keep or reset": has_fewer_cpus,
        }
    )


def _why_not_allowed(api: Api, instance: Json) -> str | None:
    identity = instance["InstanceId"]
    reply = api.call("describe_instance_attribute", InstanceId=identity, Attribute="disableApiStop")
    if reply.get("DisableApiStop", {}).get("Value"):
        return "it has stop protection"
    steps: dict[str, Json] = {
        "stop_instances": {"InstanceIds": [identity]},
        "modify_instance_attribute": {
            "InstanceId": identity,
            "InstanceType": {"Value": instance["InstanceType"]},
        },
        "start_instances": {"InstanceIds": [identity]},
    }
    for action, parameters in steps.items():
        try:
            api.rehearse(action, **parameters)
        except BackendError as error:
            if code_of(error) == "UnauthorizedOperation":
                return str(error)
            # A complaint about the instance's present state says nothing of the later one.
            if isinstance(error, TryAgainError) and code_of(error) != "IncorrectInstanceState":
                raise
    return None


def _why_not(catalog: Catalog, instance: Json, current: InstanceType, name: str) -> str | None:
    target, zone = catalog.find_type(name), instance["Placement"]["AvailabilityZone"]
    if target is None:
        return "does not exist in this region"
    if reason := _why_not_boot(instance, current, target) or _why_not_network(instance, target):
        return reason
    return None if zone in catalog.zones_offering(name) else f"is not offered in {zone}"


def _why_not_boot(instance: Json, current: InstanceType, target: InstanceType) -> str | None:
    facts, architecture = target.facts, instance["Architecture"]
    mode = instance.get("CurrentInstanceBootMode")
    volumes = len(instance.get("BlockDeviceMappings", ()))
    return _first(
        {
            f"is not {architecture}": architecture not in target.architectures,
            "needs another kind of virtualization": (
                instance["VirtualizationType"] not in facts["SupportedVirtualizationTypes"]
            ),
            f"cannot boot by {mode}": mode and mode not in facts.get("SupportedBootModes", [mode]),
            "has no NitroTPM": (
                instance.get("TpmSupport") and facts.get("NitroTpmSupport") != "supported"
            ),
            "has no enclaves": (
                instance.get("EnclaveOptions", {}).get("Enabled")
                and facts.get("NitroEnclavesSupport") != "supported"
            ),
            f"cannot attach {volumes} volumes": (
                volumes > facts["EbsInfo"].get("MaximumEbsAttachments", volumes)
            ),
            "cannot be EBS-optimized": (
                instance.get("EbsOptimized")
                and facts["EbsInfo"]["EbsOptimizedSupport"] == "unsupported"
            ),
            "has fewer GPUs": any(
                target.gpu_shares.get(resource, 0) < share
                for resource, share in current.gpu_shares.items()
            ),
        }
    )


def _why_not_network(instance: Json, target: InstanceType) -> str | None:
    network, interfaces = target.facts["NetworkInfo"], instance.get("NetworkInterfaces", ())
    attachments = [each.get("Attachment", {}) for each in interfaces]
    addresses = max((len(each.get("PrivateIpAddresses", ())) for each in interfaces), default=0)
    weighting = instance.get("NetworkPerformanceOptions", {}).get("BandwidthWeighting", "default")
    return _first(
        {
            "needs ENA, which the instance lacks": (
                network["EnaSupport"] == "required" and not instance.get("EnaSupport")
            ),
            f"cannot hold {len(interfaces)} network interfaces": (
                len(interfaces) > network["MaximumNetworkInterfaces"]
            ),
            f"cannot hold {addresses} addresses on an interface": (
                addresses > network["Ipv4AddressesPerInterface"]
            ),
            "has too few network cards": any(
                each.get("NetworkCardIndex", 0) >= network.get("MaximumNetworkCards", 1)
                for each in attachments
            ),
            "has no EFA": not network.get("EfaSupported")
            and any(each.get("InterfaceType", "").startswith("efa") for each in interfaces),
            "has no ENA Express": not network.get("EnaSrdSupported")
            and any(
                each.get("EnaSrdSpecification", {}).get("EnaSrdEnabled") for each in attachments
            ),
            f"has no {weighting} bandwidth weighting": (
                weighting not in ("default", *network.get("BandwidthWeightings", ()))
            ),
        }
    )
