import pytest

from cloudprovider.rpc.errors import UnsupportedError
from cloudprovider.rpc.generated import kubernetes_pb2 as k8s
from cloudprovider.sdk import GiB
from tests.support.sim import WORKERS
from tests.support.world import World

TWO_HOURS = {"startTimestamp": {"seconds": 100}, "endTimestamp": {"seconds": 7300}}


def node_price(world, **node):
    node = node or {"labels": {"hotnode/group": "workers"}}
    return world.client.call("PricingNodePrice", node=node, **TWO_HOURS).price


def pod_price(world, **requests):
    resources = {"requests": {name: {"string": text} for name, text in requests.items()}}
    pod = k8s.Pod(spec={"containers": [{"resources": resources}]}).SerializeToString()
    return world.client.call("PricingPodPrice", pod_bytes=pod, **TWO_HOURS).price


def test_with_no_rates_there_are_no_prices():
    for price in (node_price, pod_price):
        with pytest.raises(UnsupportedError):
            price(World())


def test_rates_cover_extended_resources():
    rates = {"cpu": 1, "memory": 0.25, "resources": {"nvidia.com/gpu": 10}}
    world = World(keys={"prices": rates}, resources={"nvidia.com/gpu": 1})
    assert node_price(world) == 2 * (2 + 1 + 10)
    assert pod_price(world, cpu="500m", memory="2Gi") == 2 * (0.5 + 0.5)


def test_a_groups_price_beats_its_backends_and_grows_with_the_machine():
    assert node_price(World(machine={"hourlyPrice": 5})) == 10
    world = World(hourlyPrice=3, machine={"hourlyPrice": 5})
    (slot,) = world.add()
    world.resize(slot, cpu=4, memory=8 * GiB)
    assert (node_price(world), node_price(world, providerID=slot.id)) == (6, 12)
    assert pod_price(world, cpu="1", memory="2Gi") == 3


def test_gpu_types_come_from_the_groups():
    gpu = WORKERS | {"resources": {"nvidia.com/gpu": 1}}
    groups = {"plain": WORKERS, "any": gpu, "named": gpu | {"labels": {"hotnode/gpu": "a100"}}}
    client = World(groups=groups).client
    assert client.call("GPULabel").label == "hotnode/gpu"
    assert set(client.call("GetAvailableGPUTypes").gpuTypes) == {"nvidia", "a100"}
    assert World().client.call("GPULabel").label == ""
