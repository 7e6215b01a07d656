"""A host that is slow, restarts its daemon, or reboots."""

from functools import partial

from cloudprovider.sdk import MiB
from tests.support.provider import Provider
from tests.support.stock_host import PATIENCE, config_for
from tests.support.tiny_guest import report
from tests.support.waiting import until

HOOK = "/etc/libvirt/hooks/qemu"
SLOW_START = f"""
printf '#!/bin/sh\\n[ "$2" != prepare ] || sleep 30\\n' > {HOOK}
chmod +x {HOOK}
"""


def answering(provider):
    """The first connection to an emulated host can itself take ten seconds."""
    until(lambda: all(each["answering"] for each in provider.status()["hosts"]), timeout=PATIENCE)
    return provider


def test_a_host_is_not_called_silent_during_a_start_of_30_s(host, tmp_path):
    config = config_for(host.ssh_uri, kernel=None, initrd=None, cmdline=None)
    with host.changed(SLOW_START, f"rm {HOOK}"), Provider(tmp_path, config) as provider:
        before = answering(provider).log()
        name = provider.cli("add", "workers", 1, "--wait").stdout.strip()
        assert "silent" not in provider.log().removeprefix(before)
        provider.cli("delete", name, "--force")


def test_a_grown_machine_outlives_a_restart_of_libvirtd_and_a_reboot(host, tmp_path):
    with Provider(tmp_path, config_for(host.tls_uri)) as provider:
        (made,) = answering(provider).add("workers", timeout=PATIENCE)
        name = made["name"]
        report(host, name)
        provider.cli("resize", name, "--cpu", 2, "--memory", "512Mi")
        grown = report(host, name, lambda now: now.cpus == 2 and now.memory > 400 * MiB)

        def is_the_only_machine():
            (found,) = provider.wait_for(1, timeout=PATIENCE)
            assert (found["providerId"], host.domains()) == (made["providerId"], [name])
            return provider.machines().keys() == {name} and found["wanted"] == found["actual"]

        host.shell("systemctl restart libvirtd")
        grow = partial(provider.cli, "resize", name, "--memory", "640Mi", check=False)
        until(lambda: grow().returncode == 0, timeout=PATIENCE, interval=2)
        until(is_the_only_machine, timeout=PATIENCE)
        assert report(host, name, lambda now: now.memory > grown.memory).boot == grown.boot

        host.reboot()
        report(host, name, lambda now: now.boot != grown.boot and now.memory >= grown.memory)
        until(is_the_only_machine, timeout=PATIENCE)
        assert "gone from its host" not in provider.log()

        # The vCPU is one that it booted with now, and can still go.
        provider.cli("resize", name, "--cpu", 1, "--memory", "256Mi", "--force")
        report(host, name, lambda now: now.cpus == 1 and now.memory < 256 * MiB)
        provider.cli("delete", name, "--force")
