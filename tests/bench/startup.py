"""The CPU that a command takes from its start to its exit, against a running provider."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from tests.support import old_release
from tests.support.provider import HOTNODE, Provider
from tests.support.sim import Sim
from tests.support.wheel import uv

ROUNDS = 11
MACHINES = 3
COMMANDS = ("status", "--help")
NEW, OLD, BARE = "this release", "0.1.0", "python -c pass"


def cpu_seconds(command, env):
    process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, command
    return usage.ru_utime + usage.ru_stime


def install(source, directory):
    """With its own locked libraries, some of which this release does not use."""
    uv("venv", "--python", sys.executable, directory)
    locked = "-c", Path(source, "requirements.lock")
    uv("pip", "install", "--compile-bytecode", "--python", directory, *locked, source)
    return directory / "bin/hotnode"


def measure(programs, env):
    """In turns, so that a change in the load meets all alike. The first round fills the caches."""
    runs = {(BARE, BARE): [sys.executable, "-c", "pass"]}
    runs |= {(c, name): [path, *c.split()] for c in COMMANDS for name, path in programs.items()}
    seconds = defaultdict(list)
    for _ in range(1 + ROUNDS):
        for key, command in runs.items():
            seconds[key].append(cpu_seconds(command, env))
    return {key: each[1:] for key, each in seconds.items()}


def main():
    with tempfile.TemporaryDirectory() as name:
        directory, programs = Path(name), {NEW: HOTNODE}
        if source := os.environ.get(old_release.VARIABLE):
            programs[OLD] = install(source, directory / "old")
        else:
            print(f"{old_release.VARIABLE} does not name 0.1.0's source, so that is left out")
        with Provider(directory, Sim(directory / "sim").config()) as provider:
            provider.add("workers", MACHINES)
            env = os.environ | {"HOTNODE_ADDRESS": provider.address}
            env.pop("PYTHONDONTWRITEBYTECODE", None)
            seconds = measure(programs, env)
    print(f"{BARE:16}{statistics.median(seconds[BARE, BARE]):.3f} s")
    for command in COMMANDS:
        line = f"{command:16}{statistics.median(seconds[command, NEW]):.3f} s"
        if old := seconds.get((command, OLD)):
            ratios = [a / b for a, b in zip(seconds[command, NEW], old, strict=True)]
            line += f"; {OLD} {statistics.median(old):.3f} s; ratio {statistics.median(ratios):.2f}"
            line += f" ({min(ratios):.2f}-{max(ratios):.2f})"
        print(line)
