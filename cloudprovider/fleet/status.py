"""The fleet in words, for people."""

from collections import Counter
from typing import NamedTuple

from cloudprovider.fleet import templates
from cloudprovider.fleet.disruptions import Reason, Stage
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.safety import doubted_backends
from cloudprovider.fleet.slot_map import Trait
from cloudprovider.fleet.slots import HostKey, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.sdk import MachineState

STATES = (
    "held",
    "pending",
    "creating",
    "starting",
    "joining",
    "settling",
    "standby",
    "waking",
    "running",
    "notReady",
    "resizing",
    "stopped",
    "unreachable",
    "missing",
    "draining",
    "deleting",
    "releasing",
    "failed",
)
_ON_A_HOST = (
    Phase.CREATING,
    Phase.JOINING,
    Phase.STANDBY,
    Phase.WAKING,
    Phase.RUNNING,
    Phase.RESIZING,
)


def state_of(fleet: Fleet, slot: Slot) -> str:
    """Its phase, unless its host has something more pressing to say."""
    phase, listed_as = slot.phase, slot.machine.state if slot.machine else None
    if phase not in _ON_A_HOST:
        return phase.value
    if not fleet.host_of(slot).answering:
        return "unreachable"
    if phase in (Phase.CREATING, Phase.WAKING, Phase.RESIZING):
        return phase.value
    if phase is Phase.STANDBY and slot.missing_at is None:
        return "standby" if slot.is_asleep else "settling"
    if listed_as in (MachineState.STOPPED, MachineState.STARTING) and slot.missing_at is None:
        return listed_as.value
    if phase is Phase.JOINING and fleet.tracks_nodes:
        return phase.value
    if slot.missing_at is not None:
        return "missing"
    return "notReady" if slot.health.problem else "running"


def last_error(fleet: Fleet, slot: Slot) -> str:
    if slot.phase is Phase.DELETING and slot.host and not fleet.may_delete(slot.record.group):
        return "deletions are paused"
    if slot.failure:
        return slot.failure.message
    if slot.phase is Phase.RELEASING or (slot.phase is Phase.DELETING and slot.host):
        silence = fleet.host_of(slot).error
        if silence or slot.record.adopted:
            return slot.error or (silence and f"waiting for host {slot.host}: {silence}")
    if state_of(fleet, slot) == "unreachable":
        return slot.error or fleet.host_of(slot).error
    is_our_doing = slot.record.resize or slot.phase in (Phase.STANDBY, Phase.WAKING)
    reason = slot.machine.reason if slot.machine and not is_our_doing else ""
    return (
        slot.error or (slot.outcome.error if slot.outcome else "") or reason or slot.health.problem
    )


class Upkeep(NamedTuple):
    reason: Reason
    stage: str
    """Empty before it has begun."""
    waiting_for: str = ""
    stuck: bool = False


def upkeep_of(fleet: Fleet, slot: Slot) -> Upkeep | None:
    progress = fleet.upkeep.get(slot.record.group)
    wait = progress.waits.get(slot.name) if progress and slot.is_kept else None
    if (disruption := slot.disruption) is None:
        return Upkeep(wait.reason, "", wait.why, wait.stuck) if wait else None
    stage = "delete" if slot.deleting and not slot.is_migrating else disruption.stage.value
    why = wait.why if wait and disruption.stage is Stage.ADD else ""
    return Upkeep(disruption.reason, stage, why)


def is_outdated(fleet: Fleet, slot: Slot) -> bool:
    group = fleet.groups.get(slot.record.group)
    is_ours = slot.machine and not slot.record.adopted
    return bool(group and is_ours and group.launch_digest != slot.record.digests.launch)


def warnings(fleet: Fleet) -> list[str]:
    orphans = Counter(
        s.record.group for s in fleet.slots.values() if s.record.group not in fleet.groups
    )
    rejected = f"the last good config stays in force: {fleet.config_error}"
    return [
        *[rejected] * bool(fleet.config_error),
        *(f"paused: {scope}" for scope in sorted(fleet.pauses)),
        *(
            f"the repair brake holds in group {group}: {progress.brake}"
            for group, progress in sorted(fleet.upkeep.items())
            if progress.brake
        ),
        *(
            f"group {group.name} is below its minSize, because {setback.why}; see hotnode add"
            for key, setback in sorted(fleet.setbacks.items())
            if setback.short and (group := fleet.groups.get(key.partition("/")[0]))
            if len(fleet.members(group.name)) < fleet.capacity(group.name).min_size
        ),
        *(
            f"backend {backend} has stopped listing {count} machines at once, so they are kept; "
            "if they are really gone, see hotnode host forget"
            for backend, count in sorted(
                doubted_backends(fleet.slots.having(Trait.MISSING)).items()
            )
        ),
        *(
            f"group {group} is not in the config; its {count} machine(s) are left alone"
            for group, count in sorted(orphans.items())
        ),
        *(
            f"host {host} is not in backend {backend}; its {count} machine(s) are kept, but cannot "
            "be changed: list the host again, or see hotnode host forget"
            for (backend, host), count in sorted(_on_removed_hosts(fleet).items())
        ),
        *(
            f"group {name} names the host {host}, which its backend does not have"
            for name, group in fleet.groups.items()
            for host in group.settings.hosts
            if fleet.shape(name) and (group.settings.backend, host) not in fleet.hosts
        ),
        *(
            f"{lack.problem}{', so its launches fail' * (lack.severity == 'error')}: {lack.fix}"
            for name, group in fleet.groups.items()
            if (shape := fleet.shape(name)) and (lack := templates.lack_of_room(group, shape))
        ),
        *(
            f"{name} on {host} {why}; it is left alone"
            for (_, host), known in fleet.hosts.items()
            for name, why in known.ignored.items()
        ),
        *(
            f"a machine of {group} was resized outside hotnode, and the autoscaler may have copied "
            "it; that clears once the group has no machine of its initial size"
            for group in sorted(fleet.miscopied)
        ),
    ]


def _on_removed_hosts(fleet: Fleet) -> Counter[HostKey]:
    surveyed = {backend for backend, _ in fleet.hosts}
    placed = (slot.host_key for slot in fleet.slots.values() if slot.host)
    return Counter(key for key in placed if key not in fleet.hosts and key[0] in surveyed)


def is_up(fleet: Fleet, slot: Slot) -> bool:
    """Whether a slot has got past creation and standby. A machine that stops later still has."""
    if slot.record.standby or slot.waking:
        return False
    return slot.is_made and slot.failure is None and (slot.record.joined or not fleet.tracks_nodes)
