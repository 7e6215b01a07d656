"""docs/first-node.md, typed as it stands, against a stock Debian 12 host and a real control plane.

The nodes are real, and boot the image that the page builds, under the emulated host's KVM.
"""

import json
import re
import shlex
import shutil
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
import yaml

from cloudprovider.image.workshop import cache_directory
from cloudprovider.sdk import GiB
from cloudprovider.sdk.units import parse_quantity
from testbed import tools
from testbed.controlplane import ControlPlane
from testbed.processes import Server
from tests.e2e.lab import POD_NETWORK
from tests.support import machine, manual
from tests.support.cluster import Cluster, find_tools
from tests.support.stock_host import PATIENCE, CommandFailedError, running_stock_host
from tests.support.stock_image import ADDRESS, GATEWAY
from tests.support.trials import phases
from tests.support.waiting import until
from tests.support.wheel import ROOT

# The host has no route out, and has its packages already.
EMPTY_MIRROR = """
mkdir /srv/mirror
touch /srv/mirror/Packages
echo 'deb [trusted=yes] file:/srv/mirror ./' > /etc/apt/sources.list
"""


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.mark.timeout(3 * 3600)
def test_from_an_empty_host_to_a_node_that_grows(tmp_path, stack):
    programs = find_tools()
    host = stack.enter_context(running_stock_host("debian12", set_up=False, memory="12G"))
    host.shell(EMPTY_MIRROR)
    terminal = workstation(tmp_path, host, programs)
    blocks = manual.commands("first-node.md")

    def type_up_to(command):
        """Return the output of the block that has it."""
        while command not in (block := blocks.pop(0)):
            terminal.type(block)
        return terminal.type(block)

    assert "br0" in type_up_to("type bridge")
    # libvirt's first look at QEMU takes longer here than init waits.
    host.shell("virsh capabilities")
    plane = stack.enter_context(ControlPlane(tmp_path / "plane", programs, GATEWAY))
    terminal.variables["KUBECONFIG"] = str(plane.kubeconfig)
    type_up_to("hotnode init")
    allow_for_emulation(tmp_path / "hotnode/hotnode.yaml")
    type_up_to("hotnode image push")
    empty, cluster = host.contents(), Cluster(plane)

    stack.enter_context(network_add_on(cluster, host))
    tried = phases(type_up_to("check --launch"), f"workers on {ADDRESS}")
    assert tried == "boot ok, join ok, grow ok, shrink ok, delete ok"

    second_terminal = ["env", f"HOME={tmp_path}", f"PATH={terminal.variables['PATH']}"]
    serve = blocks.pop(0).replace("venv/bin/", "exec venv/bin/")
    provider = Server([*second_terminal, "bash", "-ec", serve], tmp_path / "serve.log")
    stack.callback(provider.stop)
    provider.wait_until(lambda: "serving" in provider.log.read_text(), PATIENCE)

    before = memory_in(type_up_to("hotnode add"))
    assert list(cluster.ready_nodes()) == [terminal.variables["node"]]
    assert memory_in(type_up_to("hotnode resize")) == before + 4 * GiB
    type_up_to("hotnode delete")
    until(lambda: not cluster.nodes(), "the Node to go")
    assert (host.contents(), cluster.tokens()) == (empty, {})
    assert (blocks, terminal.unused) == ([], set())


def workstation(home, host, programs):
    """A home of its own, with a clone, kubectl, and an ssh that may log in to the host as root."""
    ignored = shutil.ignore_patterns(".*", "__pycache__", "tests")
    clone, own = shutil.copytree(ROOT, home / "clone", ignore=ignored), home / "bin"
    own.mkdir()
    (own / "kubectl").symlink_to(programs["kubectl"])
    (home / "ssh_config").write_text(
        f"UserKnownHostsFile {host.known_hosts}\nMatch user root\nIdentityFile {host.key}\n"
    )
    (own / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {home}/ssh_config "$@"\n')
    (own / "ssh").chmod(0o755)
    variables = {
        "HOME": str(home),
        "XDG_CACHE_HOME": str(cache_directory().parent),
        "XDG_CONFIG_HOME": str(Path.home() / ".config"),
    }
    substitutes = {
        "kvm1.example.com": ADDRESS,
        "version=1.34.3": f"version={tools.version_of(programs)}",
        # This machine is not the test's to change.
        "apt install -y python3": "apt install --simulate python3",
        **{
            c: shlex.join(machine.online(c.split())) for c in ("pip install", "hotnode image build")
        },
    }
    terminal = manual.Terminal(clone, variables, substitutes)
    terminal.variables["PATH"] = f"{own}:{terminal.variables['PATH']}"
    return terminal


def allow_for_emulation(file):
    """Longer time limits are the only edit to what init wrote."""
    config = yaml.safe_load(file.read_text())
    workers = config["groups"]["workers"]
    config["backends"]["libvirt"]["timeout"] = "5m"
    workers["joinTimeout"], workers["resize"]["timeout"] = "40m", f"{PATIENCE}s"
    file.write_text(yaml.safe_dump(config))


def memory_in(output):
    return parse_quantity(re.search(r'"memory":"(\w+)"', output)[1])


@contextmanager
def network_add_on(cluster, host):
    """No registry has one here, so the guest agent writes its file on each new Node."""
    script = {"path": "/bin/sh", "arg": ["-ec", POD_NETWORK]}
    request = shlex.quote(json.dumps({"execute": "guest-exec", "arguments": script}))
    served, ended = set(), threading.Event()

    def serve():
        while not ended.wait(2):
            for name in cluster.nodes().keys() - served:
                with suppress(CommandFailedError):
                    host.shell(f"virsh qemu-agent-command --timeout 120 {name} {request}")
                    served.add(name)

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
