"""What the tests need from the machine that runs them."""

import os
import shutil
import socket
from contextlib import suppress
from pathlib import Path

import pytest

from testbed import isolation

_outside = None


def isolate():
    """As root, run the whole session in a network namespace with no route out."""
    global _outside
    if os.geteuid() == 0 and shutil.which("ip") and _outside is None:
        # A worker process starts in its parent's namespace, which is no way out.
        _outside = os.environ.setdefault("HOTNODE_TEST_OUTSIDE", str(isolation.leave_network()))


def online(command):
    """Wrap a command that installs packages, so that it runs with the machine's own network."""
    return ["nsenter", f"--net={_outside}", *command] if _outside else list(command)


def missing(what):
    """Skip the test, except in CI, where everything must run."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def require(*programs):
    """For tests that start servers or guests, which run only inside the session's namespace."""
    if _outside is None:
        missing("root and iproute2, for a network namespace")
    for program in programs:
        if not shutil.which(program):
            missing(program)


def signal_another_thread(process, number):
    """The kernel may pick any thread for a signal. Given a thread's id, it prefers that one."""
    threads = {int(each.name) for each in Path(f"/proc/{process.pid}/task").iterdir()}
    for thread in sorted(threads - {process.pid}):
        with suppress(ProcessLookupError):
            return os.kill(thread, number)
    raise AssertionError("it has no other thread")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
