"""Thousands of sim machines with Nodes and Pods on a real API server, as if long settled."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from cloudprovider import config
from cloudprovider.fleet import records, templates
from cloudprovider.fleet.k8s.resources import NodeResources, format_amounts
from cloudprovider.fleet.placement import new_record
from cloudprovider.fleet.slots import slot_id
from cloudprovider.fleet.state import Fleet
from cloudprovider.sdk import GiB, MachineState
from providers.sim.stored import Stored
from tests.bench.shape import node_labels
from tests.support.cluster import NODES, PODS, pod_spec

PODS_PER_NODE = 5
_ROOM = {"cpu": 2000, "memory": 3 * GiB, "ephemeral-storage": 18 * GiB, "pods": 110}
_RESOURCES = NodeResources(_ROOM, _ROOM)


def node_of(number):
    """The name, provider ID, labels and annotations that the autoscaler would send."""
    name = f"workers-{number:08}"
    annotations = {
        "hotnode/initial-resources": templates.annotation(_RESOURCES),
        "node.alpha.kubernetes.io/ttl": "0",
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
    }
    return {
        "name": name,
        "providerID": slot_id("test", name),
        "labels": node_labels(name),
        "annotations": annotations,
    }


def populate(config_file, sim, api, numbers):
    group = config.load(config_file).groups["workers"]
    record = new_record(Fleet(cluster="test", groups={}), group, 0)
    record = replace(record, joined=True, initial_resources=_RESOURCES)

    def add(number):
        node, room = node_of(number), format_amounts(_ROOM)
        sim.store.put(
            Stored(
                cluster="test",
                group="workers",
                name=node["name"],
                provider_id=node["providerID"],
                host="sim",
                state=MachineState.RUNNING,
                size=record.initial,
                boot_size=record.initial,
                ceiling=record.ceiling,
                disk=20 * GiB,
                record=records.encode(replace(record, created=number)),
                user_data="",
            )
        )
        ready = [{"type": "Ready", "status": "True"}]
        body = {
            "metadata": {key: node[key] for key in ("name", "labels", "annotations")},
            "spec": {"providerID": node["providerID"]},
            "status": {"capacity": room, "allocatable": room, "conditions": ready},
        }
        api.create(NODES, body)
        for pod in range(PODS_PER_NODE):
            metadata = {"name": f"app-{pod}-{number}", "labels": {"app": f"app-{pod}"}}
            api.create(PODS, {"metadata": metadata, "spec": pod_spec(nodeName=node["name"])})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, numbers))
