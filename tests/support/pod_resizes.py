"""How a simulated kubelet reports its containers, and answers an in-place resize."""

from cloudprovider.fleet.k8s.resources import parse_amounts, total


def container_statuses(pod):
    """As they are once the pod has what its spec asks for."""
    return [
        {
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "ready": True,
            "restartCount": 0,
            "state": {"running": {}},
            "resources": container.get("resources", {}),
            "allocatedResources": container.get("resources", {}).get("requests", {}),
        }
        for container in pod["spec"]["containers"]
    ]


def answer_resize(pod, neighbours, allocatable):
    """Return the change to the status of a running pod, or None if there is none."""
    conditions = pod["status"]["conditions"]
    others = [condition for condition in conditions if condition["type"] != "PodResizePending"]
    asked, room = _asked(pod), parse_amounts(allocatable)
    if asked == _held(pod):
        return {"conditions": others} if others != conditions else None
    with_neighbours = total([asked, *map(_held, neighbours)])
    if all(with_neighbours[name] <= room[name] for name in asked):
        return {"conditions": others, "containerStatuses": container_statuses(pod)}
    pending = {
        "type": "PodResizePending",
        "status": "True",
        "reason": "Deferred" if all(asked[name] <= room[name] for name in asked) else "Infeasible",
        "message": "Node didn't have enough capacity",
        "observedGeneration": pod["metadata"]["generation"],
    }
    known = any(pending.items() <= condition.items() for condition in conditions)
    return None if known else {"conditions": [*others, pending]}


def _asked(pod):
    return _sum(pod["spec"]["containers"])


def _held(pod):
    return _sum(pod["status"].get("containerStatuses") or pod["spec"]["containers"])


def _sum(containers):
    return total(
        parse_amounts(each.get("resources", {}).get("requests", {})) for each in containers
    )
