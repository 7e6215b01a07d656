"""The testbed with its local control plane, used as a person would use it."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from testbed import autoscaler, hypervisor, image
from tests.support import machine
from tests.support.waiting import until

EXAMPLES = Path(__file__).parents[2] / "examples"
SLOW = 1800


class Session:
    """A shell. What it starts can be told by a mark in PATH, or by its network namespace."""

    def __init__(self, directory):
        self.directory = directory
        self.environment = os.environ | {"PYTHONPATH": str(EXAMPLES)}
        # The hypervisor passes on only PATH.
        self._mark = f"/{uuid.uuid4()}"
        self.environment["PATH"] += os.pathsep + self._mark
        self.environment["PATH"] = f"{directory / 'bin'}{os.pathsep}{self.environment['PATH']}"
        self._network = None

    def start(self, action):
        command = [sys.executable, "-m", "testbed", action, "--control-plane=local"]
        return subprocess.Popen(
            [*command, f"--directory={self.directory}"],
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def testbed(self, action, status=0):
        process = self.start(action)
        output, _ = process.communicate(timeout=SLOW)
        assert process.returncode == status, output
        if action == "up" and status == 0:
            self._network = Path(f"/proc/{self.supervisor}/ns/net").readlink()
        return output

    def run(self, line, check=True):
        program, *arguments = shlex.split(line)
        command = [self.directory / "bin" / program, *arguments]
        done = subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=SLOW
        )
        assert not check or done.returncode == 0, done.stderr
        return done.stdout if check else done.stderr

    @property
    def supervisor(self):
        return int((self.directory / "testbed.lock").read_text())

    def processes(self):
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                marked = self._mark.encode() in (process / "environ").read_bytes()
                if marked or (process / "ns/net").readlink() == self._network:
                    found.append((process / "comm").read_text().strip())
        return found

    def assert_down_leaves_nothing(self):
        self.testbed("down")
        assert not self.directory.exists()
        until(lambda: not self.processes(), "the last process to end")


@pytest.fixture
def session():
    machine.require(*hypervisor.PROGRAMS)
    image.build(online=machine.online)
    # Not tmp_path, which is too long to hold libvirt's socket.
    with tempfile.TemporaryDirectory() as parent:
        session = Session(Path(parent) / "testbed")
        yield session
        session.start("down").communicate()


def test_a_pending_pod_gets_a_vm_which_then_grows_and_goes(session):
    autoscaled = autoscaler.binary() is not None
    advice = session.testbed("up")
    assert ("scale by hand" in advice) != autoscaled
    emulated = "VMs: emulated" in advice
    commands = [line.strip() for line in advice.splitlines() if "/bin/" in line]

    name = "MACHINE"
    for command in commands:
        if "MACHINE" in command:
            (name,) = session.run("virsh list --name").split()
            assert ("<domain type='kvm'" in session.run(f"virsh dumpxml {name}")) != emulated
        if "--replicas 0" in command:
            session.run("kubectl rollout status deployment demo")
            pods = json.loads(session.run("kubectl get pods -o json"))["items"]
            assert [pod["spec"]["nodeName"] for pod in pods] == [name, name]
        session.run(command.removeprefix("sudo ").replace("MACHINE", name))

    assert name.startswith("workers-")
    until(lambda: not session.run("kubectl get nodes -o name"), timeout=SLOW, interval=5)
    assert not session.run("virsh list --all --name").split()
    session.assert_down_leaves_nothing()


def test_killing_the_supervisor_ends_everything_with_it(session):
    session.environment.pop(autoscaler.VARIABLE, None)
    assert "scale by hand" in session.testbed("up")
    assert "already up" in session.testbed("up", status=1)
    session.run("hotnode add workers 1")
    until(lambda: any(name.startswith("qemu-system") for name in session.processes()))

    os.kill(session.supervisor, signal.SIGKILL)

    until(lambda: not session.processes(), "the last process to end")
    assert "has stopped" in session.run("kubectl get nodes", check=False)
    session.assert_down_leaves_nothing()


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL], ids=lambda s: s.name)
def test_an_interrupted_up_leaves_nothing(session, interruption):
    with session.start("up") as up:
        assert any("Starting libvirt" in line for line in up.stdout)
        up.send_signal(interruption)

    session.assert_down_leaves_nothing()


def test_a_failed_up_says_why_and_stops_what_it_started(session):
    session.environment[autoscaler.VARIABLE] = "false"

    assert "false exited" in session.testbed("up", status=1)

    until(lambda: not session.processes(), "the last process to end")
    assert (session.directory / "hotnode.log").exists()
    session.assert_down_leaves_nothing()


@pytest.mark.parametrize("action", ["up", "down"])
def test_a_directory_that_holds_something_else_is_left_alone(session, action):
    session.directory.mkdir()
    (session.directory / "thesis.tex").touch()

    assert "is not a testbed" in session.testbed(action, status=1)

    assert [file.name for file in session.directory.iterdir()] == ["thesis.tex"]
