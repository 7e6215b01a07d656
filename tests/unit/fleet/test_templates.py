import json
from dataclasses import replace

import pytest

from cloudprovider.fleet import modes, templates
from cloudprovider.fleet.k8s.nodes import Node
from cloudprovider.fleet.k8s.resources import NodeResources, pod_requests
from cloudprovider.fleet.records import Resize, Step
from cloudprovider.sdk import GiB, KiB, MiB, Size
from tests.support.world import World

FIRST = NodeResources(
    {"cpu": 2000, "memory": 3900 * MiB, "pods": 110},
    {"cpu": 1900, "memory": 3800 * MiB, "pods": 110},
)


def test_a_template_has_all_that_the_scheduler_looks_at():
    world = World(
        disk="21Gi",
        labels={"pool": "a"},
        taints=[{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}],
        resources={"nvidia.com/gpu": 2},
        kubelet={
            "maxPods": 50,
            "systemReserved": {"cpu": "100m", "memory": "256Mi", "ephemeral-storage": "1Gi"},
            "kubeReserved": {"cpu": "50m", "memory": "1Gi"},
            "evictionHard": {"memory.available": "200Mi", "nodefs.available": "2Gi"},
        },
    )
    node, resources = world.client.template("workers"), world.client.template_resources("workers")
    assert dict(node.metadata.labels) == {
        "pool": "a",
        "hotnode/group": "workers",
        "hotnode/gpu": "nvidia",
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/hostname": node.metadata.name,
    }
    assert [(t.key, t.value, t.effect) for t in node.spec.taints] == [
        ("dedicated", "batch", "NoSchedule")
    ]
    assert [(c.type, c.status) for c in node.status.conditions] == [("Ready", "True")]
    whole = {"pods": 50, "nvidia.com/gpu": 2}
    assert resources.capacity == {
        "cpu": 2000,
        "memory": 3813 * MiB,
        "ephemeral-storage": 18 * GiB,
        **whole,
    }
    assert resources.allocatable == {
        "cpu": 1850,
        "memory": 2333 * MiB,
        "ephemeral-storage": 15 * GiB,
        **whole,
    }


@pytest.mark.parametrize(
    ("gibs", "mem_total"),
    [(1, 929_544), (2, 1_960_200), (4, 4_021_500), (8, 8_144_108), (16, 16_389_320)],
)
def test_the_estimate_is_below_what_real_guests_report_and_not_far_below(gibs, mem_total):
    estimated = World(memory=f"{gibs}Gi").client.template_resources("workers").capacity["memory"]
    assert 0.9 * mem_total * KiB < estimated <= mem_total * KiB


def test_reservations_beyond_the_machine_give_zero_and_not_less():
    world = World(kubelet={"kubeReserved": {"memory": "8Gi"}})
    assert world.client.template_resources("workers").allocatable["memory"] == 0


@pytest.fixture
def record():
    return World().add()[0].record


def test_kubelets_own_initial_capacity_is_honoured(record):
    annotations = {
        "resize.node.kubernetes.io/initial-capacity": json.dumps({"cpu": "2", "memory": "3900Mi"})
    }
    grown = Node(
        name="n", resources=FIRST.plus({"cpu": 4000, "memory": GiB}), annotations=annotations
    )
    assert templates.initial_resources(record, grown) == FIRST


@pytest.mark.parametrize("junk", ["", "[]", "{", '{"cpu": "lots"}', '{"format": 1, "capacity": 3}'])
def test_an_unreadable_annotation_is_ignored(record, junk):
    keys = ("hotnode/initial-resources", "resize.node.kubernetes.io/initial-capacity")
    node = Node(name="n", resources=FIRST, annotations=dict.fromkeys(keys, junk))
    assert templates.initial_resources(record, node) == FIRST


def test_a_node_first_seen_after_it_grew_is_recorded_without_the_growth(record):
    node = Node(name="n", resources=FIRST.plus({"cpu": 1000, "memory": GiB}))
    assert templates.initial_resources(record.revised(wanted=Size(3, 5 * GiB)), node) == FIRST


def test_recording_waits_until_kubelet_has_looked_at_its_disk(record):
    assert templates.initial_resources(record, Node(name="n", resources=FIRST, ready=False)) is None


@pytest.mark.parametrize(
    ("cpu", "extra_mib", "shown"),
    [
        pytest.param(2000, 12288, True, id="all of it"),
        pytest.param(2000, 12288 - 200, True, id="less the kernel's share after a reboot"),
        pytest.param(2000, 12160, False, id="still the previous size"),
        pytest.param(2000, 11000, False, id="part of it"),
        pytest.param(3000, 12288, False, id="another CPU count"),
    ],
)
def test_a_resize_is_done_only_when_the_node_shows_it(record, cpu, extra_mib, shown):
    before = (2000, (3900 + 12160) * MiB)
    resize = Resize(
        id=2, step=Step.CONFIRM, deadline=0, previous=Size(2, 16 * GiB - 128 * MiB), shown=before
    )
    record = replace(record, initial_resources=FIRST, wanted=Size(2, 16 * GiB), resize=resize)
    node = Node(name="n", resources=FIRST.plus({"cpu": cpu - 2000, "memory": extra_mib * MiB}))
    assert modes.of(record).shows_wanted(record, node, None) is shown


def test_a_pods_requests_are_counted_as_the_scheduler_does():
    init = [({"cpu": 100}, True), ({"cpu": 900, "memory": 1}, False), ({"cpu": 200}, True)]
    containers = [{"cpu": 300, "memory": 5}, {"cpu": 100}]
    assert pod_requests(containers, init, {}, {"cpu": 10}) == {"cpu": 1010, "memory": 5}
    assert pod_requests(containers, init, {"cpu": 2000}, {"cpu": 10}) == {"cpu": 2010, "memory": 5}


@pytest.mark.parametrize(
    ("resources", "label"),
    [
        ({"amd.com/gpu": 1}, "amd"),
        ({"nvidia.com/gpu": 0}, None),
        ({"nvidia.com/mig-1g.5gb": 7}, None),
        ({"example.com/gpu": 1}, None),
    ],
)
def test_only_a_gpu_that_the_autoscaler_will_see_gets_the_label(resources, label):
    assert (
        World(resources=resources).client.template("workers").metadata.labels.get("hotnode/gpu")
        == label
    )


@pytest.mark.parametrize("change", [{"cpu": 4}, {"labels": {"pool": "b"}}])
def test_an_emptied_group_that_changes_is_hidden_to_clear_the_autoscalers_copy(change):
    world = World()
    (slot,) = world.add()
    world.client.refresh().delete("workers", slot.id)

    def listed():
        return ["workers" in world.run(1).client.refresh().groups() for _ in range(4)]

    world.run()
    assert listed() == [True] * 4
    world.groups["workers"] |= change
    world.restart()
    assert listed() == [False, False, True, True]
