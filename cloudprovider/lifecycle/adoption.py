"""Whether a machine that somebody else has made may be adopted, or let go."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cloudprovider.fleet import records
from cloudprovider.fleet.errors import RefusalError
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.records import Adopted, Digests, MachineRecord, Step
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.slots import Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.sdk import Adoptee, Size

_CONTROL_PLANE = [f"node-role.kubernetes.io/{role}" for role in ("control-plane", "master", "etcd")]
# What is left of the record's entry for it.
_LONGEST_NODE_NAME = 160


def check_group(group: Group) -> None:
    if group.settings.balloons:
        raise RefusalError(f"group {group.name} has balloons, which need machines made for them")


def the_one(vm: str, found: Sequence[Adoptee]) -> Adoptee:
    if len(found) > 1:
        hosts = " and ".join(sorted(each.machine.host for each in found))
        raise RefusalError(f"{vm} is on {hosts}: say which, with --host")
    return found[0]


def adopted(fleet: Fleet, group: Group, adoptee: Adoptee, node: Node | None, now: float) -> Slot:
    """Its slot, which is the present one if it has been adopted already."""
    machine = adoptee.machine
    known = fleet.slots.get(machine.name)
    if why := next(_objections(fleet, group, adoptee, known, node), None):
        raise RefusalError(why)
    link = Adopted(node=node.name if node else "", system_uuid=adoptee.system_uuid.lower())
    if known:
        return known if node is None else _linked(known, link, node)
    size, policy = machine.size, group.settings.resize
    most = Size(policy.max_cpu or 0, policy.max_memory or 0) if policy else size
    record = MachineRecord(
        cluster=fleet.cluster,
        group=group.name,
        created=int(now),
        digests=Digests("", ""),
        initial=size,
        ceiling=most.at_least(size),
        wanted=size,
        floor=size,
        adopted=link,
    )
    backend = group.settings.backend
    return Slot(name=machine.name, backend=backend, record=record, machine=machine, launched_at=now)


def _linked(slot: Slot, link: Adopted, node: Node) -> Slot:
    assert slot.record.adopted
    if slot.record.adopted == link:
        return slot
    if not slot.record.resize:
        return slot.revised(adopted=link, initial_resources=None, joined=False)
    if slot.record.adopted.node or slot.node_identities.isdisjoint(node.identities):
        # The former Node would keep its cordon.
        raise RefusalError(f"{slot.name} cannot change its Node while it is resized or restarted")
    return slot


def without_drain(slot: Slot, deadline: float) -> Slot:
    """For a restart that is under way."""
    if (resize := slot.record.resize) is None or resize.step is not Step.DRAIN:
        return slot
    hurried = replace(resize, step=Step.STOP, deadline=int(deadline) + 1)
    return slot.revised(resize=hurried).without_problem(Owner.RESIZE)


def _objections(
    fleet: Fleet, group: Group, adoptee: Adoptee, known: Slot | None, node: Node | None
) -> Iterator[str]:
    name = adoptee.machine.name
    if known and not (known.record.adopted and known.provider_id == adoptee.machine.provider_id):
        yield f"hotnode has another machine named {name}, on {known.host}"
    if known and known.phase is Phase.RELEASING:
        yield f"{name} is being released"
    if _is_ahead(fleet, adoptee, known):
        yield f"{name} is adopted already, and its host will list it shortly: try again then"
    if known and known.record.group != group.name:
        yield f"{name} is in group {known.record.group}: release it first"
    if name in fleet.forgotten:
        yield f"{name} is the name of a machine that was forgotten: rename it"
    if node is None:
        return
    if role := next((label for label in _CONTROL_PLANE if label in node.labels), None):
        yield f"Node {node.name} is of the control plane: it has the label {role}"
    if (owner := fleet.slots.of_node(node)) and owner.name != name:
        yield f"Node {node.name} belongs to machine {owner.name}"
    if len(node.name) > _LONGEST_NODE_NAME:
        yield f"the name of its Node has more than {_LONGEST_NODE_NAME} characters"


def _is_ahead(fleet: Fleet, adoptee: Adoptee, known: Slot | None) -> bool:
    """Whether it has a record that no listing has brought us, and that we would write over."""
    if (stored := records.decode(adoptee.machine.record)) is None:
        return False
    if known is None:
        return fleet.released.get(adoptee.machine.name) != stored.created
    return bool(known.missing_since) and stored.revision > known.record.revision


def releasing(slot: Slot) -> Slot:
    if not slot.record.adopted:
        raise RefusalError(f"{slot.name} was made by hotnode, not adopted; see hotnode delete")
    if slot.record.resize:
        raise RefusalError(f"{slot.name} is being resized or restarted: wait for that to end")
    return replace(slot, releasing=True, problems={}, outcome=None)
