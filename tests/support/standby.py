"""A site with a pool of sleepers."""

from tests.support.waiting import until

STANDBY_TAINT = "hotnode/standby"
# More than half of a node.
LARGE = "1500m"


def pool(count=2, **keys):
    return {"standby": {"count": count, "settle": "100ms", **keys}}


def asleep(provider, cluster, count):
    """Their names, once their Nodes show it too."""
    names = sorted(machine["name"] for machine in provider.wait_for(count, "standby"))
    until(lambda: cluster.ready_nodes().keys().isdisjoint(names), "their Nodes to fall silent")
    return names


def is_suspended(node):
    conditions = node["status"]["conditions"]
    return any((c["type"], c["status"]) == ("Suspended", "True") for c in conditions)


def launches(provider):
    return provider.log().count("] creating")
