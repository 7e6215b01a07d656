import os
import re
import signal
import subprocess
import sys

import pytest

from tests.support.wheel import ROOT


@pytest.fixture
def demo(tmp_path):
    """In a process group of its own, as under a shell. Nothing of it may be left."""
    env = os.environ | {"TMPDIR": str(tmp_path), "HOTNODE_CERT": "the user's own"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-m", "tests.demo"]
    with subprocess.Popen(command, cwd=ROOT, env=env, process_group=0, **pipes) as process:
        yield process
    assert not list(tmp_path.iterdir())
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def test_a_stuck_pod_gets_a_grown_node_and_the_room_goes_back(demo):
    out, err = demo.communicate()
    assert demo.returncode == 0, err
    assert "Traceback" not in err
    assert re.findall(r"(?m)^build .* (Pending|Running) ", out) == ["Pending", "Running"]
    nodes = re.findall(r"(?m)^(workers-\w+)  (\d) CPU", out)
    assert [cpu for _, cpu in nodes] == ["2", "2", "5", "2"]
    assert len({name for name, _ in nodes}) == 1


def test_ctrl_c_ends_it_quietly(demo):
    assert any(line.startswith("3.") for line in demo.stdout)
    os.killpg(demo.pid, signal.SIGINT)
    assert "Traceback" not in demo.communicate()[1]
    assert demo.returncode == 130
