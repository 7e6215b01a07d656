from types import SimpleNamespace

import pytest

from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.resources import NodeResources
from cloudprovider.kube import KubeError, parse
from cloudprovider.lifecycle.evictions import Evictions


def pod(name):
    metadata = {"name": name, "namespace": "default", "uid": name}
    return parse.pod({"metadata": metadata, "spec": {"containers": []}, "status": {}})


def cluster_with(pods, evict):
    reads = {"fetch_node": lambda node: node, "fetch_pods_on": lambda _: list(pods)}
    return SimpleNamespace(is_current=True, evict=evict, **reads)


@pytest.mark.parametrize(
    ("refusal", "tried_at"),
    [
        (KubeError("a budget", 429, retry_after=10), [0, 10, 20]),
        (KubeError("a budget", 429), [0, 5, 10, 15, 20]),
        (KubeError("the namespace is terminating", 403), [0, 5, 10, 15, 20]),
    ],
)
def test_a_refused_eviction_waits_as_it_is_told_and_the_others_go_on(refusal, tried_at):
    pods, tries, second = [pod("guarded"), pod("free")], [], 0

    def evict(each):
        if each.name == "guarded":
            tries.append(second)
            raise refusal
        pods.remove(each)

    node = Node(name="n", resources=NodeResources({}, {}), unschedulable=True)
    kube = cluster_with(pods, evict)
    evictions = Evictions(SimpleNamespace(kube=kube, node_of=lambda _: node, now=lambda: second))
    for second in range(21):  # noqa: B007
        assert str(refusal) in evictions.advance(None, deadline=600)
        assert [each.name for each in pods] == ["guarded"]
    assert tries == tried_at


def test_a_pod_that_is_bound_just_after_the_cordon_is_evicted_too():
    pods, second = [], 100
    node = Node(name="n", resources=NodeResources({}, {}), unschedulable=True)
    kube = cluster_with(pods, pods.remove)
    evictions = Evictions(SimpleNamespace(kube=kube, node_of=lambda _: node, now=lambda: second))
    assert evictions.advance(None, deadline=600)
    pods.append(pod("late"))
    second += 1
    assert "late is stopping" in evictions.advance(None, deadline=600)
    second += 1
    assert evictions.advance(None, deadline=600) is None
