"""What `hotnode check` looks at. Only reads and dry runs."""

from collections.abc import Iterator, Sequence

from cloudprovider.sdk import BackendError, Finding, Launch, TryAgainError
from providers.ec2.api import Api, SetupError
from providers.ec2.blueprint import Blueprint, resolve
from providers.ec2.catalog import Catalog
from providers.ec2.instances import Instances
from providers.ec2.request import run_request
from providers.ec2.settings import Ec2Group

_FEW_ADDRESSES = 16


def findings(
    api: Api, catalog: Catalog, instances: Instances, cluster: str, groups: Sequence[Ec2Group]
) -> Iterator[Finding]:
    try:
        for zone in catalog.zones():
            for instance in instances.find(zone):
                instances.as_machine(instance)
    except BackendError as error:
        yield _finding("", error)
        return
    for group in groups:
        where = f"group {group.name}: "
        try:
            for found in _group(api, catalog, cluster, group):
                yield Finding(found.severity, where + found.problem, found.fix)
        except BackendError as error:
            yield _finding(where, error)


def _group(api: Api, catalog: Catalog, cluster: str, group: Ec2Group) -> Iterator[Finding]:
    known = catalog.zones(frozenset(group.hosts))
    if unknown := [host for host in group.hosts if host not in known]:
        problem = f"the region has no zone {' or '.join(unknown)}"
        raise SetupError(problem, f"choose hosts from {', '.join(known)}")
    if not (group.machine.instance_type or group.machine.launch_template):
        # It holds only adopted instances, whose architecture is not known yet.
        yield from _resize_types(catalog, group, set(group.hosts), None)
        return
    blueprint = resolve(api, catalog, group)
    zones = {subnet["AvailabilityZone"] for subnet in blueprint.subnets}
    for host in sorted(set(group.hosts) - zones):
        problem = f"none of its subnets is in {host}, so nothing is launched there"
        yield Finding("warning", problem, "add a subnet there, or remove it from hosts")
    yield from _network(catalog, blueprint)
    yield from _resize_types(catalog, group, zones, blueprint.image["Architecture"])
    _rehearse_launches(api, catalog, cluster, blueprint)


def _finding(where: str, error: BackendError) -> Finding:
    if isinstance(error, SetupError):
        return Finding("error", where + error.problem, error.fix)
    if isinstance(error, TryAgainError):
        fix = "check the region, the route to AWS and AWS_ENDPOINT_URL, then try again"
        return Finding("error", f"{where}{error}", fix)
    return Finding("error", f"{where}{error}", "choose another type or subnet, or raise the quota")


def _network(catalog: Catalog, blueprint: Blueprint) -> Iterator[Finding]:
    name, template = blueprint.type.name, blueprint.template
    offered = catalog.zones_offering(name)
    usable = any(subnet["AvailabilityZone"] in offered for subnet in blueprint.subnets)
    for subnet in blueprint.subnets:
        subnet_id, zone = subnet["SubnetId"], subnet["AvailabilityZone"]
        if zone not in offered:
            problem = f"{name} is not offered in {zone}, the zone of {subnet_id}"
            fix = "use a subnet in another zone, or another type"
            yield Finding("warning" if usable else "error", problem, fix)
        if (free := subnet["AvailableIpAddressCount"]) < _FEW_ADDRESSES:
            yield Finding("warning", f"{subnet_id} has {free} free addresses", "add a subnet")
    if len({subnet["VpcId"] for subnet in blueprint.subnets}) > 1:
        yield Finding("error", "its subnets are in different VPCs", "make a group for each VPC")
    if not (
        blueprint.group.machine.security_groups
        or template.get("SecurityGroupIds")
        or any(each.get("Groups") for each in template.get("NetworkInterfaces", ()))
    ):
        problem = "its instances get the VPC's default security group"
        yield Finding("warning", problem, "set machine.securityGroups to admit the cluster")


def _resize_types(
    catalog: Catalog, group: Ec2Group, zones: set[str], architecture: str | None
) -> Iterator[Finding]:
    for name in group.resize.types if group.resize else ():
        kind, fix = catalog.find_type(name), "remove it from resize.types"
        if kind is None:
            yield Finding("error", f"the region has no instance type {name}", fix)
        elif architecture and architecture not in kind.architectures:
            yield Finding("error", f"{name} cannot run the group's {architecture} image", fix)
        elif missing := zones - catalog.zones_offering(name):
            problem = f"{name} is not offered in {', '.join(sorted(missing))}"
            yield Finding("warning", problem, "add a similar type to resize.types")


def _rehearse_launches(api: Api, catalog: Catalog, cluster: str, blueprint: Blueprint) -> None:
    offered = catalog.zones_offering(blueprint.type.name)
    for placement in blueprint.placements:
        if placement.host in offered:
            launch = Launch(
                name="check", provider_id="", group=blueprint.group, placement=placement, record={}
            )
            request = run_request(cluster, launch, blueprint)
            del request["ClientToken"]  # The next check may well have other parameters.
            api.rehearse("run_instances", **request)
