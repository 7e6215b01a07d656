"""docs/first-node.md, typed as it stands, against a stock Debian 12 host and a real control plane.

A real node takes very long to boot in an emulated host. So the machines get the image that the
page builds as their disk, but boot the tiny guest, and a simulated kubelet reports what that sees.
"""

import base64
import re
import shlex
import shutil
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from cloudprovider.image.workshop import cache_directory
from cloudprovider.sdk import GiB, Size
from cloudprovider.sdk.units import parse_quantity
from testbed import tools
from testbed.controlplane import ControlPlane
from testbed.processes import Server
from tests.support import machine, manual, tiny_guest
from tests.support.cloud_init import from_seed
from tests.support.cluster import CONTROLLERS, Cluster, find_tools
from tests.support.kubelets import Guest, Kubelets
from tests.support.stock_host import PATIENCE, POOL_PATH, running_stock_host
from tests.support.stock_image import ADDRESS, GATEWAY
from tests.support.trials import phases
from tests.support.waiting import until
from tests.support.wheel import ROOT

BOOT_FILES = ("kernel", "initrd")


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def test_from_an_empty_host_to_a_node_that_grows(tmp_path, stack):
    programs = find_tools()
    host = stack.enter_context(running_stock_host("debian12", set_up=False))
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
    plane = stack.enter_context(ControlPlane(tmp_path / "plane", programs, GATEWAY, CONTROLLERS))
    terminal.variables["KUBECONFIG"] = str(plane.kubeconfig)
    type_up_to("hotnode init")
    allow_for_emulation(host, tmp_path / "hotnode/hotnode.yaml")
    type_up_to("hotnode image push")
    empty, cluster = host.contents(), Cluster(plane)

    stack.enter_context(Kubelets(cluster, TinyGuests(host)))
    tried = phases(type_up_to("check --launch"), f"workers on {ADDRESS}")
    assert tried == "boot ok, join ok, grow ok, shrink ok, delete ok"

    second_terminal = ["env", f"HOME={tmp_path}", f"PATH={terminal.variables['PATH']}"]
    serve = blocks.pop(0).replace("venv/bin/", "exec venv/bin/")
    provider = Server([*second_terminal, "bash", "-ec", serve], tmp_path / "serve.log")
    stack.callback(provider.stop)
    provider.wait_until(lambda: "serving" in provider.log.read_text(), PATIENCE)

    before = memory_in(type_up_to("hotnode add"))
    assert list(cluster.ready_nodes()) == [terminal.variables["node"]]
    assert memory_in(type_up_to("hotnode resize")) == before + GiB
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
        # The host has no route out, and so has its packages already.
        "apt update\n": "",
        # The host has 6G, so init gives a node 2Gi.
        "--memory 8Gi": "--memory 3Gi",
        **{
            c: shlex.join(machine.online(c.split())) for c in ("pip install", "hotnode image build")
        },
    }
    terminal = manual.Terminal(clone, variables, substitutes)
    terminal.variables["PATH"] = f"{own}:{terminal.variables['PATH']}"
    return terminal


def allow_for_emulation(host, file):
    """The only edits to what init wrote: longer time limits, and the tiny guest's kernel."""
    config = yaml.safe_load(file.read_text())
    workers, limit = config["groups"]["workers"], f"{PATIENCE}s"
    config["backends"]["libvirt"]["timeout"] = "5m"
    workers["joinTimeout"] = workers["resize"]["timeout"] = limit
    workers["machine"] |= {key: tiny_guest.SETTINGS[key] for key in (*BOOT_FILES, "cmdline")}
    file.write_text(yaml.safe_dump(config))
    for name in (tiny_guest.SETTINGS[key] for key in BOOT_FILES):
        host.write(f"{POOL_PATH}/{name}", (tiny_guest.build() / name).read_bytes())
    host.shell("virsh pool-refresh default")


def memory_in(output):
    return parse_quantity(re.search(r'"memory":"(\w+)"', output)[1])


class TinyGuests:
    """Each has the size that it last reported, and the token and kubelet flags of its real seed."""

    def __init__(self, host):
        self._host, self._guests, self._due = host, {}, 0

    def __call__(self):
        # A command costs the host about a second.
        if time.monotonic() > self._due:
            consoles = self._host.shell(f"cat {POOL_PATH}/*.console 2>/dev/null || :")
            sizes = {r.hostname: Size(r.cpus, r.memory) for r in tiny_guest.reports(consoles)}
            self._guests = {
                name: replace(self._guests.get(name) or self._from_seed(name, size), size=size)
                for name, size in sizes.items()
            }
            self._due = time.monotonic() + 5
        return self._guests.values()

    def _from_seed(self, name, size):
        seed = base64.b64decode(self._host.shell(f"base64 {POOL_PATH}/{name}.hotnode-*.seed"))
        user_data = from_seed(seed).decode()
        provider_id = re.search(rf"hotnode://[\w-]+/{name}", user_data)[0]
        return Guest(name, provider_id, size, user_data, boot_size=size)
