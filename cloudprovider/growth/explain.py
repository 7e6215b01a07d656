"""What growth will do for a pod, or why it can do nothing."""

import re
from collections.abc import Callable

from cloudprovider.fleet.errors import RefusalError, UnknownError
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.volumes import Volumes
from cloudprovider.fleet.slots import WHOLE_MACHINE, Reservation, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.fleet.status import state_of
from cloudprovider.growth import limits, reservations
from cloudprovider.growth.snapshot import GrowthSnapshot
from cloudprovider.runtime.context import Context

_REFUSES_LARGE_RESIZES_FROM = 36
_CANNOT = "No node can grow for it"

Otherwise = Callable[[Context, GrowthSnapshot, Pod], list[str]]
"""What else may be done for a pod that gets no growth."""


def explain(context: Context, namespace: str, name: str, otherwise: Otherwise) -> list[str]:
    kube, fleet = context.kube, context.fleet
    if kube is None:
        raise RefusalError("there is no Kubernetes connection")
    if not kube.is_current:
        raise RefusalError(kube.why_not_current)
    if (pod := kube.pods.get(f"{namespace}/{name}")) is None:
        raise UnknownError(f"there is no running or pending pod {name!r} in namespace {namespace}")
    if not pod.stuck:
        return [
            f"Nothing to do: {_why_not_stuck(pod)}.",
            *_on_refused_resizes(kube.nodes.get(pod.node)),
        ]
    if (reservation := fleet.reservations.get(pod.uid)) and (
        slot := fleet.slots.get(reservation.machine)
    ):
        return [_reserved(fleet, reservation, slot)]
    if pod.uid in fleet.given_up:
        return ["A growth did not help it, so it is left to the autoscaler. Its Events say more."]
    snapshot, warnings = GrowthSnapshot(context, kube, fleet), list[str]()
    if not any(group.settings.grows for group in fleet.groups.values()):
        lines = [f"{_CANNOT}: no group has resize.auto."]
    elif not fleet.growth.serves(pod.namespace):
        lines = [f"{_CANNOT}: the config's growth section leaves out {namespace}."]
    elif (volumes := kube.volumes()) is None:
        raise RefusalError("PersistentVolumes cannot be read; see hotnode check")
    else:
        lines = _forecast(snapshot, fleet, pod, volumes)
        warnings = [f"warning: {warning}" for warning in kube.extras.warnings]
    others = otherwise(context, snapshot, pod) if lines[0].startswith(_CANNOT) else []
    return lines + others + warnings


def _reserved(fleet: Fleet, reservation: Reservation, slot: Slot) -> str:
    if reservation.resize == WHOLE_MACHINE:
        return f"{slot.name} was woken or launched for it, and is {state_of(fleet, slot)}."
    if reservation.resize == reservations.EXISTING_ROOM:
        return f"{slot.name} has room for it, and will suit it once other pods are bound."
    tense = "is growing" if slot.record.resize else "has grown"
    return f"{slot.name} {tense} to {slot.record.wanted} for it."


def _on_refused_resizes(node: Node | None) -> list[str]:
    """No API server is older than its kubelets."""
    minor = re.match(r"v1\.(\d+)", node.kubelet_version) if node else None
    if not (minor and int(minor[1]) >= _REFUSES_LARGE_RESIZES_FROM):
        return []
    return [
        "Kubernetes refuses a resize of it to more than the whole node has, and hotnode never "
        "sees that. Resize the pod in steps, or grow the node first with hotnode resize."
    ]


def _why_not_stuck(pod: Pod) -> str:
    if pod.node:
        return f"it is on node {pod.node}"
    why = "the scheduler has not turned it down"
    if rules := " and ".join(pod.needs.unmodelled):
        return f"{why}, and no node grows for a pod that has {rules}"
    return why


def _forecast(snapshot: GrowthSnapshot, fleet: Fleet, pod: Pod, volumes: Volumes) -> list[str]:
    if not snapshot.wants_growth(pod):
        return ["A new node is on its way, and has room for it."]
    if reasons := snapshot.why_not(pod, volumes):
        if not snapshot.has_growing_nodes:
            return [f"{_CANNOT}: the groups with resize.auto have no node yet."]
        return [f"{_CANNOT}:", *(f"  {reason}" for reason in reasons)]
    plan = snapshot.plan(volumes)
    for growth in plan.growths:
        if pod.uid in {served.uid for served in growth.pods}:
            return [f"{growth.machine} will grow to {growth.size} for it."]
    for fit in plan.fitting:
        if fit.pod.uid == pod.uid:
            return [f"It fits on {fit.machine} with no more growth."]
    if limits.growing(fleet) + len(plan.growths) >= (most := fleet.growth.max_at_once):
        return [f"{_CANNOT} just now: growth.maxAtOnce is {most}."]
    return [f"{_CANNOT}: other stuck pods take the room first."]
