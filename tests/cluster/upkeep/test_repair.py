"""Unhealthy nodes: how they show, when they are repaired, and when they are not."""

import pytest

from cloudprovider.sdk import MachineState
from tests.support.cluster import NODES
from tests.support.waiting import until

SOON = {"after": "1s"}


def stop_kubelet(site, name):
    site.kubelets.set(name, ready=False)


def fill_disk(site, name):
    conditions = [{"type": kind, "status": "True"} for kind in ("Ready", "DiskPressure")]
    site.cluster.api.patch(f"{NODES}/{name}/status", {"status": {"conditions": conditions}})


def delete_node(site, name):
    site.cluster.api.delete(f"{NODES}/{name}")


def power_off(site, name):
    site.sim.change(name, state=MachineState.STOPPED)


HARMS = {
    stop_kubelet: ("notReady", "its Node is not Ready"),
    fill_disk: ("notReady", "its Node has DiskPressure"),
    delete_node: ("notReady", "its Node has been deleted"),
    power_off: ("stopped", "the machine is stopped"),
}


def test_with_repair_off_each_kind_of_harm_is_shown_and_nothing_is_touched(site):
    provider = site.start(site.config() | site.with_metrics())
    names = site.add(len(HARMS))
    for name, (harm, (state, problem)) in zip(names, HARMS.items(), strict=True):
        harm(site, name)
        until(lambda name=name, problem=problem: site.machine(name)["unhealthy"] == problem)
        assert (site.machine(name)["state"], site.machine(name)["lastError"]) == (state, problem)
        assert site.event("Unhealthy", name)["type"] == "Warning"
        assert problem in provider.cli("status").stdout
    assert site.metric('hotnode_unhealthy{group="workers"}') == len(HARMS)
    site.barrier()
    assert site.sim.machines().keys() == set(names)

    site.kubelets.set(names[0], ready=True)
    site.event("Recovered", names[0])
    assert site.machine(names[0])["state"] == "running"


@pytest.mark.parametrize("harm", HARMS)
def test_one_broken_node_of_five_is_replaced_even_at_max_size(site, cluster, harm):
    site.start(repair=SOON, maxSize=5)
    broken, *sound = site.add(5)
    harm(site, broken)
    new = site.successor_of(broken)
    assert site.sim.machines().keys() == cluster.ready_nodes().keys() == {new, *sound}
    assert site.client.refresh().target("workers") == 5
    assert "replacing it, because " in site.event("Replacing", broken)["message"]


def test_with_five_of_five_broken_the_brake_holds_and_status_says_why(site):
    provider = site.start(site.config(repair={"after": "5s"}) | site.with_metrics())
    names = site.add(5)
    provider.cli("pause")
    site.kubelets.set(ready=False)
    provider.wait_for(5, "notReady")
    provider.cli("resume")
    why = "5 of its 5 machines are unhealthy, and repair.maxUnhealthy is 20%"
    until(lambda: provider.warns_of(f"the repair brake holds in group workers: {why}"))
    assert why in " ".join(provider.cli("status").stdout.split())
    assert site.metric('hotnode_repair_braked{group="workers"}') == 1

    provider.restart()
    until(lambda: provider.warns_of(why))
    assert provider.machines().keys() == site.sim.machines().keys() == set(names)

    site.kubelets.set(names[0], ready=False)
    site.kubelets.set(ready=True)
    new = site.successor_of(names[0])
    assert site.sim.machines().keys() == {new, *names[1:]}
    assert not provider.warns_of("brake")


def test_the_brake_lets_a_group_of_one_be_repaired(site):
    site.start(repair=SOON)
    (name,) = site.add()
    stop_kubelet(site, name)
    new = site.successor_of(name)
    assert list(site.sim.machines()) == [new]


def test_a_restart_that_helps_saves_the_machine(site):
    site.start(repair={"after": "4s", "restartFirst": True})
    (name,) = site.add()
    power_off(site, name)
    site.event("Restarting", name)
    site.event("Recovered", name)
    site.barrier()
    assert list(site.sim.machines()) == [name]


def test_a_restart_that_does_not_help_is_made_once(site):
    site.start(repair=SOON | {"restartFirst": True})
    (name,) = site.add()
    site.kubelets.set("workers", join=False)
    before = site.sim.machines()[name].boots
    stop_kubelet(site, name)
    site.event("Replacing", name)
    assert site.sim.machines()[name].boots == before + 1
    site.kubelets.set("workers", join=True)
    site.successor_of(name)


def test_a_node_that_recovers_before_its_drain_is_kept(site):
    provider = site.start(repair=SOON)
    (name,) = site.add()
    site.kubelets.set("workers", join=False)
    stop_kubelet(site, name)
    provider.wait_for(1, "joining")
    site.kubelets.set(name, ready=True)
    site.event("DisruptionCancelled", name)
    until(lambda: list(site.sim.machines()) == list(provider.machines()) == [name])


def test_a_dead_node_goes_although_a_budget_guards_its_pod(site, cluster):
    site.start(repair=SOON, disruption={"drainTimeout": "3s"})
    (name,) = site.add()
    site.run_pod("guarded", labels={"app": "db"})
    cluster.create_budget("db", {"app": "db"}, minAvailable=1)
    stop_kubelet(site, name)
    site.successor_of(name)
    assert "it goes even so" in site.event("DrainFailed", name)["message"]


def test_nothing_is_repaired_on_a_host_that_does_not_answer(site):
    provider = site.start(repair=SOON, backend={"hosts": [{"name": "a"}, {"name": "b"}]})
    site.add(2)
    (name,) = (name for name, machine in provider.machines().items() if machine["host"] == "a")
    site.sim.faults({"effect": "tryAgain", "host": "a"})
    provider.wait_for(1, "unreachable")
    stop_kubelet(site, name)
    site.waits_for(name, "host a does not answer")
    site.barrier()
    assert len(provider.machines()) == 2
    site.sim.faults()
    site.successor_of(name)


def test_nothing_is_repaired_while_the_api_is_out_of_sight(site, cluster):
    provider = site.start(repair=SOON)
    (name,) = site.add()
    provider.cli("pause")
    stop_kubelet(site, name)
    site.waits_for(name, "paused")
    site.kubelets.set("workers", join=False)
    provider.cli("resume")
    provider.wait_for(1, "joining")
    cluster.plane.stop_api_server()
    site.waits_for(name, "does not answer")
    assert name in site.sim.machines()
    site.kubelets.set("workers", join=True)
    cluster.plane.start_api_server()
    site.successor_of(name)
