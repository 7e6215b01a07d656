"""Real nodes sleep in both modes, through a restart of the provider, and wake for stuck pods.

`STANDBY_SLEEP=3900` adds so many seconds to the sleep, which then outlasts the DHCP leases.
"""

import os
import subprocess
import time

import pytest

from cloudprovider.fleet.k8s.names import GROUP_LABEL
from tests.e2e.lab import eventually
from tests.support.standby import is_suspended

ASLEEP = {"saved": "shut off (saved)", "paused": "paused (user)"}
SLEEP = int(os.environ.get("STANDBY_SLEEP", 0))
IDENTITY = "cat /proc/sys/kernel/random/boot_id; hostname -I | cut -d' ' -f1"
ONE_WAY_TO_SET_THE_CLOCK = {
    "paused": "systemctl mask --now qemu-guest-agent",
    "saved": "sed -i '/^ *set_clock$/d' /etc/hotnode/wake.sh; systemctl restart hotnode-wake",
}


def groups(lab):
    # With maxSize 1, a woken machine is not followed by a refill.
    shared = {"ssh": True, "maxSize": 1, "resize": {"maxMemory": "3Gi", "timeout": "10m"}}
    standby = {"count": 1, "settle": "1m"}
    return {mode: lab.group(**shared, standby=standby | {"mode": mode}) for mode in ASLEEP}


def state(lab, name):
    return lab.host.virsh("domstate", "--reason", name).strip()


def leases_granted(lab, name):
    log = (lab.lan.directory / "dnsmasq.log").read_text().splitlines()
    return sum("DHCPACK" in line and name in line for line in log)


def clock_is_right(lab, name):
    before, guest, after = time.time(), float(lab.shell(name, "date +%s.%N")), time.time()
    return before - 3 < guest < after + 3


def settle(lab):
    """Returns each group's machine, and each machine's identity from before its sleep."""
    names, identities = {}, {}

    def have_all_joined():
        for name in lab.cluster.ready_nodes().keys() - identities.keys():
            group = lab.cluster.node(name)["metadata"]["labels"][GROUP_LABEL]
            names[group], identities[name] = name, lab.shell(name, IDENTITY)
            lab.shell(name, ONE_WAY_TO_SET_THE_CLOCK[group])
        return len(names) == len(ASLEEP)

    eventually(have_all_joined, "both machines to join")
    return names, identities


def forget_connections(address):
    """Drop kubelet's connections without telling it, as happens in a long sleep."""
    subprocess.run(["ip", "route", "add", "blackhole", address], check=True)
    subprocess.run(["ss", "--kill", "--tcp", "dst", address], check=True, capture_output=True)
    subprocess.run(["ip", "route", "delete", "blackhole", address], check=True)


@pytest.mark.timeout(3600 + SLEEP)
def test_sleepers_wake_as_they_were_and_run_pods(lab):
    with lab.serving(groups(lab)) as provider:
        names, identities = settle(lab)
        addresses = lab.lan.leases()
        provider.wait_for(2, "standby", timeout=600)
        eventually(lambda: not lab.cluster.ready_nodes(), "both Nodes to fall silent")
        provider.restart()
        time.sleep(SLEEP)
        provider.wait_for(2, "standby")
        assert provider.machines().keys() == identities.keys()

        for mode, name in names.items():
            assert state(lab, name) == ASLEEP[mode]
            assert is_suspended(lab.cluster.node(name))
            forget_connections(addresses[name])
            leases = leases_granted(lab, name)
            lab.create_pod(mode, spec={"nodeSelector": {GROUP_LABEL: mode}})
            lab.wait_for_pod(mode)

            assert lab.cluster.pod(mode)["spec"]["nodeName"] == name
            assert lab.shell(name, IDENTITY) == identities[name]
            assert clock_is_right(lab, name)
            assert leases_granted(lab, name) > leases
            assert lab.kubelet_starts(name) == 1
            assert name in lab.host.virsh("list", "--autostart", "--name").split()

        eventually(lambda: provider.client.refresh() and len(provider.machines("running")) == 2)
        before = lab.resources(names["saved"])
        lab.resize(names["saved"], 1, "2560Mi")
        assert lab.growth(names["saved"], before) == (0, 512)
        assert provider.machines().keys() == identities.keys()
