"""The wake hook, in a directory that stands in for a machine. The standby journey runs it too."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

import cloudprovider.bootstrap
from tests.support.waiting import until

SCRIPT = Path(cloudprovider.bootstrap.__file__).parent / "guest/wake.sh"
RTC = "sys/class/rtc/rtc0/since_epoch"
DAY = 24 * 3600


class Guest:
    """Its PATH has only programs that write their arguments down."""

    def __init__(self, root):
        self.root, self.now = root, int(time.time())
        for program in ("date", "ss", "networkctl"):
            self.write(program, f'#!/bin/sh\necho {program} "$@" >> "$ROOT/calls"').chmod(0o755)
        self.write("proc/uptime", "100.50 90.00")

    def write(self, name, text):
        path, draft = self.root / name, self.root / "draft"
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(f"{text}\n")
        return draft.replace(path)

    def calls_after_sleep(self, *, start, end):
        """Given the hardware clock before and after."""
        self.write(RTC, start)
        log = self.write("log", "")
        env = os.environ | {"ROOT": str(self.root), "PATH": str(self.root)}
        with log.open("a") as out:
            hook = subprocess.Popen(["/bin/bash", SCRIPT], env=env, stdout=out)
        try:
            until(lambda: "waiting" in log.read_text(), "the hook to start")
            self.write(RTC, end)
            until(lambda: f"woke after {end - start} s" in log.read_text(), "it to notice")
        finally:
            hook.kill()
            hook.wait()
        return (self.root / "calls").read_text().splitlines()


@pytest.fixture
def guest(tmp_path):
    return Guest(tmp_path)


def test_it_sets_the_clock_reconnects_and_renews_each_lease(guest):
    guest.write("etc/kubernetes/kubelet.conf", "- cluster:\n    server: https://[fd::1]:8443")
    for interface in (2, 3):
        guest.write(f"run/systemd/netif/leases/{interface}", "")
    assert guest.calls_after_sleep(start=guest.now, end=guest.now + DAY) == [
        f"date --set @{guest.now + DAY}",
        "ss --kill --tcp dport = :8443",
        "networkctl renew 2 3",
    ]


def test_a_clock_that_is_right_and_static_addresses_are_left_alone(guest):
    calls = guest.calls_after_sleep(start=guest.now - DAY, end=guest.now)
    assert calls == ["ss --kill --tcp dport = :6443"]


def test_an_agent_reconnects_to_each_server_behind_its_own_proxy(guest):
    for name, port in ("rke2-agent", 9345), ("rke2-api-server-agent", 6443):
        servers = {"ServerURL": "https://lb:443", "ServerAddresses": [f"[fd::1]:{port}"]}
        file = f"var/lib/rancher/rke2/agent/etc/{name}-load-balancer.json"
        guest.write(file, json.dumps(servers, indent=2))
    calls = guest.calls_after_sleep(start=guest.now - DAY, end=guest.now)
    assert calls == [f"ss --kill --tcp dport = :{port}" for port in (443, 6443, 9345)]
