"""Short ways to put cases to the planner. CPUs and GiB are plain numbers."""

from dataclasses import replace

from cloudprovider.fleet.k8s.nodes import Node, NodeTaint
from cloudprovider.fleet.k8s.pods import Needs, PendingResize, Pod
from cloudprovider.fleet.k8s.resources import NodeResources, amounts_of, largest
from cloudprovider.fleet.k8s.selectors import AffinityTerm, PodSelector, Requirement, Spread
from cloudprovider.growth.planner import (
    Allowance,
    Candidate,
    Plan,
    Surroundings,
    Volumes,
    explain,
    plan,
)
from cloudprovider.sdk import GiB, Size

HOST = ("kvm", "one")
SIZE, LARGEST = Size(2, 4 * GiB), Size(8, 16 * GiB)
TEAM = NodeTaint("team", "a", "NoSchedule")


def amounts(cpu, memory=0):
    return {"cpu": round(cpu * 1000), "memory": int(memory * GiB)}


def one_of(key, *values):
    return Requirement(key, "In", frozenset(values))


def app(name):
    return PodSelector((one_of("app", name),), frozenset(["default"]))


def near(name, key="zone"):
    """As an affinity or an anti-affinity."""
    return (AffinityTerm(app(name), key),)


def spread(name, key="zone", **fields):
    return (Spread(app(name), key, **fields),)


def node(name="a", extra=(), size=SIZE, **fields):
    offered = {**amounts_of(size), "pods": 110, **dict(extra)}
    return Node(name=name, resources=NodeResources(offered, offered), **fields)


def machine(name="a", pods=(), size=SIZE, largest=LARGEST, host=HOST, **fields):
    own = {key: fields.pop(key) for key in ("reserved_for", "obstacle") if key in fields}
    its_node = node(name, size=size, **fields)
    return Candidate(
        machine=name,
        host=host,
        node=its_node,
        pods=[replace(pod, node=name, unschedulable=False) for pod in pods],
        size=size,
        largest=largest,
        memory_step=GiB // 2,
        allocatable=its_node.resources.allocatable,
        **own,
    )


def pod(cpu=3, memory=0, name="p", priority=0, ports=(), extra=(), **needs):
    own = {key: needs.pop(key) for key in ("labels", "claims", "repels", "spreads") if key in needs}
    return Pod(
        name=name,
        uid=name,
        requests=amounts(cpu, memory) | dict(extra),
        priority=priority,
        ports=ports,
        unschedulable=True,
        needs=Needs(**needs),
        **own,
    )


def burst(count, cpu, memory=0, **fields):
    return [pod(cpu, memory, f"p{number}", **fields) for number in range(count)]


def resizing(has, wants, name="r", deferred=True, refusal=""):
    resize = PendingResize(wanted=amounts(*wants), allocated=amounts(*has), refusal=refusal)
    requests = largest(resize.wanted, resize.allocated) if deferred else resize.allocated
    return Pod(name=name, node="a", requests=requests, resize=resize)


def around(*machines, namespaces=None):
    """As nodes that are not ours."""
    return Surroundings([m.node for m in machines], [m.pods for m in machines], namespaces)


def decide(pods, *machines, room=None, volumes=None, others=None, **allowance):
    """({machine: (CPUs, GiB, pod names)}, {fitting pod: machine})"""
    given = machines, {HOST: room} if room else {}, volumes or Volumes(), others or around()
    result = plan(pods, *given, Allowance(**allowance))
    grown = {
        each.machine: (each.size.cpu, each.size.memory / GiB, *sorted(p.name for p in each.pods))
        for each in result.growths
    }
    return grown, {each.pod.name: each.machine for each in result.fitting}


def why(subject, *machines, room=None, volumes=None, others=None):
    """Also checks that there are reasons exactly when the plan leaves the pod out."""
    given = machines, {HOST: room} if room else {}, volumes or Volumes(), others or around()
    reasons = explain(subject, *given)
    assert bool(reasons) == (plan([subject], *given) == Plan())
    return reasons
