"""cluster-autoscaler's loop, with its timers set short so that a run sees many scale-ups."""

import random
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from cloudprovider.rpc.generated import externalgrpc_pb2 as pb
from cloudprovider.rpc.generated import kubernetes_pb2 as k8s
from tests.simulation.actors.replicas import CallError, NoAnswerError
from tests.simulation.engine.scheduler import scheduler
from tests.simulation.kubernetes import objects
from tests.simulation.kubernetes.objects import name_of
from tests.simulation.kubernetes.server import delete_pod
from tests.simulation.site import SIZE
from tests.support.wire import DELETING

_SCAN_INTERVAL, _BACKOFF, _PROVISION_TIME, _UNNEEDED_TIME, _UNREADY_TIME = 5, 15, 100, 10, 30
_DELETION_TAINT = "ToBeDeletedByClusterAutoscaler"
_NO_SCALE_DOWN = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
_FAKE_NODE = "k8s.io/cluster-autoscaler/fake-node-reason"
_ROOM = objects.in_millicores(SIZE)


@dataclass
class Group:
    """What one loop has read of a node group."""

    id: str
    min_size: int
    max_size: int
    target: int
    instances: dict
    template: object
    nodes: list = field(default_factory=list)


def _ask(provider, method, **fields):
    request = getattr(pb, f"{method}Request")(**fields).SerializeToString()
    return getattr(pb, f"{method}Response").FromString(getattr(provider.service, method)(request))


def _read(nodes, provider):
    _ask(provider, "Refresh")
    # The provider's state moves on while a loop reads.
    scheduler.wait(0.1)
    groups = {}
    for group in _ask(provider, "NodeGroups").nodeGroups:
        ask = partial(_ask, provider, id=group.id)
        instances = {each.id: each.status for each in ask("NodeGroupNodes").instances}
        template = None
        if random.random() < 0.1:
            template = k8s.Node.FromString(ask("NodeGroupTemplateNodeInfo").nodeBytes)
        target = ask("NodeGroupTargetSize").targetSize
        groups[group.id] = Group(
            group.id, group.minSize, group.maxSize, target, instances, template
        )
    for node in nodes:
        reference = {"providerID": node["spec"]["providerID"], "name": name_of(node)}
        if group := groups.get(_ask(provider, "NodeGroupForNode", node=reference).nodeGroup.id):
            group.nodes.append(node)
    return list(groups.values())


class Autoscaler:
    def __init__(self, world):
        self._world, self._store = world, world.store
        self._backed_off_until, self._scale_ups = {}, {}
        self._unregistered_since, self._unneeded_since = {}, {}
        self._removing = set()

    def run(self):
        while True:
            scheduler.wait(_SCAN_INTERVAL)
            if scheduler.now >= self._world.api_conditions.down_until:
                with suppress(CallError):
                    self._loop()

    def _loop(self):
        nodes, pods = self._store.all("nodes"), self._store.all("pods")
        try:
            groups = self._world.replicas.call(partial(_read, nodes))
        except CallError as error:
            if not isinstance(error, NoAnswerError):
                self._world.rules.after_failed_read(error)
            raise
        self._world.rules.after_reading(groups)
        for node in nodes:
            if name_of(node) not in self._removing:
                objects.set_taint(self._store, name_of(node), _DELETION_TAINT, False)
        self._remove_unregistered(groups, {node["spec"]["providerID"] for node in nodes})
        for group in groups:
            self._follow_scale_up(group)
        if not self._scale_up(groups, nodes, pods):
            self._scale_down(groups, pods)

    def _remove_unregistered(self, groups, registered):
        since, self._unregistered_since = self._unregistered_since, {}
        for group in groups:
            doomed = {}
            for instance, status in group.instances.items():
                if status.errorInfo.errorCode:
                    doomed[instance] = "create-error"
                    self._back_off(group)
                elif instance not in registered and status.instanceState != DELETING:
                    first = self._unregistered_since[instance] = since.get(instance, scheduler.now)
                    if scheduler.now > first + _PROVISION_TIME:
                        doomed[instance] = "unregistered"
            nodes = [
                {"providerID": instance, "name": instance, "annotations": {_FAKE_NODE: reason}}
                for instance, reason in doomed.items()
            ]
            if nodes:
                with suppress(CallError):
                    self._delete(group, nodes)

    def _follow_scale_up(self, group):
        increase, deadline = self._scale_ups.get(group.id, (0, 0))
        if group.target <= len(group.nodes):
            self._scale_ups.pop(group.id, None)
        elif increase and scheduler.now > deadline:
            self._back_off(group)
            work = self._calling("NodeGroupDecreaseTargetSize", id=group.id, delta=-increase)
            self._world.ledger.decrease(group.id, work)

    def _scale_up(self, groups, nodes, pods):
        """Returns whether any pod waits for a new node."""
        upcoming = sum(max(group.target - len(group.nodes), 0) for group in groups)
        room = [*objects.free_room(filter(objects.is_open, nodes), pods).values()]
        room += [_ROOM] * upcoming
        before, waiting = len(room), False
        for pod in pods:
            needs = objects.requests_of(pod)
            if "nodeName" not in pod["spec"] and needs.fits_in(_ROOM):
                waiting = True
                _pack(needs, room)
        options = [
            group
            for group in groups
            if group.target < group.max_size
            and scheduler.now >= self._backed_off_until.get(group.id, 0)
        ]
        if options and len(room) > before:
            self._increase(random.choice(options), len(room) - before)
        return waiting

    def _increase(self, group, wanted):
        delta = min(wanted, group.max_size - group.target)
        work = self._calling("NodeGroupIncreaseSize", id=group.id, delta=delta)
        try:
            self._world.ledger.add(group.id, delta, work)
        except CallError:
            self._back_off(group)
        else:
            earlier, _ = self._scale_ups.get(group.id, (0, 0))
            self._scale_ups[group.id] = earlier + delta, scheduler.now + _PROVISION_TIME

    def _back_off(self, group):
        self._backed_off_until[group.id] = scheduler.now + _BACKOFF
        self._scale_ups.pop(group.id, None)

    def _scale_down(self, groups, pods):
        busy = {pod["spec"].get("nodeName") for pod in pods if not objects.is_daemon(pod)}
        since, self._unneeded_since = self._unneeded_since, {}
        for group in groups:
            spare = group.target - group.min_size
            for node in group.nodes:
                name, ready = name_of(node), objects.is_ready(node)
                shielded = _NO_SCALE_DOWN in node["metadata"].get("annotations", ())
                if shielded or name in self._removing or (ready and name in busy):
                    continue
                first = self._unneeded_since[name] = since.get(name, scheduler.now)
                if spare > 0 and scheduler.now > first + (
                    _UNNEEDED_TIME if ready else _UNREADY_TIME
                ):
                    spare -= 1
                    self._removing.add(name)
                    scheduler.spawn(partial(self._remove, group, node))

    def _remove(self, group, node):
        name = name_of(node)
        objects.set_taint(self._store, name, _DELETION_TAINT, True)
        scheduler.wait(random.uniform(1, 5))
        for pod in objects.pods_on(self._store, name):
            if not objects.is_daemon(pod):
                delete_pod(self._store, pod)
        with suppress(CallError):
            self._delete(group, [{"providerID": node["spec"]["providerID"], "name": name}])
            scheduler.wait(60)
        self._removing.remove(name)

    def _delete(self, group, nodes):
        ledger = self._world.ledger
        names = [ledger.name_of(node["providerID"]) for node in nodes]
        ledger.delete(names, self._calling("NodeGroupDeleteNodes", id=group.id, nodes=nodes))

    def _calling(self, method, **fields):
        return lambda provider: _ask(provider, method, **fields)


def _pack(needs, room):
    """First fit, on one more node if need be."""
    for index, free in enumerate(room):
        if needs.fits_in(free):
            room[index] -= needs
            return
    room.append(_ROOM - needs)
