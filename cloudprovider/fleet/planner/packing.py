"""How many new nodes some pending pods would take. Where in doubt, more."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from cloudprovider.fleet.nodes import Node
from cloudprovider.fleet.planner.matching import Matcher
from cloudprovider.fleet.planner.nodesets import members
from cloudprovider.fleet.planner.space import Space, demand
from cloudprovider.fleet.pods import Pod
from cloudprovider.fleet.selectors import Requirement
from cloudprovider.fleet.volumes import Volumes


class NewNode(NamedTuple):
    """A group's next node, and what tells whether a pod's volumes could follow it there."""

    node: Node
    volumes: Volumes = Volumes()
    is_node_name: Callable[[str], bool] = lambda _: False


def fits(pod: Pod, template: NewNode) -> bool:
    """Whether a pod could be bound to an empty node like this."""
    offered = template.node.resources.allocatable
    return (
        not pod.node
        and all(amount <= offered.get(name, 0) for name, amount in demand(pod).items())
        and bool(Matcher([template.node]).allowed(pod, {}))
        and _volumes_may_follow(pod, template)
    )


def _volumes_may_follow(pod: Pod, template: NewNode) -> bool:
    names = (*pod.needs.claims, *pod.needs.ephemeral_claims)
    claims = (template.volumes.claim(f"{pod.namespace}/{name}") for name in names)
    volumes = (template.volumes.volume(claim.volume) for claim in claims if claim)
    return all(
        any(all(_may_meet(each, template) for each in term) for term in selector)
        for volume in volumes
        if volume
        for selector in volume.reachable_from
    )


def _may_meet(requirement: Requirement, template: NewNode) -> bool:
    """A storage driver labels a node later: with its zone or, for local disks, with its name."""
    if (value := template.node.labels.get(requirement.key)) is not None:
        return requirement.accepts(value)
    names_nodes = all(map(template.is_node_name, requirement.values))
    return not (requirement.operator == "In" and names_nodes)


def nodes_needed(pods: Iterable[Pod], template: NewNode) -> int:
    """First fit, largest first, of those that fit. A pod with unmodelled rules takes a node."""
    offered = template.node.resources.allocatable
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
