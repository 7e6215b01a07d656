"""A correct backend for vendor_cloud.py that uses only what release 0.1.0 offered."""

from dataclasses import replace

from cloudprovider.sdk import (
    Backend,
    BackendError,
    Finding,
    GiB,
    GroupSpec,
    Listing,
    Machine,
    MachineState,
    MiB,
    MisconfiguredError,
    NoCapacityError,
    Placement,
    RefusedError,
    ResizeLimits,
    ResizeMode,
    ResizeSpec,
    Settings,
    Shape,
    Size,
    TryAgainError,
)
from cloudprovider.sdk.conformance import Subject
from tests.support.vendor_cloud import CloudError, Vm

ERRORS = {400: MisconfiguredError, 404: RefusedError, 503: TryAgainError, 507: NoCapacityError}


class VendorSettings(Settings):
    url: str = "https://admin:c0rrect-horse@cloud.invalid"
    api_token: str = "5f0c-b3e9-77a1"


class VendorMachine(Settings):
    image: str = "node"


def size_of(cpu, mib):
    return Size(cpu, mib * MiB)


class Vendor(Backend):
    nodes = ("a", "b")

    def __init__(self, cluster, settings, cloud):
        super().__init__(cluster, settings)
        self.cloud = cloud

    @classmethod
    def subject(cls, cloud):
        """With only the fields that a subject had in 0.1.0, and `power_off`."""
        resize = ResizeSpec(mode=ResizeMode.HOTPLUG, max_cpu=4, max_memory=4 * GiB)
        group = GroupSpec(name="workers", machine=VendorMachine(), size=Size(2, GiB), resize=resize)
        return Subject(
            backend=lambda cluster: cls(cluster, VendorSettings(), cloud),
            group=group,
            oversized_group=replace(group, size=Size(2, 64 * GiB), resize=None),
            misconfigured_group=replace(group, machine=VendorMachine(image="absent")),
            silence=cloud.outage,
            resources=lambda: list(cloud.vms),
            power_off=lambda machine: setattr(cloud.named(machine.name), "status", "off"),
        )

    def call(self, action, node, *arguments, **fields):
        try:
            return getattr(self.cloud, action)(node, *arguments, **fields)
        except CloudError as error:
            raise ERRORS[error.status](self.explain(error, arguments)) from error

    def explain(self, error, request):
        return str(error)

    def everything_on(self, host):
        vms, start = self.call("page", host)
        while start:
            more, start = self.call("page", host, start)
            vms += more
        return vms

    def ours_on(self, host):
        return [vm for vm in self.everything_on(host) if vm.tags.get("owner") == self.cluster]

    def find(self, host, name):
        return next((vm for vm in self.ours_on(host) if vm.name == name), None)

    def get(self, machine):
        if not (vm := self.find(machine.host, machine.name)):
            raise RefusedError(f"there is no {machine.name}")
        return vm

    def update(self, vm, **changes):
        return self.call("update", vm.node, vm.number, **changes)

    def tags(self, record):
        return {"owner": self.cluster, **{f"hn-{key}": value for key, value in record.items()}}

    def state(self, vm):
        states = {"new": "incomplete", "on": "running", "off": "stopped"}
        return MachineState(states[vm.status])

    def machine(self, vm):
        return Machine(
            name=vm.name,
            provider_id=f"vendor://{vm.number}",
            host=vm.node,
            state=self.state(vm),
            size=size_of(vm.cpu, vm.mib),
            record={key[3:]: value for key, value in vm.tags.items() if key.startswith("hn-")},
            limits=ResizeLimits(
                smallest=size_of(*vm.least), largest=size_of(*vm.most), memory_step=GiB
            ),
        )

    def room(self, host):
        return size_of(*self.call("free", host))

    def hosts(self):
        return self.nodes

    def describe(self, group):
        placements = tuple(map(Placement, self.nodes))
        return Shape(size=group.size, placements=placements, identity_script="ask-the-vendor")

    def list_machines(self, host):
        return Listing(machines=tuple(map(self.machine, self.ours_on(host))), room=self.room(host))

    def create(self, launch):
        vm = self.find(launch.placement.host, launch.name) or self.define(launch)
        return self.machine(self.finish(vm, launch) if vm.status == "new" else vm)

    def draft(self, launch):
        size, resize = launch.group.size, launch.group.resize
        least = size.cpu, size.memory // MiB
        most = (resize.max_cpu, resize.max_memory // MiB) if resize else least
        return Vm(launch.placement.host, launch.name, self.tags(launch.record), *least, least, most)

    def define(self, launch):
        vm = self.draft(launch)
        self.call("find_image", vm.node, launch.group.machine.image)
        return self.call("define", vm.node, vm)

    def finish(self, vm, launch):
        self.update(vm, seed=launch.user_data)
        return self.update(vm, status="on")

    def delete(self, machine):
        if vm := self.find(machine.host, machine.name):
            self.call("destroy", vm.node, vm.number)

    def save_record(self, machine, record):
        self.update(self.get(machine), tags=self.tags(record))

    def resize(self, machine, size):
        vm = self.get(machine)
        if not (size_of(*vm.least).fits_in(size) and size.fits_in(size_of(*vm.most))):
            raise RefusedError(f"{vm.name} cannot have {size}")
        self.plug(vm, size.cpu, size.memory // MiB)

    def plug(self, vm, cpu, mib):
        self.update(vm, cpu=cpu, mib=mib)

    def check(self, groups):
        return [found for host in self.nodes for found in self.check_host(host, groups)]

    def check_host(self, host, groups):
        try:
            for group in groups:
                self.call("find_image", host, group.machine.image)
        except BackendError as error:
            yield Finding("error", str(error), "start the node, and upload the image")
