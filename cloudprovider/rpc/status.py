"""The live state as the admin service's messages."""

from collections import Counter
from collections.abc import Sequence

from cloudprovider import clock
from cloudprovider.fleet import status, templates
from cloudprovider.fleet.errors import RefusalError
from cloudprovider.fleet.placement import free_room
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.slots import Failure, Slot
from cloudprovider.fleet.state import Fleet, Host
from cloudprovider.kube.api import timestamp
from cloudprovider.resize import admission
from cloudprovider.rpc.generated import admin_pb2 as pb
from cloudprovider.runtime.context import Context
from cloudprovider.sdk import Size, format_bytes

_MOST_FAILURES = 50


def report(context: Context, names: Sequence[str]) -> pb.StatusResponse:
    fleet = context.fleet
    failed = [gone for gone in fleet.departed.values() if gone.failure]
    warnings = status.warnings(fleet)
    if context.kube and not context.kube.is_current:
        warnings.append(context.kube.why_not_current)
    else:
        # Not during an outage, which stalls them all for the one reason.
        warnings += context.runtime.stalls.all()
        warnings += context.kube.extras.warnings if context.kube else []
    return pb.StatusResponse(
        api_version="hotnode/v1",
        cluster=fleet.cluster,
        groups=[_group(fleet, group) for group in fleet.groups.values()],
        machines=[
            machine(context, fleet, fleet.slots[name])
            for name in sorted(names or fleet.slots)
            if name in fleet.slots
        ],
        hosts=_hosts(fleet),
        failures=[
            pb.PastFailure(
                machine=gone.name,
                group=gone.group,
                deleted_at=_wall_time(gone.at),
                failure=_failure(gone.failure),
            )
            for gone in sorted(failed, key=lambda gone: -gone.at)[:_MOST_FAILURES]
        ],
        warnings=warnings,
        pauses=sorted(fleet.pauses),
        kubernetes=fleet.tracks_nodes,
    )


def machine(context: Context, fleet: Fleet, slot: Slot) -> pb.Machine:
    node, known = context.node_of(slot), slot.machine
    return pb.Machine(
        name=slot.name,
        provider_id=slot.provider_id,
        group=slot.record.group,
        node_group=slot.group_id if slot.is_in_node_group else None,
        backend=slot.backend,
        host=slot.host,
        node=node.name if node else None,
        state=status.state_of(fleet, slot),
        initial=_size(slot.record.initial),
        wanted=_size(slot.record.wanted),
        actual=_size(known.accepted or known.size) if known else None,
        type=known.type if known else None,
        outdated=status.is_outdated(fleet, slot),
        resize=_resize(slot),
        failure=_failure(slot.failure),
        last_error=status.last_error(fleet, slot),
        ready=node.is_open if node else slot.is_made and not fleet.tracks_nodes,
        addresses=known.addresses if known and known.addresses else slot.addresses,
        adopted=bool(slot.record.adopted),
        created=_wall_time(slot.record.created),
        largest=_size(_largest(fleet, slot)),
        upkeep=_upkeep(fleet, slot),
        unhealthy=slot.health.problem,
        replaces=slot.replaces,
        taking_over=slot.succession is not None,
        standby=slot.record.standby,
    )


def _upkeep(fleet: Fleet, slot: Slot) -> pb.Upkeep | None:
    if (due := status.upkeep_of(fleet, slot)) is None:
        return None
    upkeep = pb.Upkeep(**due._asdict())
    if begun := slot.disruption:
        upkeep.successor, upkeep.source, upkeep.target = begun.successor, begun.source, begun.target
    return upkeep


def description(context: Context, fleet: Fleet, slot: Slot) -> pb.DescribeResponse:
    silence = fleet.host_of(slot).error if slot.host else ""
    problems = [
        *slot.problems.values(),
        slot.health.problem,
        silence and f"host {slot.host}: {silence}",
    ]
    if (summary := status.last_error(fleet, slot)) not in (
        slot.error,
        silence,
        slot.health.problem,
    ):
        problems.insert(0, summary)
    return pb.DescribeResponse(
        machine=machine(context, fleet, slot),
        problems=filter(None, problems),
        history=[
            pb.HistoryEntry(at=_wall_time(entry.at), text=entry.text)
            for entry in context.history.of(slot.name)
        ],
    )


def _largest(fleet: Fleet, slot: Slot) -> Size | None:
    group = fleet.groups.get(slot.record.group)
    if not (group and group.settings.resize and group.settings.mode.is_live):
        return None
    try:
        return admission.limits_of(fleet, slot, group.settings.resize).largest
    except RefusalError:
        return None


def _group(fleet: Fleet, group: Group) -> pb.Group:
    members, shape = fleet.members(group.name), fleet.shape(group.name)
    template = templates.template(fleet, group)
    source = ("recorded" if template.recorded else "estimated") if template else "unavailable"
    return pb.Group(
        name=group.name,
        backend=group.settings.backend,
        min_size=fleet.capacity(group.name).min_size,
        max_size=group.settings.max_size,
        size=len(members),
        resized=sum(slot.record.resized for slot in members),
        machine_size=_size(shape.size) if shape else None,
        template=source if group.launches else "none",
        adopted=sum(bool(slot.record.adopted) for slot in fleet.slots.in_group(group.name)),
        error=fleet.group_errors.get(group.name),
        standby=sum(slot.is_asleep for slot in fleet.pool(group.name)),
        standby_wanted=fleet.capacity(group.name).standby,
    )


def _hosts(fleet: Fleet) -> list[pb.Host]:
    room = free_room(fleet)
    zones = {
        (fleet.groups[name].settings.backend, host): zone
        for name, description in fleet.descriptions.items()
        for host, zone in description.shape.zones.items()
    }
    placed = [slot for slot in fleet.slots.values() if slot.host]
    counts = Counter((slot.backend, slot.host or "") for slot in placed)
    hosts: dict[tuple[str, str], Host] = {
        (s.backend, s.host or ""): fleet.host_of(s) for s in placed
    }
    return [
        pb.Host(
            backend=key[0],
            name=key[1],
            answering=host.answering,
            error=host.error,
            free=_size(room.get(key)),
            machines=counts[key],
            cordoned=key in fleet.cordons,
            free_disk=None if host.free_disk is None else format_bytes(host.free_disk),
            zone=host.zone or zones.get(key),
            draining=key in fleet.drains,
        )
        for key, host in sorted({**hosts, **fleet.hosts}.items())
    ]


def _resize(slot: Slot) -> pb.Resize | None:
    error = slot.outcome.error if slot.outcome else ""
    if resize := slot.record.resize:
        return pb.Resize(id=resize.id, state="running", step=resize.step, error=error)
    if slot.outcome:
        return pb.Resize(id=slot.outcome.id, state="failed" if error else "done", error=error)
    return None


def _failure(failure: Failure | None) -> pb.Failure | None:
    if failure is None:
        return None
    return pb.Failure(code=failure.code, message=failure.message, console=failure.console)


def _size(size: Size | None) -> pb.Size | None:
    return pb.Size(cpu=size.cpu, memory=format_bytes(size.memory)) if size else None


def _wall_time(seconds: float) -> str:
    # The conversion jitters by microseconds, so cutting it off would make a whole second flicker.
    return timestamp(round(clock.to_wall(seconds)))
