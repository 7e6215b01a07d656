"""The present code takes over from release 0.1.0, which was killed in mid-launch and mid-resize."""

import os
from collections import Counter

import pytest

from cloudprovider.sdk import GiB, MachineState, Size
from tests.support import old_release
from tests.support.balloons import inflation
from tests.support.provider import Provider
from tests.support.waiting import until


def test_it_finishes_what_the_old_release_was_recorded_to_leave(site):
    take_over(site, **old_release.restore(site, old_release.RECORDING.read_text()))


@pytest.mark.skipif(
    not os.environ.get(old_release.VARIABLE),
    reason=f"needs {old_release.VARIABLE}, a directory with the source of release 0.1.0",
)
def test_it_finishes_what_the_old_release_leaves(site):
    work = old_release.kill_at_work(site, os.environ[old_release.VARIABLE])
    if os.environ.get("HOTNODE_RECORD"):
        old_release.RECORDING.write_text(old_release.record(site, work))
    take_over(site, **work)


def take_over(site, groups, machines):
    cluster = site.cluster
    resizing = [name for name, m in machines.items() if m["at"] in ("plug", "confirm")]
    assert_half_done(site, machines, resizing)
    nodes_before, boots_before = node_uids(cluster), boots(site)

    provider = Provider(site.directory, old_release.config(site, groups))
    site.provider, site.client = site.stack.enter_context(provider), provider.client
    assert provider.machines().keys() == machines.keys()
    for name in (name for name in resizing if machines[name]["at"] == "confirm"):
        assert site.machine(name)["state"] == "resizing", "its Node does not show it yet"
    for name in machines:
        site.kubelets.set(name, join=True, follow_resizes=True)

    provider.wait_for(len(machines))
    assert [site.outcome(name)["state"] for name in resizing] == ["done"] * len(resizing)
    until(lambda: not cluster.tokens(), "the tokens to go")
    until(lambda: not any(map(site.taints, machines)), "the taints to go")
    assert provider.machines().keys() == site.sim.machines().keys() == machines.keys()
    assert cluster.ready_nodes().keys() == machines.keys()
    assert nodes_before.items() <= node_uids(cluster).items()
    for name, expected in machines.items():
        assert_finished(site, name, expected)
    status = provider.status()
    assert (status["warnings"], status["failures"]) == ([], [])
    assert_left_alone(site, boots_before)


def assert_left_alone(site, boots_before):
    """With the old config, not even a broken or an outdated machine is replaced or restarted."""
    names, broken = site.sim.machines().keys(), min(boots_before)
    site.kubelets.set(join=True)
    site.kubelets.set(broken, ready=False)
    site.event("Unhealthy", broken)
    site.reconfigure(labels={"version": "next"})
    until(lambda: any(machine["outdated"] for machine in site.provider.machines().values()))
    site.barrier()
    assert site.sim.machines().keys() == names
    assert boots_before.items() <= boots(site).items()
    assert not any("upkeep" in machine for machine in site.provider.machines().values())


def boots(site):
    running = (m for m in site.sim.machines().values() if m.state is MachineState.RUNNING)
    return {machine.name: machine.boots for machine in running}


def node_uids(cluster):
    return {name: node["metadata"]["uid"] for name, node in cluster.nodes().items()}


def assert_half_done(site, machines, resizing):
    """Or the takeover would have nothing to prove."""
    made = site.sim.machines()
    launching = machines.keys() - site.cluster.nodes().keys()
    stages = Counter(made[name].state if name in made else None for name in launching)
    assert stages == {None: 1, MachineState.INCOMPLETE: 1, MachineState.RUNNING: 2}
    assert len(site.cluster.tokens()) == len(launching)
    assert Counter(machines[name]["at"] for name in resizing) == {"plug": 3, "confirm": 3}
    # All but the balloon's growth.
    assert sum("hotnode/resizing" in site.taints(name) for name in resizing) == 5


def assert_finished(site, name, expected):
    size, machine = Size(expected["cpu"], expected["memory"]), site.machine(name)
    assert (machine["outdated"], machine["lastError"], machine["node"]) == (False, "", name)
    assert (site.sim.machines()[name].host, site.size_of(name)) == (expected["host"], size)
    if expected["group"] == "ballooned":
        assert inflation(site.cluster, name) == (8 - size.cpu, 16 - size.memory // GiB)
    else:
        assert site.cluster.node(name)["status"]["capacity"]["cpu"] == str(size.cpu)
    group = expected["group"] + ("" if size == old_release.SMALL else ".resized")
    until(lambda: site.client.refresh().group_of(machine["providerId"]) == group, group)
