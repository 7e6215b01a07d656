"""`hotnode check --launch` beside a live provider, with no more rights than that has."""

import signal

import pytest

from tests.support.balloons import BALLOONED
from tests.support.machine import signal_another_thread
from tests.support.trials import check_launch, launching, phases, wait_for_line
from tests.support.waiting import until

PASSED = "boot ok, join ok, grow ok, shrink ok, delete ok"


def leftovers(site):
    found = [
        *site.cluster.api.items("/api/v1/nodes"),
        *site.cluster.api.items("/apis/apps/v1/daemonsets"),
        *site.cluster.api.items("/api/v1/secrets?labelSelector=hotnode/cluster"),
    ]
    return {*site.sim.machines(), *(each["metadata"]["name"] for each in found)}


def held_at_its_resize(site):
    """The name of the trial machine, once its Node is Ready and it has been grown."""
    site.kubelets.set("workers-trial", follow_resizes=False)

    def grown():
        trials = (m for m in site.sim.machines().values() if m.cluster != "test")
        return next((m.name for m in trials if m.size != m.boot_size), None)

    return until(grown, "a trial machine to grow")


@pytest.mark.parametrize("group", [{}, BALLOONED], ids=["hotplug", "balloon"])
def test_a_trial_goes_through_every_phase_and_leaves_nothing(site, group):
    provider = site.start(**group)
    site.add()
    before = leftovers(site)
    result = check_launch(provider)
    assert (result.returncode, phases(result.stdout)) == (0, PASSED), result.stdout + result.stderr
    assert "grow ok in " in result.stdout
    assert "to 3 CPU, 4224Mi" in result.stdout
    assert leftovers(site) == before


def test_no_workload_lands_and_the_live_provider_leaves_it_alone(site, cluster):
    provider = site.start()
    cluster.create_pod("waiting")
    with launching(provider) as run:
        name = held_at_its_resize(site)
        provider.restart()
        assert provider.machines() == {}
        assert site.client.group_of(site.sim.machines()[name].provider_id) == ""
        assert not cluster.pod("waiting")["spec"].get("nodeName")
        site.barrier()
        assert "hotnode/trial" in site.taints(name)
        site.kubelets.set("workers-trial", follow_resizes=True)
        assert phases(run.communicate()[0]) == PASSED


def test_ctrl_c_leaves_nothing(site):
    provider = site.start()
    before = leftovers(site)
    with launching(provider) as run:
        held_at_its_resize(site)
        signal_another_thread(run, signal.SIGINT)
        output, progress = run.communicate()
        assert phases(output) == "boot ok, join ok, delete ok", output + progress
    assert (run.returncode, leftovers(site)) == (130, before)


def test_a_run_waits_for_a_live_one_and_clears_up_after_it_has_died(site):
    provider = site.start()
    before = leftovers(site)
    with launching(provider) as first:
        name = held_at_its_resize(site)
        with launching(provider) as second:
            wait_for_line(second.stderr, "waiting for another run")
            site.barrier()
            assert set(site.sim.machines()) == {name}
            first.kill()
            site.kubelets.set("workers-trial", follow_resizes=True)
            output = second.communicate()[0]
    assert f"an earlier run: clear ok: {name}" in output
    assert (phases(output), leftovers(site)) == (PASSED, before)


@pytest.mark.parametrize(
    ("kubelet", "failed", "words"),
    [
        ({"join": False}, "join", ["cloud-init", "login:"]),
        ({"ready": False}, "join", ["not Ready", "network add-on"]),
        ({"provider_id": "other://1"}, "join", ["'other://1'", "${hotnode.providerID}"]),
        ({"follow_resizes": False}, "grow", ["still shows 2 CPU", "resize hook"]),
    ],
)
def test_a_failure_names_its_cause_and_a_fix(site, kubelet, failed, words):
    provider = site.start(joinTimeout="15s", resize={"maxCpu": 8, "timeout": "5s"})
    before = leftovers(site)
    site.kubelets.set(**kubelet)
    result = check_launch(provider)
    assert phases(result.stdout).endswith(f"{failed} failed, delete ok"), result.stdout
    for expected in (*words, "\n  fix: ", "its console ends with:"):
        assert expected in result.stdout
    assert (result.returncode, leftovers(site)) == (1, before)


def test_user_data_that_would_drop_the_taint_is_not_tried(site):
    (site.directory / "own").write_text("#!/bin/sh\njoin ${hotnode.providerID}\n")
    result = check_launch(site.start(bootstrap={"userData": "own"}))
    assert phases(result.stdout) == "boot failed"
    assert "workloads could land there" in result.stdout
