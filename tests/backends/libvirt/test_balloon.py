from dataclasses import replace

import libvirt
import pytest

from cloudprovider.sdk import GiB, MiB, RefusedError, ResizeLimits, ResizeMode, ResizeSpec, Size
from providers.libvirt import balloon
from tests.support import tiny_guest
from tests.support.libvirt_hosts import GROWS, SMALL, group, launch, listed
from tests.support.tiny_guest import report
from tests.support.waiting import until

BALLOONS = ResizeSpec(mode=ResizeMode.BALLOON, max_cpu=4, max_memory=GiB)


def statistic(host, name, key):
    """As the host sees it, in bytes."""
    return int(dict(map(str.split, host.virsh("dommemstat", name).splitlines()))[key]) * 1024


def test_the_host_gets_memory_back_while_the_guest_sees_its_whole_size(host, backend):
    busy = tiny_guest.SETTINGS["cmdline"] + " cache=512"
    spec = group(boots=True, resize=replace(BALLOONS, max_cpu=None), disk=GiB, cmdline=busy)
    made = backend.create(launch(spec))
    name, first = made.name, report(host, made.name)
    assert first.memory > 900 * MiB
    until(lambda: listed(backend, name).accepted == SMALL)
    assert 0 < until(lambda: backend.spare_memory(made)) < SMALL.memory

    backend.balloon(made, Size(1, GiB))
    until(lambda: listed(backend, name).accepted == Size(1, GiB))
    until(lambda: statistic(host, name, "disk_caches") > 500 * MiB)
    assert until(lambda: backend.spare_memory(made)) > 512 * MiB
    resident = statistic(host, name, "rss")

    backend.balloon(made, shrunk := Size(1, 384 * MiB))
    until(lambda: listed(backend, name).accepted == shrunk)
    until(lambda: statistic(host, name, "rss") < resident - 200 * MiB)
    assert tiny_guest.reports(host.console(name)) == [first]

    host.virsh("destroy", name)
    host.virsh("start", name)
    assert report(host, name, lambda now: now.boot != first.boot).memory > 900 * MiB
    until(lambda: statistic(host, name, "actual") == shrunk.memory)


def test_size_and_room_follow_the_balloon_on_a_host_that_cannot_cap_cpu(host, backend, connect):
    empty = backend.list_machines("a").room
    made = backend.create(launch(group(resize=BALLOONS)))
    assert made.limits == ResizeLimits(smallest=SMALL, largest=Size(4, GiB), memory_step=128 * MiB)
    for size in (Size(3, 512 * MiB), SMALL):
        backend.balloon(made, size)
        backend.save_record(made, {"group": "changed"})
        assert listed(backend, made.name).size == size
        assert connect(host.uri, cluster="other").list_machines("a").room == empty - size
    assert "quota" not in host.virsh("dumpxml", "--inactive", made.name)


def test_a_cpu_cap_is_asked_for_from_the_start_and_lifted_at_the_ceiling(backend, monkeypatch):
    caps = {libvirt.VIR_DOMAIN_AFFECT_LIVE: [], libvirt.VIR_DOMAIN_AFFECT_CONFIG: []}

    def record(domain, parameters, flags):
        quota = parameters["global_quota"]
        caps[flags].append(quota / parameters["global_period"] if quota > 0 else None)

    monkeypatch.setattr(libvirt.virDomain, "setSchedulerParametersFlags", record)
    made = backend.create(launch(group(resize=BALLOONS)))
    for cpu in (3, 4):
        backend.balloon(made, Size(cpu, SMALL.memory))
    assert list(caps.values()) == [[1, 3, None]] * 2


def test_a_machine_is_resized_only_in_the_mode_that_it_was_made_for(backend):
    for resize, call in ((BALLOONS, backend.resize), (GROWS, backend.balloon)):
        made = backend.create(launch(group(resize=resize)))
        with pytest.raises(RefusedError, match=r"another resize\.mode"):
            call(made, Size(2, 512 * MiB))


def test_spare_memory_is_unknown_unless_the_guest_is_reporting(host, backend, monkeypatch):
    assert backend.spare_memory(backend.create(launch())) is None
    made = backend.create(launch(group(boots=True, resize=GROWS)))
    assert until(lambda: backend.spare_memory(made), timeout=240) < SMALL.memory
    monkeypatch.setattr(balloon, "_WAIT_FOR_REPORT", 3)
    for command in ("suspend", "destroy"):
        host.virsh(command, made.name)
        assert backend.spare_memory(made) is None
