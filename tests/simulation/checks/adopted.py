"""How the VMs that were made by hand must end up."""

from cloudprovider.sdk import MachineState
from tests.simulation.kubernetes import objects


def disagreements(world, status):
    known = {machine.name: machine for machine in status.machines if machine.adopted}
    for vm in world.hosts.inherited():
        name, node = vm.name, world.store.get("nodes", vm.name)
        if vm.state is not MachineState.RUNNING or not (node and objects.is_ready(node)):
            yield f"{name} is left down"
            continue
        if node["spec"].get("unschedulable") or any(
            "hotnode" in t for t in objects.taints_of(node)
        ):
            yield f"Node {name} is left closed"
        if bool(vm.record) != (name in known):
            yield f"{name} has a mark: {bool(vm.record)}, and status disagrees"
        elif name in known and known[name].state != "running":
            yield f"{name} is still {known[name].state}: {known[name].last_error}"
        wish = None if world.ledger.amnesia else world.owner.wishes.get(name)
        if wish not in (None, bool(vm.record)):
            yield f"the {'adoption' if wish else 'release'} of {name} was accepted, and is lost"
