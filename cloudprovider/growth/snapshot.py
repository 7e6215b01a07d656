"""The cluster as the growth planner needs it: nodes that may grow, and nodes on their way."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice

from cloudprovider.fleet import balloons, templates
from cloudprovider.fleet.errors import RefusalError
from cloudprovider.fleet.k8s import taints
from cloudprovider.fleet.k8s.names import RESIZING_TAINT, STANDBY_TAINT
from cloudprovider.fleet.k8s.nodes import NOT_READY_TAINT, UNREACHABLE_TAINT, Node, NodeTaint
from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.resources import Amounts, total
from cloudprovider.fleet.k8s.volumes import Volumes
from cloudprovider.fleet.placement import free_room, new_record
from cloudprovider.fleet.settings.groups import Group
from cloudprovider.fleet.slots import WHOLE_MACHINE, Reservation, Slot
from cloudprovider.fleet.state import Fleet
from cloudprovider.growth import limits, planner, reservations
from cloudprovider.kube import Cluster, PodSnapshot
from cloudprovider.resize import admission
from cloudprovider.resize.steps import takes_room_away
from cloudprovider.runtime.context import Context

# Otherwise a Deployment's replacement pods would try a broken node again and again.
_REST_AFTER_FAILURE = 5 * 60
_PASSING_TAINTS = (
    RESIZING_TAINT,
    STANDBY_TAINT,
    NOT_READY_TAINT,
    UNREACHABLE_TAINT,
    taints.SHUTDOWN_TAINT,
)
FLOOD = 200
"""IncreaseSize looks at no more stuck pods than this, because other writes wait for it."""


class GrowthSnapshot:
    """Worked out lazily from one Fleet and one instant's pods. Make a new one for each decision."""

    def __init__(self, context: Context, kube: Cluster, fleet: Fleet) -> None:
        self._context, self._kube, self._fleet = context, kube, fleet
        self._templates: dict[str, planner.NewNode] = {}
        self._planned: list[planner.Fit] = []

    @cached_property
    def _pods(self) -> PodSnapshot:
        return PodSnapshot(self._kube.pods)

    @property
    def stuck(self) -> list[Pod]:
        return self._pods.stuck

    @cached_property
    def _unreserved(self) -> list[Pod]:
        return [pod for pod in self.stuck if pod.uid not in self._fleet.reservations]

    @cached_property
    def wanting_growth(self) -> list[Pod]:
        """Stuck pods that have no reservation, were not given up on, and await no new node."""
        return [pod for pod in self.unserved() if pod.uid not in self._fleet.given_up]

    def wants_growth(self, pod: Pod) -> bool:
        return any(each.uid == pod.uid for each in self.wanting_growth)

    def unserved(self, also: Sequence[Pod] = ()) -> list[Pod]:
        """Of the pods with no reservation, and then of `also`, those that no new node takes."""
        free = sorted(self._unreserved, key=lambda pod: pod.uid not in self._fleet.given_up)
        return self._not_awaiting([*free, *also], self.upcoming)

    def plan(self, volumes: Volumes) -> planner.Plan:
        """`fitting_on` then takes its pods for placed."""
        fleet, candidates = self._fleet, self.candidates
        given = candidates, free_room(fleet), volumes, self._around(candidates)
        whole = planner.plan(self.wanting_growth, *given, limits.allowance(fleet))
        plan = reservations.within_bounds(fleet, whole)
        grown_for = (planner.Fit(pod, each.machine) for each in plan.growths for pod in each.pods)
        self._planned = [*plan.fitting, *grown_for]
        return plan

    def left_out_of(self, plan: planner.Plan) -> list[Pod]:
        """The pods that want growth and get none."""
        placed = {fit.pod.uid for fit in plan.fitting}
        placed |= {pod.uid for growth in plan.growths for pod in growth.pods}
        return [pod for pod in self.wanting_growth if pod.uid not in placed]

    def fitting_on(self, sleepers: Sequence[Slot], pods: Sequence[Pod]) -> Sequence[planner.Fit]:
        """Where the scheduler would put these pods if the sleepers woke, filling one at a time."""
        if (volumes := self._kube.volumes()) is None:
            return ()
        nodes = ((slot, self._context.node_of(slot)) for slot in sleepers)
        awake = [self._candidate(slot, node, []) for slot, node in nodes if node]
        around = self._around(awake, also=self._planned)
        return planner.plan(pods, awake, {}, volumes, around, planner.Allowance(nodes=0)).fitting

    def why_not(self, pod: Pod, volumes: Volumes) -> Sequence[str]:
        around = self._around(self.candidates)
        return planner.explain(pod, self.candidates, free_room(self._fleet), volumes, around)

    def _around(
        self, candidates: Sequence[planner.Candidate], also: Sequence[planner.Fit] = ()
    ) -> planner.Surroundings:
        """All other Nodes, with the pods that they have or are about to get."""
        coming = defaultdict[str, list[Pod]](list)
        reserved = ((pod, name) for name, pods in self._reserved_on.items() for pod in pods)
        for pod, machine in (*reserved, *also):
            slot = None if pod.node else self._fleet.slots.get(machine)
            if slot and (node := self._context.node_of(slot)):
                coming[node.name].append(pod)
        known = {each.node.name for each in candidates}
        nodes = [node for node in self._kube.nodes.all() if node.name not in known]
        pods_on = [self._pods.on(node) + coming.get(node.name, []) for node in nodes]
        return planner.Surroundings(nodes, pods_on, self._kube.extras.namespaces)

    @cached_property
    def _as_the_autoscaler_sees_it(self) -> planner.Surroundings:
        nodes = self._kube.nodes.all()
        pods_on = [self._pods.on(node) for node in nodes]
        return planner.Surroundings(nodes, pods_on, self._kube.extras.namespaces)

    def holding(self, added: Sequence[Slot]) -> list[Slot]:
        fleet, name = self._fleet, added[0].record.group
        if not ((reserved := reservations.naming(fleet, name)) and fleet.shape(name)):
            return list(added)
        stuck = (pod for pod in self._kube.stuck_pods() if pod.uid not in fleet.reservations)
        if len(free := list(islice(stuck, FLOOD + 1))) > FLOOD:
            return reservations.hold_in_a_flood(fleet, added)
        # Another group's node counts only for a pod that can surely use it.
        others = [pod for pod in free if not pod.is_plain]
        if plain := [pod for pod in free if pod.is_plain]:
            others += self._not_awaiting(plain, {**self.upcoming, name: 0})
        coming = sum(map(self._is_upcoming, fleet.members(name)))
        new = self._templates_of([name])
        for_others = planner.Backlog(others, new).nodes_needed(name, coming + len(added)) - coming
        for_reserved = self._nodes_for(reserved, new, name)
        return reservations.hold(fleet, added, for_reserved=for_reserved, for_others=for_others)

    def _nodes_for(
        self, reserved: Mapping[str, Reservation], new: planner.NewNodes, group: str
    ) -> int:
        """The autoscaler may have seen a pod wait that is bound by now, or gone."""
        found = (self._kube.pods.get(each.pod) for each in reserved.values())
        pods = [pod for pod in found if pod and pod.uid in reserved]
        return planner.nodes_for(pods, new, group, len(pods)) + len(reserved) - len(pods)

    def _not_awaiting(self, pods: list[Pod], upcoming: Mapping[str, int]) -> list[Pod]:
        if not (pods and (groups := [name for name in self._fleet.groups if upcoming.get(name)])):
            return pods
        return reservations.not_awaiting_nodes(pods, self._templates_of(groups), upcoming)

    @cached_property
    def upcoming(self) -> Counter[str]:
        return Counter(s.record.group for s in self._fleet.slots.values() if self._is_upcoming(s))

    def _is_upcoming(self, slot: Slot) -> bool:
        group = self._fleet.groups.get(slot.record.group)
        if not group or slot.failure or slot.leaving or (slot.launch and slot.launch.held):
            return False
        if slot.record.standby or slot.name in self._spoken_for:
            return False
        if slot.waking:
            node = self._context.node_of(slot)
            return not (node and self._has_started(node))
        if not slot.record.joined:
            return not slot.record.adopted
        node = self._context.node_of(slot) if self._is_new(slot) else None
        # One that was healthy and has failed since is not on its way, however new.
        return node is not None and not (self._has_started(node) or slot.health.problem)

    def _has_started(self, node: Node) -> bool:
        declared = self._fleet.growth.startup_taints
        return node.is_open and not any(taints.is_for_startup(t.key, declared) for t in node.taints)

    @cached_property
    def _spoken_for(self) -> set[str]:
        """The machines on their way whose room is counted pod by pod."""
        whole = (r for r in self._fleet.reservations.values() if r.resize == WHOLE_MACHINE)
        return {reservation.machine for reservation in whole}

    def _is_new(self, slot: Slot) -> bool:
        group = self._fleet.groups.get(slot.record.group)
        if not group or slot.record.resized or slot.record.adopted:
            return False
        return self._context.now() < slot.launched_at + group.settings.join_timeout

    @cached_property
    def templates(self) -> planner.NewNodes:
        """Each group's next node, less what DaemonSets will take of it."""
        return self._templates_of(self._fleet.groups)

    def _templates_of(self, groups: Iterable[str]) -> planner.NewNodes:
        found = {name: new for name in groups if (new := self._template(name))}
        return planner.NewNodes(
            found, self._kube.volumes(), self._as_the_autoscaler_sees_it, self.stuck
        )

    def _template(self, name: str) -> planner.NewNode | None:
        group = self._fleet.groups[name]
        if name not in self._templates and (template := templates.template(self._fleet, group)):
            taken = {each: -amount for each, amount in self._taken_of_a_new_node(group).items()}
            declared = self._fleet.growth.startup_taints
            kept = (t for t in template.taints if not taints.is_left_off_templates(t.key, declared))
            node = Node(
                name=template.name,
                labels=template.labels,
                taints=tuple(NodeTaint(t.key, t.value, t.effect) for t in kept),
                resources=template.resources.plus(taken),
            )
            self._templates[name] = planner.NewNode(node, partial(self._values_in, name))
        return self._templates.get(name)

    def _values_in(self, group: str, label: str) -> set[str | None]:
        """What a group's nodes have for a label, but for their own names, which no new one gets."""
        nodes = filter(None, map(self._context.node_of, self._fleet.slots.in_group(group)))
        return {value for n in nodes if (value := n.labels.get(label)) != n.name} or {None}

    def _daemons(self, group: Group) -> Amounts:
        # The oldest node has had the most time to get its DaemonSets' pods.
        slots = sorted(self._fleet.members(group.name), key=lambda s: (s.record.created, s.name))
        node = next(filter(None, map(self._context.node_of, slots)), None)
        pods = self._kube.pods_on(node) if node else []
        requests = [pod.requests for pod in pods if pod.stays_with_node]
        return total(requests)

    def _taken_of_a_new_node(self, group: Group) -> Amounts:
        if not group.settings.balloons:
            return self._daemons(group)
        balloon = balloons.wanted_requests(new_record(self._fleet, group, 0))
        return total([self._daemons(group), balloon])

    @cached_property
    def _reserved_on(self) -> dict[str, list[Pod]]:
        """The stuck pods that have a reservation, by its machine."""
        reserved: dict[str, list[Pod]] = {}
        for pod in self.stuck:
            if reservation := self._fleet.reservations.get(pod.uid):
                reserved.setdefault(reservation.machine, []).append(pod)
        return reserved

    @cached_property
    def candidates(self) -> list[planner.Candidate]:
        """Nodes that grow, and new ones, whose pods the scheduler may be about to bind."""
        return [
            self._candidate(slot, node, self._reserved_on.get(slot.name, []))
            for slot in self._fleet.slots.values()
            if slot.record.initial_resources and not (slot.leaving or slot.record.standby)
            if slot.record.group in self._growing_groups or self._is_new(slot)
            if (node := self._context.node_of(slot))
        ]

    @property
    def has_growing_nodes(self) -> bool:
        slots = (self._fleet.slots[each.machine] for each in self.candidates)
        return any(slot.record.group in self._growing_groups for slot in slots)

    @cached_property
    def _growing_groups(self) -> set[str]:
        return {name for name, group in self._fleet.groups.items() if group.settings.grows}

    def _candidate(self, slot: Slot, node: Node, reserved_for: list[Pod]) -> planner.Candidate:
        record, obstacle = slot.record, ""
        largest, step = record.wanted, 1
        try:
            bounds = admission.limits_of(
                self._fleet, slot, admission.policy_for(self._fleet, slot, node)
            )
            largest, step, obstacle = bounds.largest, bounds.memory_step, self._doubt(slot, node)
        except RefusalError as refusal:
            obstacle = str(refusal).replace(slot.name, "it")
        if record.group not in self._growing_groups:
            obstacle = "its group has no resize.auto"
        allocatable = node.resources.allocatable
        if record.resize or slot.mode.has_balloon:
            allocatable = slot.mode.allocatable_at(record, node, record.wanted)
        if record.standby or slot.waking:
            allocatable = total([allocatable, self._yet_to_start_on(node, record.group)])
        # Its pods may have been bound elsewhere, in the place of others that now need it.
        is_awaited = reserved_for or (slot.waking and slot.name in self._spoken_for)
        if (record.resize or record.standby or is_awaited) and not takes_room_away(slot):
            # It is closed, and perhaps NotReady, for a moment, but the room is still coming.
            lasting = tuple(taint for taint in node.taints if not self._passes(taint.key, slot))
            node = replace(node, ready=True, taints=lasting)
        return planner.Candidate(
            machine=slot.name,
            host=(slot.backend, slot.host or ""),
            node=node,
            pods=self._pods.on(node),
            size=record.wanted,
            largest=largest,
            memory_step=step,
            allocatable=allocatable,
            reserved_for=reserved_for,
            obstacle=obstacle,
        )

    def _passes(self, taint: str, slot: Slot) -> bool:
        is_starting = bool(slot.record.standby or slot.waking)
        declared = self._fleet.growth.startup_taints
        return taint in _PASSING_TAINTS or (is_starting and taints.is_for_startup(taint, declared))

    def _yet_to_start_on(self, node: Node, group: str) -> Amounts:
        """As a negative amount: the DaemonSets' pods that our taint has kept off a sleeper."""
        there = total(pod.requests for pod in self._pods.on(node) if pod.stays_with_node)
        due = self._daemons(self._fleet.groups[group]) if group in self._fleet.groups else {}
        return {name: min(there.get(name, 0) - amount, 0) for name, amount in due.items()}

    def _doubt(self, slot: Slot, node: Node) -> str:
        outcome = slot.outcome
        if outcome and outcome.error and self._context.now() < outcome.at + _REST_AFTER_FAILURE:
            return "its last resize failed"
        if (slot.backend, slot.host) in self._fleet.cordons and not slot.record.resize:
            return "its host is cordoned"
        if slot.record.resized and not slot.mode.shows_wanted(
            slot.record, node, self._context.balloon_of(slot)
        ):
            return "its Node does not show the size that it has"
        return limits.why_resting(self._fleet, slot, self._context.now())
