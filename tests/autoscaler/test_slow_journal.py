import pytest

from cloudprovider.rpc.generated import admin_pb2
from tests.support.cluster import NODES
from tests.support.slow_journal import SlowJournal
from tests.support.waiting import until

PODS = ("a", "b", "c")
KEEP_OFF = {"key": "ballast", "effect": "NoSchedule"}


@pytest.fixture
def journal(cluster, tmp_path):
    with SlowJournal(cluster, tmp_path) as journal:
        yield journal


def test_a_scale_up_that_a_slow_journal_holds_up_is_not_doubled(journal, world, cluster):
    # Scale-down would hide any machines too many.
    world.start({"scale-down-unneeded-time": "1h", "cores-total": "0:64"}, first={}, second={})
    provider, autoscaler = world.provider, world.autoscaler
    provider.config["kubernetes"] = journal.kubernetes
    provider.restart()
    # It uses up the cores, so its removal sets off one scale-up for all of the pods.
    cluster.create_node("ballast", "other://1", cpu=64, taints=[KEEP_OFF])
    world.loops(1)
    for pod in PODS:
        cluster.create_pod(pod, cpu="1500m")
    for pod in PODS:
        world.wait_for_refusal(pod)

    # One such write fits in the autoscaler's 5 s, and two do not.
    journal.delay = 2.9
    other = provider.admin.Pause.future(admin_pb2.PauseRequest(deletions=True), timeout=60)
    journal.wait_for_a_write()
    cluster.api.delete(f"{NODES}/ballast")
    until(lambda: autoscaler.metric("failed_scale_ups_total") or world.nodes_asked_for)
    journal.recover()
    other.result()

    nodes = {world.node_of(pod) for pod in PODS}
    world.loops(2)
    assert provider.machines().keys() == world.sim.machines().keys() == nodes
    assert world.nodes_asked_for == len(nodes) == 3
