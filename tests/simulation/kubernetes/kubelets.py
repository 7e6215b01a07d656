"""Each machine's kubelet, and the controller that notices when one falls silent."""

import base64
import random
import time
from datetime import datetime

from cloudprovider.sdk import MachineState, MiB
from tests.simulation.engine import trace
from tests.simulation.engine.scheduler import scheduler
from tests.simulation.kubernetes import objects
from tests.simulation.kubernetes.objects import name_of

KERNEL_MEMORY = 128 * MiB
_NODE_MONITOR_GRACE = 40
_STATUS_REPORT_FREQUENCY = 5 * 60
_UNREACHABLE = "node.kubernetes.io/unreachable"


def node_status(size, boot_id):
    room = {"cpu": str(size.cpu), "memory": str(size.memory - KERNEL_MEMORY), "pods": "110"}
    room["ephemeral-storage"] = "18Gi"
    return {
        "capacity": room,
        "allocatable": room,
        "conditions": [{"type": "Ready", "status": "True"}],
        "nodeInfo": {"kubeletVersion": "v1.35.0", "bootID": boot_id},
    }


class Kubelets:
    def __init__(self, world):
        self._world, self._store = world, world.store
        self._heard_at, self._reported = {}, {}

    def restart_all(self):
        """As an administrator does after restoring etcd."""
        self._reported.clear()
        for vm in self._world.hosts.vms():
            vm.registered = False

    def run(self):
        while True:
            scheduler.wait(random.uniform(0.5, 1.5))
            if scheduler.now < self._world.api_conditions.down_until:
                self._heard_at = dict.fromkeys(self._heard_at, scheduler.now)
                continue
            running = {vm.name for vm in self._world.hosts.vms() if self._report(vm)}
            self._watch_nodes()
            for pod in self._store.all("pods"):
                self._tend(pod, running)

    def _report(self, vm):
        """Returns whether its kubelet is at work."""
        if vm.state is not MachineState.RUNNING or scheduler.now < vm.kubelet_from:
            return False
        # A kubelet registers once. It does not bring back a Node that was deleted under it.
        if not (vm.registered or self._register(vm)):
            return False
        if (node := self._store.get("nodes", vm.name)) is None:
            return False
        self._heard_at[vm.name] = scheduler.now
        state = vm.guest_size, vm.boot_id
        reported, at = self._reported.get(vm.name, (None, 0))
        if reported != state or not objects.is_ready(node):
            self._reported[vm.name] = state, scheduler.now
            self._store.patch("nodes", node, objects.status_patch(node, node_status(*state)))
            objects.set_taint(self._store, vm.name, _UNREACHABLE, False)
            trace.note(f"Node {vm.name} is Ready with {vm.guest_size}")
        elif scheduler.now > at + _STATUS_REPORT_FREQUENCY:
            self._reported[vm.name] = state, scheduler.now
            ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": str(scheduler.now)}
            self._store.patch("nodes", node, objects.status_patch(node, {"conditions": [ready]}))
        return True

    def _register(self, vm):
        if vm.joined_at is None and vm.token and not self._is_valid(vm.token):
            return False
        if self._store.get("nodes", vm.name) is None:
            node = {
                "metadata": {"name": vm.name, "labels": {"kubernetes.io/hostname": vm.name}},
                "spec": {"providerID": vm.provider_id},
                "status": node_status(vm.guest_size, vm.boot_id),
            }
            if vm.system_uuid:
                node["spec"]["providerID"] = random.choice(("", f"k3s://{vm.name}"))
                node["status"]["nodeInfo"]["systemUUID"] = vm.system_uuid
            else:
                node["metadata"]["labels"]["hotnode/group"] = vm.group
            keys = [objects.BALLOON_TAINT] * vm.ballooned
            keys += [objects.STANDBY_TAINT] * self._world.standby.is_unseen(vm.name)
            if keys:
                node["spec"]["taints"] = [{"key": key, "effect": "NoSchedule"} for key in keys]
            self._store.add("nodes", node)
        vm.registered, vm.joined_at = True, vm.joined_at or scheduler.now
        return True

    def _is_valid(self, token):
        token_id, secret = token.split(".")
        stored = self._store.get("secrets", f"bootstrap-token-{token_id}", "kube-system")
        if stored is None:
            return False
        data = {key: base64.b64decode(value).decode() for key, value in stored["data"].items()}
        expires = datetime.fromisoformat(data["expiration"]).timestamp()
        return data["token-secret"] == secret and time.time() < expires

    def _watch_nodes(self):
        for node in self._store.all("nodes"):
            heard_at = self._heard_at.setdefault(name_of(node), scheduler.now)
            if scheduler.now > heard_at + _NODE_MONITOR_GRACE and objects.is_ready(node):
                unknown = [{"type": "Ready", "status": "Unknown"}]
                self._store.patch(
                    "nodes", node, objects.status_patch(node, {"conditions": unknown})
                )
                objects.set_taint(self._store, name_of(node), _UNREACHABLE, True)
                trace.note(f"Node {name_of(node)} is not Ready")

    def _tend(self, pod, running):
        store, node = self._store, pod["spec"].get("nodeName")
        if node is None:
            return
        if node not in running:
            if store.get("nodes", node) is None:
                store.remove("pods", pod)
        elif objects.is_terminating(pod):
            store.remove("pods", pod)
        elif objects.is_daemon(pod):
            self._allocate(pod, node)
        elif pod["status"]["phase"] == "Pending":
            store.patch("pods", pod, {"status": {"phase": "Running"}})

    def _allocate(self, pod, node):
        """Starts a balloon, or resizes it in place, if the node has the room."""
        (container,) = pod["spec"]["containers"]
        held = [{"name": container["name"], "resources": container["resources"]}]
        if pod["status"].get("containerStatuses") == held and "conditions" not in pod["status"]:
            return
        others = [other for other in objects.pods_on(self._store, node) if other is not pod]
        room = objects.free_room([self._store.get("nodes", node)], others)[node]
        if objects.amounts(container["resources"]["requests"]).fits_in(room):
            status = {"phase": "Running", "containerStatuses": held, "conditions": None}
        else:
            deferred = {"type": "PodResizePending", "status": "True", "reason": "Deferred"}
            status = {"conditions": [deferred]}
        self._store.patch("pods", pod, {"status": status})
