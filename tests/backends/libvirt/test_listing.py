"""Marks and room, on libvirt's test driver."""

from pathlib import Path
from xml.etree.ElementTree import fromstring

import pytest

from cloudprovider.sdk import GiB, MachineState, MiB, MisconfiguredError, ResizeLimits, Size
from providers.libvirt.elements import render
from providers.libvirt.hardware import Hardware
from providers.libvirt.mark import NAMESPACE, Mark
from tests.support.libvirt_hosts import UNRESERVED, foreign_domain

STORED = (Path(__file__).parent / "fixtures/domain-format-1.xml").read_text()
EXACT = {"reserved": UNRESERVED, "overcommit": {"cpu": 1}}
PAUSED, SHUT_OFF = 3, 5


def in_state(xml, state):
    element = f"<runstate xmlns='http://libvirt.org/schemas/domain/test/1.0'>{state}</runstate>"
    return xml.replace("</domain>", element + "</domain>")


def foreign(name, cpu, gibibytes):
    return foreign_domain(name, Size(cpu, gibibytes * GiB), "test")


def test_a_machine_stored_in_format_1_is_read(connect, mock_host):
    (machine,) = connect(mock_host(STORED)).list_machines("a").machines
    assert (machine.name, machine.provider_id) == ("workers-x7k2p", "hotnode://lab/workers-x7k2p")
    assert (machine.state, machine.size) == (MachineState.RUNNING, Size(3, 5 * GiB))
    assert machine.record == {"group": "workers", "note": ""}
    assert machine.limits == ResizeLimits(
        smallest=Size(3, 4 * GiB), largest=Size(8, 16 * GiB), memory_step=128 * MiB
    )


def test_format_1_is_still_what_is_written():
    stored = fromstring(STORED)
    mark = Mark.read(stored, "lab")
    path = f".//{{{NAMESPACE}}}*"
    written = fromstring(render(mark.to_metadata()))
    assert [e.attrib for e in written.iterfind(path)] == [e.attrib for e in stored.iterfind(path)]
    assert mark.disk == "workers-x7k2p.hotnode-dc447902.qcow2"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('format="1"', 'format="2"', "upgrade hotnode"), ('phase="made"', "", "damaged")],
)
def test_an_unreadable_mark_fails_the_listing_of_its_own_cluster_only(
    connect, mock_host, old, new, message
):
    uri = mock_host(STORED.replace(old, new))
    with pytest.raises(MisconfiguredError, match=f"workers-x7k2p.*{message}"):
        connect(uri).list_machines("a")
    assert connect(uri, cluster="other").list_machines("a").machines == ()


def test_a_clone_of_our_machine_is_not_ours(connect, mock_host):
    clone = STORED.replace("<uuid>dc", "<uuid>00").replace("<name>workers-x7k2p", "<name>clone")
    assert connect(mock_host(clone)).list_machines("a").machines == ()


@pytest.mark.parametrize(("state", "reason"), [(PAUSED, "paused"), (SHUT_OFF, "shut off")])
def test_a_machine_that_is_not_running_is_listed_and_keeps_its_room(
    connect, mock_host, state, reason
):
    listing = connect(mock_host(in_state(STORED, state)), **EXACT).list_machines("a")
    (machine,) = listing.machines
    assert (machine.state, machine.reason, machine.limits) == (MachineState.STOPPED, reason, None)
    assert listing.room == Size(13, 59 * GiB)


def test_other_peoples_machines_take_room_while_they_run(connect, mock_host):
    uri = mock_host(foreign("on", 2, 8), in_state(foreign("off", 4, 16), SHUT_OFF))
    assert connect(uri, **EXACT).list_machines("a").room == Size(14, 56 * GiB)


def test_each_guests_qemu_takes_room_too(connect, mock_host):
    uri = mock_host(foreign("x", 1, 1), foreign("y", 1, 1))
    backend = connect(uri, reserved={"memory": 0}, overcommit={"cpu": 1})
    assert backend.list_machines("a").room == Size(14, 62 * GiB - 2 * 128 * MiB)


def test_an_overcommitted_host_does_not_make_another_look_full(connect, mock_host):
    backend = connect(
        mock_host(foreign("x", 12, 4), foreign("y", 12, 4)), mock_host(foreign("z", 14, 4)), **EXACT
    )
    assert backend.list_machines("a").room == Size(-8, 56 * GiB)
    assert backend.list_machines("b").room == Size(2, 60 * GiB)


def test_the_ratio_applies_after_the_reserve_and_a_host_may_have_its_own(connect, mock_host):
    hosts = [
        {"name": "a", "uri": mock_host()},
        {"name": "b", "uri": mock_host(), "overcommit": {"cpu": "1"}},
    ]
    backend = connect(
        hosts=hosts,
        reserved={"cpu": "2", "memory": "4Gi"},
        overcommit={"cpu": "2.5", "memory": "1.5"},
    )
    assert backend.list_machines("a").room == Size(35, 90 * GiB)
    assert backend.list_machines("b").room == Size(14, 60 * GiB)


def test_memory_that_a_guest_has_not_given_back_still_takes_room():
    kept = STORED.replace("</target>", "<current unit='KiB'>3145728</current></target>")
    hardware = Hardware.read(fromstring(kept))
    assert (hardware.size.memory, hardware.accepted.memory) == (5 * GiB, 7 * GiB)
    assert hardware.held == Size(3, 7 * GiB)


@pytest.mark.parametrize(
    ("kind", "opted_in", "fewest"), [("kvm", True, 2), ("kvm", False, 3), ("qemu", True, 3)]
)
def test_only_plugged_vcpus_can_go_and_only_by_choice_under_kvm(kind, opted_in, fewest):
    states = [("yes", "no"), ("yes", "no"), ("yes", "yes"), ("no", "yes")]
    vcpus = "".join(
        f"<vcpu id='{n}' enabled='{on}' hotpluggable='{hot}'/>"
        for n, (on, hot) in enumerate(states)
    )
    xml = STORED.replace("'test'", f"'{kind}'").replace("<os>", f"<vcpus>{vcpus}</vcpus><os>")
    assert Hardware.read(fromstring(xml)).limits(opted_in).smallest.cpu == fewest
