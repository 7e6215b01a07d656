"""Reading and changing Nodes and pods."""

import functools

from cloudprovider.sdk import Size
from cloudprovider.sdk.units import parse_quantity

NOTHING = Size(0, 0)
BALLOON_TAINT = "startup-taint.cluster-autoscaler.kubernetes.io/hotnode-balloon"
STANDBY_TAINT = "hotnode/standby"


@functools.cache
def _size(cpu, memory):
    return Size(int(parse_quantity(cpu) * 1000), int(parse_quantity(memory)))


def amounts(resources):
    """As a Size whose CPU is in millicores."""
    return _size(resources.get("cpu", "0"), resources.get("memory", "0"))


def in_millicores(size):
    return Size(size.cpu * 1000, size.memory)


def name_of(item):
    return item["metadata"]["name"]


def requests_of(pod):
    """During a resize, the larger of what it asks for and what it holds."""
    asked = amounts(pod["spec"]["containers"][0]["resources"]["requests"])
    held = pod["status"].get("containerStatuses")
    return asked.at_least(amounts(held[0]["resources"]["requests"])) if held else asked


def is_daemon(pod):
    return "ownerReferences" in pod["metadata"]


def is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def _holds(condition, node):
    conditions = node["status"]["conditions"]
    return any((each["type"], each["status"]) == (condition, "True") for each in conditions)


is_ready = functools.partial(_holds, "Ready")
is_suspended = functools.partial(_holds, "Suspended")


def status_patch(node, status):
    """A merge patch that keeps the conditions of other types, as a strategic one does."""
    conditions = (*node["status"].get("conditions", ()), *status["conditions"])
    return {"status": status | {"conditions": list({c["type"]: c for c in conditions}.values())}}


def taints_of(node):
    return [taint["key"] for taint in node["spec"].get("taints", ())]


def is_open(node):
    return is_ready(node) and not (node["spec"].get("taints") or node["spec"].get("unschedulable"))


def set_taint(store, name, key, present):
    node = store.get("nodes", name)
    if node and (key in taints_of(node)) != present:
        taints = [taint for taint in node["spec"].get("taints", ()) if taint["key"] != key]
        taints += [{"key": key, "effect": "NoSchedule"}] * present
        store.patch("nodes", node, {"spec": {"taints": taints or None}})


def pods_on(store, node_name):
    return [pod for pod in store.all("pods") if pod["spec"].get("nodeName") == node_name]


def free_room(nodes, pods):
    room = {name_of(node): amounts(node["status"]["allocatable"]) for node in nodes}
    for pod in pods:
        if (node := pod["spec"].get("nodeName")) in room:
            room[node] -= requests_of(pod)
    return room
