"""Each run is a process of its own, because the simulation replaces threads and clocks for good."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Far more than it takes, so that a change to the provider need not change the test.
SEARCH = 300


def simulate(*options):
    command = [sys.executable, "-m", "tests.simulation", *map(str, options)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def long(*values):
    return pytest.param(*values, marks=[pytest.mark.long, pytest.mark.timeout(3600)])


def test_no_rule_is_broken_under_a_slice_of_faults():
    run = simulate("--seed", 1, "--faults", 1000)
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.search(r"^All +(\d+)", run.stdout, re.MULTILINE)[1]) >= 1000


def test_a_seed_gives_the_same_trace_alone_as_after_another():
    def digests(*options):
        return re.findall(r"^trace (\w+)", simulate(*options, "--trace").stdout, re.MULTILINE)

    first, second = digests("--seed", 1, "--seeds", 2, "--keep-going")
    assert digests("--seed", 2, "--seeds", 1) == [second] != [first]


@pytest.mark.parametrize(
    ("mutation", "harm"),
    [
        ("trust-listings", "though its machine lives|without a cause: Lost"),
        long("ignore-deadlines", "though (its request failed|no request for that succeeded)"),
        long("use-wall-clock", "without a cause: JoinTimeout"),
        long("count-paused-time", "without a cause: Unreachable"),
        long("ignore-budget", "passes the budget"),
        long("release-brake", "though the brake should hold"),
    ],
)
def test_random_seeds_find_the_fault_when_its_fix_is_taken_out(mutation, harm):
    run = simulate("--seed", 1, "--seeds", SEARCH, "--mutation", mutation)
    found = re.search(r"^FAILED seed (\d+): (.*)", run.stdout, re.MULTILINE)
    assert found, run.stdout + run.stderr
    assert re.search(harm, found[2])
    assert f"SEED={found[1]} " in run.stdout
    assert run.returncode == 1
