import subprocess
import sys
from pathlib import Path

from testbed import hypervisor
from tests.support import machine
from tests.support.libvirt_hosts import short_directory
from tests.support.waiting import until

OWNER = """
import sys
from pathlib import Path
from testbed.hypervisor import Bridge, Hypervisor
directory = Path(sys.argv[1])
with Bridge(directory / "lan", "orphan0", "10.93.0.1/24"), Hypervisor(directory / "host") as host:
    host.add_network("orphan1", "10.93.1.1/24")
    print("up", flush=True)
    input()
"""


def descendants(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in lists for child in file.read_text().split()]
    return children + [further for child in children for further in descendants(child)]


def links():
    return subprocess.check_output(["ip", "-brief", "link"], text=True)


def test_a_host_and_a_bridge_vanish_when_their_owner_is_killed():
    machine.require(*hypervisor.PROGRAMS)
    examples = Path(hypervisor.__file__).parents[1]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        short_directory() as directory,
        subprocess.Popen([sys.executable, "-c", OWNER, directory], cwd=examples, **pipes) as owner,
    ):
        assert owner.stdout.readline() == b"up\n"
        started = [Path(f"/proc/{pid}") for pid in descendants(owner.pid)]
        names = {(process / "comm").read_text().strip() for process in started}
        assert {"libvirtd", "virtlogd", "dnsmasq"} <= names
        assert links().count("orphan") == 2
        owner.kill()
        # A process that has ended, but that nobody has reaped, has no executable.
        until(lambda: not any((process / "exe").exists() for process in started))
        assert "orphan" not in links()
