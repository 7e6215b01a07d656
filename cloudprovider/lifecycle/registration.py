"""Follows new machines until they are Nodes, and records what those Nodes start with."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from cloudprovider.bootstrap import TYPE_LABELS, redact
from cloudprovider.fleet import templates
from cloudprovider.fleet.k8s.names import (
    BALLOON_NODE_LABEL,
    INITIAL_RESOURCES_ANNOTATION,
    as_label_value,
)
from cloudprovider.fleet.k8s.nodes import Node, NodeTaint
from cloudprovider.fleet.k8s.taints import is_for_startup
from cloudprovider.fleet.phases import Phase
from cloudprovider.fleet.slots import Failure, FailureCode, Owner, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.kube import Cluster
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import RETRY, Controller
from cloudprovider.sdk import BackendError, Console, MachineState

_WAIT_FOR_CONSOLE = 15
_CONSOLE_LIMIT = 4000
# They are kept in the journal, and the first few tell all that the rest would.
_MOST_CONSOLES = 50


class Registration(Controller):
    def __init__(self, context: Context, kube: Cluster) -> None:
        self._context, self._kube = context, kube
        self._counted: set[str] = set()
        """Machines whose initial resources their group's template has allowed for."""

    def wants(self, slot: Slot) -> bool:
        return bool(slot.is_made or (slot.launch and slot.launch.returned)) and slot.is_kept

    def sync(self, slot: Slot) -> float | None:
        if (since := self._kube.nodes.current_since) is None:
            return None
        if node := self._context.node_of(slot):
            return self._follow(slot, node)
        expected = not (slot.record.joined or slot.record.adopted)
        if expected and slot.phase in (Phase.CREATING, Phase.JOINING):
            return self._await(slot, since)
        return None

    def forget(self, name: str) -> None:
        self._counted.discard(name)

    def _follow(self, slot: Slot, node: Node) -> float | None:
        context, state = self._context, self._context.state
        resources = slot.record.initial_resources
        if patch := self._patch_for(slot, node):
            with context.despite_refusal(slot, Owner.LABELS):
                self._kube.patch_node(node, patch)
        else:
            context.clear_problem(slot, Owner.LABELS)
        for owner in (Owner.REGISTRATION, Owner.CONSOLE):
            context.clear_problem(slot, owner)
        if resources is None:
            if resources := templates.initial_resources(slot.record, node):
                state.update_slot(slot.name, lambda s: s.revised(initial_resources=resources))
        elif not (slot.name in self._counted or slot.record.adopted):
            state.update(partial(_with_recording, slot))
            self._counted.add(slot.name)
        # Last, so that whoever sees the machine running can also resize it.
        if not slot.record.joined:
            state.update_slot(slot.name, lambda s: replace(s.revised(joined=True), failure=None))
            if not slot.record.adopted:
                context.launch_took(slot, "join", since=slot.launched_at)
                context.report(slot, "Joined", f"joined as Node {node.name}")
        elif slot.failure and node.ready:
            # From a journal that was older than the machine's record.
            state.update_slot(slot.name, lambda s: replace(s, failure=None))
        return RETRY if patch else None

    def _patch_for(self, slot: Slot, node: Node) -> dict[str, Any]:
        metadata = self._lacking(slot, node)
        if not (taints := self._lacking_taints(slot, node)):
            return {"metadata": metadata} if metadata else {}
        # The list is replaced whole, so it must be the one that we have seen.
        spec = {"taints": [taint.manifest for taint in (*node.taints, *taints)]}
        return {"metadata": {**metadata, "resourceVersion": node.version}, "spec": spec}

    def _lacking_taints(self, slot: Slot, node: Node) -> list[NodeTaint]:
        """The group's, on a new Node whose kubelet was not given them."""
        fleet, group = self._context.fleet, self._context.fleet.groups.get(slot.record.group)
        if not group or (group.settings.bootstrap and group.registers_with_taints):
            return []
        is_new = INITIAL_RESOURCES_ANNOTATION not in node.annotations and not slot.record.adopted
        if not is_new or group.launch_digest != slot.record.digests.launch:
            return []
        present = {(taint.key, taint.effect) for taint in node.taints}
        return [
            NodeTaint(taint.key, taint.value, taint.effect)
            for taint in group.settings.taints
            if (taint.key, taint.effect) not in present
            # Its agent may have been and gone.
            and not (node.ready and is_for_startup(taint.key, fleet.growth.startup_taints))
        ]

    def _lacking(self, slot: Slot, node: Node) -> dict[str, dict[str, str]]:
        """A new Node's annotation and group labels, and at any time those of its place and type."""
        retyped = self._wrong_type_labels(slot, node)
        if slot.record.adopted:
            return {"labels": retyped} if retyped else {}
        fleet, labels, annotations = self._context.fleet, dict[str, str](), {}
        is_new = INITIAL_RESOURCES_ANNOTATION not in node.annotations
        group, shape = fleet.groups.get(slot.record.group), fleet.shape(slot.record.group)
        if group and shape:
            if is_new and group.launch_digest == slot.record.digests.launch:
                labels = {k: v for k, v in group.node_labels(shape).items() if k not in node.labels}
            place = group.place_labels(shape, [slot.host or ""])
            labels |= {key: value for key, value in place.items() if node.labels.get(key) != value}
        if slot.mode.has_balloon and BALLOON_NODE_LABEL not in node.labels:
            # Also if it is outdated: with no balloon, the Node would stay tainted.
            labels[BALLOON_NODE_LABEL] = slot.record.group
        labels |= retyped
        if is_new and (resources := slot.record.initial_resources):
            annotations[INITIAL_RESOURCES_ANNOTATION] = templates.annotation(resources)
        return {k: v for k, v in (("labels", labels), ("annotations", annotations)) if v}

    def _wrong_type_labels(self, slot: Slot, node: Node) -> dict[str, str]:
        """Kubelet has none in a group of several types, and the old ones after a change of type."""
        # A stopped machine may have a type that it will never start with.
        if not (slot.machine and slot.machine.type) or slot.machine.state is MachineState.STOPPED:
            return {}
        group = self._context.fleet.groups.get(slot.record.group)
        keys = set(TYPE_LABELS) - set(group.settings.labels if group else ())
        if slot.record.adopted:
            # They are its owner's, and only our resize can have made them wrong.
            keys = keys & node.labels.keys() if slot.record.resized else set()
        true = as_label_value(slot.machine.type)
        return {key: true for key in sorted(keys) if node.labels.get(key) != true}

    def _await(self, slot: Slot, api_up_since: float) -> float | None:
        context = self._context
        self._warn_of_wrong_id(slot)
        if (group := context.fleet.groups.get(slot.record.group)) is None:
            return None
        # A machine cannot join while the API server is away, so that time does not count.
        overdue = context.now() - max(slot.launched_at, api_up_since) - group.settings.join_timeout
        if overdue > _WAIT_FOR_CONSOLE:
            self._time_out(slot, "")
            return None
        if overdue < 0:
            return -overdue
        context.jobs.submit(slot, Owner.CONSOLE, self._time_out_with_console)
        return RETRY

    def _warn_of_wrong_id(self, slot: Slot) -> None:
        if node := self._kube.nodes.get(slot.name):
            problem = (
                f"Node {node.name} has provider ID {node.provider_id!r}, not {slot.provider_id!r}, "
                "so the autoscaler takes the machine for unregistered; fix kubelet's --provider-id"
            )
            if self._context.state.set_problem(slot.name, Owner.REGISTRATION, problem):
                self._context.report(slot, "WrongProviderID", problem, warning=True)
        else:
            self._context.clear_problem(slot, Owner.REGISTRATION)

    def _time_out_with_console(self, slot: Slot) -> None:
        backend, console = self._context.backends[slot.backend], ""
        failed = self._context.fleet.slots.in_phase(Phase.FAILED)
        kept = sum(bool(each.failure and each.failure.console) for each in failed)
        if isinstance(backend, Console) and slot.machine and kept < _MOST_CONSOLES:
            with suppress(BackendError):
                read = partial(backend.console_tail, slot.machine)
                console = redact(self._context.call_once(slot.backend, "console", read))
        self._time_out(slot, console[-_CONSOLE_LIMIT:])

    def _time_out(self, slot: Slot, console: str) -> None:
        stopped = slot.machine and slot.machine.state is MachineState.STOPPED
        detail = slot.error or ("the machine is stopped" if stopped else "")
        why = f"no Node registered within joinTimeout{': ' if detail else ''}{detail}"
        failure = Failure(FailureCode.JOIN_TIMEOUT, why, console)

        def fail(now: Slot) -> Slot:
            return now if now.record.joined or now.failure else replace(now, failure=failure)

        if self._context.state.update_slot(slot.name, fail):
            self._context.report(slot, "LaunchFailed", why, warning=True)


def _with_recording(slot: Slot, fleet: Fleet) -> Fleet:
    seen = slot.record.initial_resources
    assert seen
    key = templates.recording_key(slot.record.group, slot.record.digests.hardware)
    known = fleet.recorded.get(key)
    smallest = known.smallest(seen) if known else seen
    return (
        fleet if smallest == known else replace(fleet, recorded={**fleet.recorded, key: smallest})
    )
