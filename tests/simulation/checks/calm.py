"""Once the faults stop, the provider, the hosts and the cluster must come to agree."""

from cloudprovider.fleet import records
from cloudprovider.sdk import MachineState
from tests.simulation.checks import adopted
from tests.simulation.kubernetes import objects
from tests.simulation.kubernetes.objects import name_of
from tests.simulation.machines.hosts import FOREIGN

_PAST_TROUBLES = ("the drain timed out", "it was kept, because")


def disagreements(world, status):
    """Empty once nothing is lost, doubled, leaked or left half done."""
    vms = {vm.name: vm for vm in world.hosts.ours()}
    others = {FOREIGN, *(vm.name for vm in world.hosts.inherited())}
    nodes = {name_of(n): n for n in world.store.all("nodes") if name_of(n) not in others}
    known = {machine.name: machine for machine in status.machines if not machine.adopted}
    yield from adopted.disagreements(world, status)
    yield from world.upkeep.disagreements(status)
    yield from world.standby.disagreements(status)
    yield from (f"'{request.about}' is not answered" for request in world.ledger.awaited)
    yield from (f"a call about {name} is in flight" for name in world.hosts.calls_in_flight)
    for text in status.warnings:
        if "resized outside" not in text and not world.standby.is_true_warning(text):
            yield f"status warns: {text}"
    yield from (f"machine {name} is leaked" for name in sorted(vms.keys() - known.keys()))
    yield from (f"Node {name} is leaked" for name in sorted(nodes.keys() - vms.keys()))
    for name, machine in known.items():
        if machine.state == "standby":
            continue
        if machine.state != "running":
            yield f"{name} is still {machine.state}: {machine.last_error}"
        elif name not in vms or name not in nodes:
            yield f"{name} is called running, but has no machine or no Node"
        else:
            yield from _about_a_machine(world, machine, vms[name], nodes[name])
    for secret in world.store.all("secrets"):
        name = secret["metadata"].get("labels", {}).get("hotnode/machine")
        if name and not world.causes.happened("stray secret", name_of(secret)):
            yield f"the join token of {name} is leaked"
    yield from _broken_promises(world, vms)


def _about_a_machine(world, machine, vm, node):
    name, record = vm.name, records.decode(vm.record)
    if vm.state is not MachineState.RUNNING or not objects.is_ready(node):
        yield f"{name} is called running, but is not up"
    if not (record.joined and record.wanted == vm.size and not (record.resize or record.standby)):
        yield f"the record on {name} is behind: {record}"
    shown = objects.amounts(node["status"]["capacity"]).cpu // 1000
    if (machine.wanted.cpu, shown) != (vm.size.cpu, vm.guest_size.cpu):
        yield f"{name} has {vm.size}, but should have {machine.wanted.cpu} CPU and shows {shown}"
    marks = [key for key in objects.taints_of(node) if "hotnode" in key]
    balloons = filter(objects.is_daemon, objects.pods_on(world.store, name))
    if any(pod["status"].get("conditions") for pod in balloons):
        # Pods have taken the room of a balloon that was away, so it is right to take no more.
        marks = [key for key in marks if key != objects.BALLOON_TAINT]
    marks += ["Suspended"] * objects.is_suspended(node)
    if marks or node["spec"].get("unschedulable"):
        yield f"Node {name} is still closed: {marks or 'cordoned'}"
    excused = machine.resize.error or any(text in machine.last_error for text in _PAST_TROUBLES)
    if machine.last_error and not excused:
        yield f"{name} still has a problem: {machine.last_error}"


def _broken_promises(world, vms):
    ledger, rules = world.ledger, world.rules
    for name in ledger.owed_launches:
        if not (name in rules.made or name in rules.failed or ledger.may_go(name)):
            yield f"the launch of {name} was accepted, and is lost"
    for name in ledger.owed_deletions:
        if name in vms:
            yield f"the deletion of {name} was accepted, and is lost"
    if ledger.journal_is_stale:
        yield "the journal is still that of the backup"
