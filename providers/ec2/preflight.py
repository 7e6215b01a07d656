"""What `hotnode check` looks at. Only reads and dry runs."""

from collections.abc import Iterator, Mapping, Sequence

from cloudprovider.sdk import BackendError, Finding, Launch, TryAgainError
from providers.ec2 import tags
from providers.ec2.api import Api, Json, SetupError, code_of
from providers.ec2.catalog import Catalog
from providers.ec2.instances import Instances
from providers.ec2.interruptions.queue import Queue
from providers.ec2.launch.blueprint import Blueprint, resolve
from providers.ec2.launch.request import run_request
from providers.ec2.settings import Ec2Group

_FEW_ADDRESSES = 16


def findings(
    api: Api, catalog: Catalog, instances: Instances, cluster: str, groups: Sequence[Ec2Group]
) -> Iterator[Finding]:
    try:
        ours = [instance for zone in catalog.zones() for instance in instances.find(zone)]
        for instance in ours:
            instances.as_machine(instance)
    except BackendError as error:
        yield _finding("", error)
        return
    launched = (each for each in ours if tags.is_launched(each, cluster))
    if any(group.standby for group in groups) and (sample := next(launched, None)):
        yield from _standby_permissions(api, sample)
    for group in groups:
        where = f"group {group.name}: "
        try:
            for found in _group(api, catalog, cluster, group):
                yield Finding(found.severity, where + found.problem, found.fix)
        except BackendError as error:
            yield _finding(where, error)


def queue_findings(queue: Queue) -> Iterator[Finding]:
    where = f"queue {queue.name}: "
    try:
        policy = queue.policy()
        queue.rehearse()
    except BackendError as error:
        yield _finding(where, error)
        return
    if "events.amazonaws.com" not in policy:
        problem = "its policy does not let EventBridge send to it, so no notice may arrive"
        yield Finding("warning", where + problem, "set the policy that docs/ec2.md gives")


def _standby_permissions(api: Api, instance: Json) -> Iterator[Finding]:
    """The policy goes by an instance's tags, so a dry run needs one of ours."""
    for action in ("stop_instances", "start_instances"):
        try:
            api.rehearse(action, InstanceIds=[instance["InstanceId"]])
        except BackendError as error:
            if code_of(error) == "UnauthorizedOperation":
                yield _finding("standby: ", error)


def _group(api: Api, catalog: Catalog, cluster: str, group: Ec2Group) -> Iterator[Finding]:
    known = catalog.zones(frozenset(group.hosts))
    if unknown := [host for host in group.hosts if host not in known]:
        problem = f"the region has no zone {' or '.join(unknown)}"
        raise SetupError(problem, f"choose hosts from {', '.join(known)}")
    if not (group.machine.types or group.machine.launch_template):
        # It holds only adopted instances, whose architecture is not known yet.
        yield from _resize_types(catalog, group, set(group.hosts), None)
        return
    blueprint = resolve(api, catalog, group)
    zones = {subnet["AvailabilityZone"] for subnet in blueprint.subnets}
    for host in sorted(set(group.hosts) - zones):
        problem = f"none of its subnets is in {host}, so nothing is launched there"
        yield Finding("warning", problem, "add a subnet there, or remove it from hosts")
    offered = {kind.name: catalog.zones_offering(kind.name) for kind in blueprint.types}
    yield from _offerings(blueprint, offered)
    yield from _network(blueprint)
    yield from _resize_types(catalog, group, zones, blueprint.image["Architecture"])
    _rehearse_launches(api, cluster, blueprint, offered)


def _finding(where: str, error: BackendError) -> Finding:
    if isinstance(error, SetupError):
        return Finding("error", where + error.problem, error.fix)
    if isinstance(error, TryAgainError):
        fix = "check the region, the route to AWS and AWS_ENDPOINT_URL, then try again"
        return Finding("error", f"{where}{error}", fix)
    return Finding("error", f"{where}{error}", "choose another type or subnet, or raise the quota")


def _offerings(blueprint: Blueprint, offered: Mapping[str, set[str]]) -> Iterator[Finding]:
    subnets = blueprint.subnets
    gaps = [
        f"{name} is not offered in {subnet['AvailabilityZone']}, the zone of {subnet['SubnetId']}"
        for name, zones in offered.items()
        for subnet in subnets
        if subnet["AvailabilityZone"] not in zones
    ]
    usable = len(gaps) < len(offered) * len(subnets)
    for problem in gaps:
        fix = "use a subnet in another zone, or another type"
        yield Finding("warning" if usable else "error", problem, fix)


def _network(blueprint: Blueprint) -> Iterator[Finding]:
    template = blueprint.template
    for subnet in blueprint.subnets:
        subnet_id = subnet["SubnetId"]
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


def _rehearse_launches(
    api: Api, cluster: str, blueprint: Blueprint, offered: Mapping[str, set[str]]
) -> None:
    """Each type and each subnet in each market, but not every pair, which would be throttled."""
    tried: set[tuple[str, str]] = set()
    for placement in blueprint.placements:
        offer = blueprint.offer(placement)
        parts = {(offer.market, offer.type), (offer.market, offer.subnet)}
        if offer.zone in offered[offer.type] and not parts <= tried:
            tried |= parts
            launch = Launch(
                name="check", provider_id="", group=blueprint.group, placement=placement, record={}
            )
            request = run_request(cluster, launch, blueprint)
            del request["ClientToken"]  # The next check may well have other parameters.
            api.rehearse("run_instances", **request)
