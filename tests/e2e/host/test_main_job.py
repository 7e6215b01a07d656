"""Launch, resize and delete under KVM, AppArmor and cgroups. CI runs a part, on Debian 12."""

from dataclasses import replace

from cloudprovider.sdk import MiB, ResizeMode, ResizeSpec, Size
from tests.support.libvirt_hosts import SMALL, group, launch, listed, ref
from tests.support.provider import Provider, hotnode
from tests.support.stock_host import PATIENCE, config_for
from tests.support.tiny_guest import report
from tests.support.waiting import until


def test_the_host_is_as_debian_ships_it(host):
    changed = host.shell("dpkg --verify $(dpkg-query -Wf '${Package} ' 'libvirt*' apparmor) || :")
    assert changed == ""
    assert host.shell("stat -fc %T /sys/fs/cgroup; test -c /dev/kvm") == "cgroup2fs\n"


def test_a_guest_gains_and_loses_vcpus_and_memory_over_ssh(host, tmp_path):
    with Provider(tmp_path, config_for(host.ssh_uri)) as provider:
        checked = hotnode("check", "--config", provider.config_file)
        assert checked.stdout.startswith(f"{provider.config_file} is ready"), checked.stdout
        name = provider.cli("add", "workers", 1, "--wait").stdout.strip()
        first = report(host, name)
        assert (first.cpus, first.hostname) == (1, name)
        assert "enforcing" in host.virsh("dominfo", name)
        assert "<domain type='kvm'" in host.virsh("dumpxml", name)

        provider.cli("resize", name, "--cpu", 2, "--memory", "512Mi")
        grown = replace(first, cpus=2, memory=first.memory + 256 * MiB)
        report(host, name, lambda now: now == grown)
        provider.cli("resize", name, "--cpu", 1, "--memory", "256Mi", "--force")
        report(host, name, lambda now: now == first)
        provider.cli("delete", name, "--force")


def test_a_balloon_moves_and_the_cpu_cap_follows_over_tls(host, connect):
    resize = ResizeSpec(mode=ResizeMode.BALLOON, max_cpu=2, max_memory=512 * MiB)
    backend = connect()
    made = backend.create(launch(group(boots=True, resize=resize)))
    assert host.cpu_max(made.name) == "100000 100000"
    first = report(host, made.name)
    assert (first.cpus, first.memory > 400 * MiB) == (2, True)

    for size, cap in ((Size(2, 384 * MiB), "max 100000"), (SMALL, "100000 100000")):
        backend.balloon(made, size)
        assert host.cpu_max(made.name) == cap
        until(lambda s=size: listed(backend, made.name).accepted == s, timeout=PATIENCE, interval=2)

    host.virsh(f"destroy {made.name}; start {made.name}")
    assert host.cpu_max(made.name) == "100000 100000"
    backend.delete(ref(made))
