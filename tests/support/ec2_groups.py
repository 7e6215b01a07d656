"""Groups, launches and machines for the tests of the EC2 backend."""

from cloudprovider.sdk import GroupSpec, Launch, MachineState, ResizeMode, ResizeSpec
from providers.ec2 import Ec2Machine
from tests.support.ec2 import ZONES
from tests.support.waiting import until


def group_of(machine, types=(), **fields):
    resize = ResizeSpec(mode=ResizeMode.RESTART, types=tuple(types)) if types else None
    section = Ec2Machine.model_validate(machine)
    return GroupSpec(name="burst", machine=section, resize=resize, **fields)


def with_types(machine, *types):
    """The `machine` section, with a list of types for its one."""
    others = {key: value for key, value in machine.items() if key != "instanceType"}
    return {**others, "instanceTypes": list(types)}


def launch_of(backend, group, name="burst-1", placement=0, user_data="#cloud-config\n"):
    return Launch(
        name=name,
        provider_id=f"hotnode://{backend.cluster}/{name}",
        group=group,
        placement=backend.describe(group).placements[placement],
        record={"group": group.name},
        user_data=user_data,
    )


def listed(backend):
    return [each for zone in backend.hosts() for each in backend.list_machines(zone).machines]


def running(backend, machine, **launch):
    made = backend.create(launch_of(backend, group_of(machine), **launch))
    wanted = made.name, MachineState.RUNNING
    return until(lambda: [each for each in listed(backend) if (each.name, each.state) == wanted])[0]


def instance_id(machine):
    return machine.provider_id.rpartition("/")[2]


def after_listings(ec2, rounds=3):
    """Give the provider time to act on what EC2 shows now."""
    wanted = len(ec2.requests("DescribeInstances")) + rounds * len(ZONES)
    until(lambda: len(ec2.requests("DescribeInstances")) >= wanted, "more listings")
