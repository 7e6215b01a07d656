"""`hotnode check --launch` with no Kubernetes."""

import signal

import pytest

from tests.support.provider import Provider
from tests.support.sim import WORKERS, Sim
from tests.support.trials import check_launch, launching, phases, wait_for_line
from tests.support.waiting import until

PASSED = "boot ok, join skipped, grow ok, shrink ok, delete ok"
HOSTS = {"hosts": [{"name": "a"}, {"name": "b"}]}


@pytest.fixture
def sim(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return Sim(tmp_path / "sim")


@pytest.fixture
def provider(sim, tmp_path):
    """Not started."""
    fixed = {key: value for key, value in WORKERS.items() if key != "resize"}
    return Provider(tmp_path, sim.config({"workers": WORKERS, "fixed": fixed}, HOSTS))


def test_each_group_is_tried_on_each_host(sim, provider):
    result = check_launch(provider)
    assert result.returncode == 0, result.stderr
    assert "waiting for another run" not in result.stderr
    for host in "ab":
        assert phases(result.stdout, f"workers on {host}") == PASSED
        assert phases(result.stdout, f"fixed on {host}") == PASSED.replace(
            "grow ok, shrink ok", "grow skipped, shrink skipped"
        )
    assert sim.machines() == {}


def test_a_group_and_a_host_can_be_chosen(provider):
    result = check_launch(provider, "--group", "workers", "--host", "b")
    assert phases(result.stdout, r"\w+ on \w") == phases(result.stdout, "workers on b") == PASSED
    wrong = check_launch(provider, "--host", "c")
    assert wrong.returncode == 1
    assert "there is no host 'c' to try; there is a, b" in wrong.stderr


def test_a_full_host_fails_its_own_trial_and_no_other_stands_in(sim, provider):
    sim.faults({"effect": "noCapacity", "operation": "create", "host": "a"})
    result = check_launch(provider, "--group", "workers")
    assert phases(result.stdout, "workers on a") == "boot failed, delete ok"
    assert phases(result.stdout, "workers on b") == PASSED
    assert "fix: make room on this host" in result.stdout
    assert "error: the trial failed for workers on a" in result.stderr


def test_a_cordoned_host_gets_no_machine(provider):
    with provider:
        provider.cli("host", "cordon", "a")
        assert phases(check_launch(provider).stdout, "workers on a") == "boot skipped"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interruption_in_the_middle_of_a_launch_leaves_nothing(sim, provider, number):
    sim.faults({"effect": "hang", "operation": "create", "when": "midway"})
    with launching(provider) as run:
        until(sim.machines)
        run.send_signal(number)
        wait_for_line(run.stderr, "deleting any trial machines")
        sim.faults()
        run.communicate()
    assert (run.returncode, sim.machines()) == (130, {})


def test_a_later_run_clears_only_what_a_dead_one_left(sim, provider):
    with provider:
        (real,) = provider.add("workers")
    sim.faults({"effect": "crash", "operation": "resize"})
    assert check_launch(provider, "--host", "a").returncode == -signal.SIGKILL
    (left,) = sim.machines().keys() - {real["name"]}
    sim.faults()
    result = check_launch(provider, "--group", "fixed", "--host", "b")
    assert f"an earlier run: clear ok: {left}" in result.stdout
    assert sim.machines().keys() == {real["name"]}
