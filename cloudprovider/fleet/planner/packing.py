"""How many new nodes some pending pods would take. Where in doubt, more."""

from collections.abc import Iterable

from cloudprovider.fleet.nodes import Node
from cloudprovider.fleet.planner.matching import Matcher
from cloudprovider.fleet.planner.nodesets import members
from cloudprovider.fleet.planner.space import Space, demand
from cloudprovider.fleet.pods import Pod


def fits(pod: Pod, template: Node) -> bool:
    """Whether a pod could be bound to an empty node like this. Volumes are taken to follow it."""
    offered = template.resources.allocatable
    return (
        not pod.node
        and all(amount <= offered.get(name, 0) for name, amount in demand(pod).items())
        and bool(Matcher([template]).allowed(pod, {}))
    )


def nodes_needed(pods: Iterable[Pod], template: Node) -> int:
    """First fit, largest first, of those that fit. A pod with unmodelled rules takes a node."""
    offered = template.resources.allocatable
    fitting = [pod for pod in pods if fits(pod, template)]
    packed = [pod for pod in fitting if not (pod.needs.unmodelled or pod.repels)]

    def share(pod: Pod) -> float:
        return max(amount / offered[name] for name, amount in demand(pod).items())

    space, everyone, used = Space([offered] * len(packed), packed), (1 << len(packed)) - 1, 0
    for pod in sorted(packed, key=lambda pod: (-share(pod), str(pod))):
        options = space.with_ports_free(pod.ports, space.having(demand(pod), everyone))
        position = next(members(options))
        space.take(position, demand(pod))
        space.take_ports(position, pod.ports)
        used = max(used, position + 1)
    return used + len(fitting) - len(packed)
