"""The resize hook, in a directory that stands in for a machine. Journeys run it for real."""

import os
import subprocess
from pathlib import Path

import pytest

import cloudprovider.bootstrap
from tests.support.waiting import until

SCRIPT = Path(cloudprovider.bootstrap.__file__).parent / "guest/resize.sh"
CPU, MEMORY = "sys/devices/system/cpu", "sys/devices/system/memory"
POLICY = "sys/module/memory_hotplug/parameters/online_policy"
SYSTEMCTL = """#!/bin/sh
[ $1 = list-units ] && exec cat "$ROOT/units"
echo "$@" $(ls "$ROOT/var/lib/kubelet") >> "$ROOT/calls"
cat "$ROOT/run/hotnode-kubelet.env" > "$ROOT/environment"
"""


class Guest:
    def __init__(self, root):
        self.root = root
        self.process = None
        for name in ("run", "var/lib/kubelet"):
            (root / name).mkdir(parents=True)
        self.write("systemctl", SYSTEMCTL).chmod(0o755)
        self.write("units", "kubelet.service loaded active running Kubelet")
        self.write(f"{MEMORY}/auto_online_blocks", "offline")
        self.write("calls", "")
        self.resize("0", 1000)

    def write(self, name, text):
        path, draft = self.root / name, self.root / "draft"
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text + "\n")
        return draft.replace(path)

    def read(self, name):
        return (self.root / name).read_text().strip()

    def resize(self, cpus, memory):
        # The hook waits longest while a CPU is present but offline, so this order is never split.
        self.write(f"{CPU}/present", cpus)
        self.write("proc/meminfo", f"MemTotal:  {memory} kB")
        self.write(f"{CPU}/online", cpus)

    def make_static(self, manager):
        name = {"cpu": "static", "memory": "Static"}[manager]
        self.write(f"var/lib/kubelet/{manager}_manager_state", f'{{"policyName":"{name}"}}')

    def start(self, restart="true", reset="false"):
        self.stop()
        env = {"ROOT": str(self.root), "PATH": f"{self.root}:{os.environ['PATH']}"}
        env |= {"RESTART_KUBELET": restart, "RESET_MANAGER_STATE": reset}
        subprocess.run(["bash", SCRIPT, "prepare"], env=env, check=True)
        with (self.root / "log").open("a") as log:
            self.process = subprocess.Popen(["bash", SCRIPT, "watch"], env=env, stdout=log)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def calls_after(self, message):
        """systemctl's arguments, each with the state files that there were at the time."""
        until(lambda: message in self.read("log"), message)
        return self.read("calls").splitlines()


@pytest.fixture
def guest(tmp_path):
    guest = Guest(tmp_path)
    yield guest
    guest.stop()


def test_each_resize_restarts_kubelet_once_and_the_first_boot_does_not(guest):
    guest.start()
    guest.resize("0-2", 3000)
    assert guest.calls_after("CPUs 0-2 and 3000 KiB") == ["restart kubelet.service"]
    guest.resize("0-2", 2900)
    assert guest.calls_after("CPUs 0-2 and 2900 KiB") == ["restart kubelet.service"] * 2


def test_only_the_hooks_own_restart_skips_kubelets_iptables_set_up(guest):
    guest.write("var/lib/kubelet/kubeadm-flags.env", 'KUBELET_KUBEADM_ARGS="--a=b"')
    guest.start()
    guest.resize("0", 2000)
    guest.calls_after("restarted")
    flags = "--make-iptables-util-chains=false --a=b"
    assert guest.read("environment") == f'KUBELET_KUBEADM_ARGS="{flags}"'
    assert not (guest.root / "run/hotnode-kubelet.env").exists()


def test_a_resize_while_the_hook_was_down_is_not_lost(guest):
    guest.start()
    guest.stop()
    guest.resize("0", 2000)
    guest.start()
    assert guest.calls_after("2000 KiB") == ["restart kubelet.service"]


def test_k3s_is_restarted_in_kubelets_place(guest):
    guest.write("units", "k3s-agent.service loaded active running k3s")
    guest.start()
    guest.resize("0-1", 1000)
    assert guest.calls_after("restarted") == ["restart k3s-agent.service"]


def test_a_kubelet_that_follows_by_itself_is_left_alone(guest):
    guest.start(restart="false")
    guest.resize("0-1", 2000)
    assert guest.process.wait(90) == 0
    assert guest.read("calls") == ""
    assert guest.read(f"{MEMORY}/auto_online_blocks") == "online_movable"


@pytest.mark.parametrize(("manager", "size"), [("cpu", ("0-1", 1000)), ("memory", ("0", 2000))])
def test_kubelet_is_not_restarted_into_a_crash_loop(guest, manager, size):
    guest.start()
    guest.make_static(manager)
    guest.resize(*size)
    assert guest.calls_after("kubelet left running") == []
    assert guest.read(f"var/lib/kubelet/{manager}_manager_state")


def test_manager_state_is_deleted_between_stop_and_start_where_allowed(guest):
    guest.start(reset="true")
    guest.make_static("cpu")
    guest.resize("0-1", 1000)
    calls = guest.calls_after("restarted")
    assert calls == ["stop kubelet.service cpu_manager_state", "start kubelet.service"]


def test_a_reset_lets_pods_onto_the_new_cpus(guest):
    guest.write("sys/fs/cgroup/kubepods.slice/cpuset.cpus", "0")
    guest.start(reset="true")
    guest.make_static("cpu")
    guest.resize("0-1", 1000)
    assert "set-property --runtime kubepods.slice AllowedCPUs=0-1" in guest.calls_after("restarted")


def test_manager_state_that_still_fits_is_kept(guest):
    guest.start(reset="true")
    guest.make_static("cpu")
    guest.resize("0", 2000)
    assert guest.calls_after("restarted") == ["restart kubelet.service cpu_manager_state"]


def test_only_the_state_that_no_longer_fits_is_deleted(guest):
    guest.start(reset="true")
    guest.make_static("cpu")
    guest.make_static("memory")
    guest.resize("0", 2000)
    assert guest.calls_after("restarted")[-1] == "start kubelet.service cpu_manager_state"


def test_memory_that_was_plugged_before_boot_is_brought_online(guest):
    guest.write(POLICY, "contig-zones")
    guest.write(f"{MEMORY}/memory32/state", "offline")
    guest.start()
    assert guest.read(POLICY) == "auto-movable"
    assert guest.read(f"{MEMORY}/memory32/state") == "online"
