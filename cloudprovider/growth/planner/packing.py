"""How many new nodes some pending pods would take. Where in doubt, more."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.pods import Pod
from cloudprovider.fleet.k8s.selectors import Requirement
from cloudprovider.fleet.k8s.volumes import Volumes
from cloudprovider.growth.planner.matching import Matcher
from cloudprovider.growth.planner.nodesets import members
from cloudprovider.growth.planner.space import Space, demand


class NewNode(NamedTuple):
    """A group's next node, and what tells whether a pod's volumes could follow it there."""

    node: Node
    volumes: Volumes | None = None
    """None while they cannot be read. They are then taken to follow."""
    later_values: Callable[[str], Iterable[str | None]] = lambda _: [None]
    """What a label that the template lacks may come to be, as when a storage driver adds a zone."""


def fits(pod: Pod, template: NewNode) -> bool:
    """Whether an empty node like this could be launched for a pod, and would take it."""
    return (
        is_large_enough(template, pod)
        and not (pod.node or pod.expendable or pod.waits_for_volume)
        and bool(Matcher([template.node]).allowed(pod, {}))
        and _volumes_may_follow(pod, template)
    )


def is_large_enough(template: NewNode, pod: Pod) -> bool:
    offered = template.node.resources.allocatable
    return all(amount <= offered.get(name, 0) for name, amount in demand(pod).items())


def _volumes_may_follow(pod: Pod, template: NewNode) -> bool:
    if template.volumes is None:
        return True
    for name in pod.needs.all_claims:
        claim = template.volumes.claim(f"{pod.namespace}/{name}")
        if claim is None or claim.terminating:
            return False
        volume = template.volumes.volume(claim.volume)
        for selector in volume.reachable_from if volume else ():
            if not any(all(_may_meet(each, template) for each in term) for term in selector):
                return False
    return True


def _may_meet(requirement: Requirement, template: NewNode) -> bool:
    if (value := template.node.labels.get(requirement.key)) is not None:
        return requirement.accepts(value)
    return any(map(requirement.accepts, template.later_values(requirement.key)))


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
