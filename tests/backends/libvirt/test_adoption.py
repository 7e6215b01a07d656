"""Domains that somebody else has made, on a real host."""

import re
from contextlib import suppress
from dataclasses import replace
from xml.etree.ElementTree import canonicalize, fromstring, tostring

import libvirt
import pytest

from cloudprovider.sdk import (
    GiB,
    GroupSpec,
    MachineRef,
    MachineState,
    MiB,
    RefusedError,
    Size,
    TryAgainError,
)
from providers.libvirt import MachineSettings
from providers.libvirt.mark import NAMESPACE
from testbed.hypervisor import POOL
from tests.support.libvirt_hosts import (
    GROWS,
    SMALL,
    contents,
    define,
    launch,
    listed,
    plain_domain,
    ref,
)
from tests.support.tiny_guest import report
from tests.support.waiting import until

RECORD = {"format": "2", "group": "old"}
THEIRS = """
<title>db &amp; cache</title><description>one&#13;\ntwo</description>
<metadata>
  <tf:state xmlns:tf="urn:terraform" note="a&#10;b"><!-- do not edit --><tf:id>7</tf:id></tf:state>
  <plain xmlns="urn:plain"><memory>1</memory></plain>
</metadata>
<qemu:commandline><qemu:env name='OWNER' value='ops'/></qemu:commandline>
"""
THEIR_DEVICES = """
<disk type='file'><source file='/var/lib/libvirt/images/theirs.img'/>
  <target dev='vda' bus='virtio'/></disk>
<graphics type='vnc' passwd='hunter2'><listen type='none'/></graphics>
"""


def old(resize=GROWS, **machine):
    """A group that holds only adopted machines."""
    return GroupSpec(name="old", machine=MachineSettings.model_construct(**machine), resize=resize)


def adopted(backend, name, spec=None):
    machine = backend.find_adoptee("a", name, spec or old()).machine
    backend.adopt(machine, RECORD)
    return machine


def definition(host, name, *flags):
    return host.virsh("dumpxml", "--security-info", *flags, name)


def without_headroom(xml):
    """The text of a definition, less the mark and the parts that hot-plug needs."""
    for part in (
        r"<hotnode:machine .*?</hotnode:machine>",
        r"<(maxMemory|memory unit|vcpu )[^\n]*",
        r"<(numa|vcpus)>.*?</\1>",
        r"<memory model=.*?</memory>",
        r"sockets='\d+'",
        r"<controller type='pci' index='\d+' model='pcie-root-port'>.*?</controller>",
    ):
        xml = re.sub(part, "", xml, flags=re.DOTALL)
    return xml.split()


def restart(backend, machine, spec):
    def is_off():
        with suppress(TryAgainError):
            backend.shut_down(machine)
            return True

    until(is_off, timeout=300)
    backend.boot(machine, spec)


@pytest.mark.parametrize(
    ("machine_type", "memory_hotplug"), [("pc", "dimm"), ("q35", "virtio-mem")]
)
def test_a_running_vm_is_adopted_restarted_grown_and_released(
    host, backend, machine_type, memory_hotplug
):
    host.virsh("vol-create-as", POOL, "theirs.img", "1M")
    sizes = (
        "<vcpu>1</vcpu><memory unit='MiB'>320</memory><currentMemory unit='MiB'>288</currentMemory>"
        "<cpu><topology sockets='1' cores='1' threads='1'/></cpu>"
    )
    xml = plain_domain(
        "db", machine_type, sizes=sizes, extra=THEIRS, devices=THEIR_DEVICES, boots=True
    )
    define(host, xml)
    before, spec = definition(host, "db"), old(memory_hotplug=memory_hotplug)
    host.virsh("start", "db")
    plain = report(host, "db")

    found = backend.find_adoptee("a", "db", spec)
    machine, uuid = found.machine, host.virsh("domuuid", "db").strip()
    assert (machine.provider_id, found.system_uuid) == (f"libvirt:///{uuid}", uuid)
    assert "raise the vCPU maximum from 1 to 4" in found.headroom
    assert listed(backend, "db") is None
    backend.adopt(machine, RECORD)
    assert listed(backend, "db") == replace(machine, record=RECORD)
    assert machine.size == machine.limits.largest == Size(1, 320 * MiB)

    restart(backend, machine, spec)
    again = backend.find_adoptee("a", "db", spec)
    assert (again.changes, again.headroom, again.machine.size) == ((), (), machine.size)
    assert again.machine.limits.largest == Size(4, 1984 * MiB)
    assert without_headroom(definition(host, "db", "--inactive")) == without_headroom(before)
    assert all(kept in before for kept in ("hunter2", "<!-- do not edit -->", "<tf:id>", "OWNER"))
    report(host, "db", lambda now: now.boot != plain.boot)
    until(lambda: "actual 294912" in host.virsh("dommemstat", "db"), "the balloon")
    assert 0 < backend.spare_memory(machine) < machine.size.memory
    first, room = report(host, "db"), backend.list_machines("a").room

    backend.resize(machine, machine.size + (growth := Size(1, 256 * MiB)))
    grown = replace(first, cpus=2, memory=first.memory + growth.memory)
    report(host, "db", lambda now: now == grown)
    assert backend.list_machines("a").room == room - growth

    marked = [definition(host, "db", *flags) for flags in ((), ("--inactive",))]
    for _ in range(2):
        backend.release(machine)
    assert listed(backend, "db") is None
    for flags, was in zip(((), ("--inactive",)), marked, strict=True):
        now = definition(host, "db", *flags)
        assert "<stats" not in now
        was = re.sub(r"<hotnode:machine .*?</hotnode:machine>", "", was, flags=re.DOTALL)
        assert re.sub("<current.*", "", now).split() == re.sub("<current.*", "", was).split()
    assert report(host, "db") == grown
    assert "theirs.img" in host.volumes()


TWO_CELLS = """<vcpu>4</vcpu><maxMemory slots='2' unit='MiB'>768</maxMemory>
<cpu><topology sockets='2' cores='1' threads='2'/><numa>
<cell id='0' cpus='0-1' memory='128' unit='MiB'/><cell id='1' cpus='2-3' memory='256' unit='MiB'/>
</numa></cpu>"""
DIMM = "<memory model='dimm'><target><size unit='MiB'>128</size><node>{}</node></target></memory>"


@pytest.mark.parametrize(
    ("machine_type", "memory_hotplug", "layout"),
    [
        ("pc", "virtio-mem", {"sizes": "<vcpu>1</vcpu><memory unit='KB'>300000</memory>"}),
        ("q35", "dimm", {}),
        ("q35", "virtio-mem", {"sizes": TWO_CELLS, "devices": DIMM.format(0) + DIMM.format(1)}),
    ],
    ids=["odd memory", "dimms", "cells, threads and dimms"],
)
def test_a_stopped_vm_gets_room_and_later_more_and_keeps_what_it_grew_by(
    host, backend, machine_type, memory_hotplug, layout
):
    define(host, plain_domain("db", machine_type, **layout))
    machine = adopted(backend, "db")
    size = machine.size
    for cpus, memory in ((5, 2 * GiB), (7, 1024 * GiB)):
        spec = old(replace(GROWS, max_cpu=cpus, max_memory=memory), memory_hotplug=memory_hotplug)
        assert backend.find_adoptee("a", "db", spec).headroom
        restart(backend, machine, spec)
        now = listed(backend, "db")
        assert (now.state, now.size, now.record) == (MachineState.RUNNING, size, RECORD)
        assert Size(cpus, memory - now.limits.memory_step + 1).fits_in(now.limits.largest)
        backend.resize(machine, size := size + Size(1, 256 * MiB))
        assert listed(backend, "db").size == size
        assert backend.find_adoptee("a", "db", spec).headroom == ()
        host.virsh("destroy", "db")


class Crash(BaseException):
    pass


@pytest.mark.parametrize("crashes", [False, True])
def test_a_vm_that_does_not_start_with_room_gets_its_definition_back(host, backend, crashes):
    # QEMU refuses a second device with the ID that ours has.
    clash = (
        "<qemu:commandline><qemu:arg value='-object'/>"
        "<qemu:arg value='iothread,id=memua-hotnode-memory0'/></qemu:commandline>"
    )
    vnc = "<graphics type='vnc' passwd='hunter2'><listen type='none'/></graphics>"
    define(host, plain_domain("db", "q35", extra=clash, devices=vnc))
    machine = adopted(backend, "db")
    before = definition(host, "db")

    def crash(_):
        raise Crash

    if crashes:
        with pytest.MonkeyPatch.context() as patch, suppress(Crash):
            patch.setattr(libvirt.virDomain, "create", crash)
            backend.boot(machine, old())
        assert "virtio-mem" in host.virsh("dumpxml", "db")
        assert "hunter2" not in host.virsh("dumpxml", "db")
    with pytest.raises(RefusedError, match="has its old definition back"):
        backend.boot(machine, old())
    assert canonicalize(definition(host, "db"), strip_text=True) == canonicalize(
        before, strip_text=True
    )
    backend.boot(machine, None)
    assert listed(backend, "db").state is MachineState.RUNNING


def test_an_adopted_vm_is_never_deleted_or_forced_off(host, connect):
    backend, name = connect(host.uri, timeout="1s"), "Büro <1> & 'co'"
    define(host, plain_domain(name))
    host.virsh("start", name)
    machine, before = adopted(connect(host.uri), name), contents(host)
    with pytest.raises(TryAgainError, match="never forced off"):
        backend.shut_down(machine)
    backend = connect(host.uri)
    for target in (ref(machine), MachineRef(name, "a")):
        with pytest.raises(RefusedError, match="is adopted"):
            backend.delete(target)
    with pytest.raises(RefusedError, match="adopted"):
        backend.create(launch(name=name))
    backend.save_record(machine, RECORD | {"size": "1"})
    with pytest.raises(RefusedError, match="is adopted"):
        backend.delete(ref(machine))
    assert (backend.check([old()]), backend.console_tail(machine)) == ([], "")
    assert (listed(backend, name).state, contents(host)) == (MachineState.RUNNING, before)


def test_the_mark_has_all_that_the_first_release_reads(host, backend):
    define(host, plain_domain("db"))
    adopted(backend, "db")
    mark = fromstring(definition(host, "db")).find(f"metadata/{{{NAMESPACE}}}machine")
    assert (mark.get("format"), mark.get("phase")) == ("1", "made"), tostring(mark)
    assert mark.attrib.keys() >= {"cluster", "name", "uuid", "providerID", "pool"}


def test_a_domain_is_found_by_name_or_uuid_unless_that_fits_two(host, backend):
    define(host, plain_domain("db"))
    uuid = host.virsh("domuuid", "db").strip()
    assert backend.find_adoptee("a", "d", old()) is None
    assert backend.find_adoptee("a", uuid.upper(), old()).machine.name == "db"
    define(host, plain_domain(uuid))
    with pytest.raises(RefusedError, match=f"fits 2 domains: say .*libvirt:///{uuid}"):
        backend.find_adoptee("a", uuid, old())
    assert backend.find_adoptee("a", f"libvirt:///{uuid}", old()).machine.name == "db"


def test_what_is_somebodys_machine_already_is_refused(host, backend, connect):
    made = backend.create(launch())
    with pytest.raises(RefusedError, match="made by hotnode"):
        backend.find_adoptee("a", made.name, old())
    for call in (backend.release, backend.shut_down):
        with pytest.raises(RefusedError, match="made by hotnode"):
            call(made)
    define(host, plain_domain("db"))
    other = connect(host.uri, cluster="other")
    seen = other.find_adoptee("a", "db", old()).machine
    adopted(backend, "db")
    for name in (made.name, "db"):
        with pytest.raises(RefusedError, match="machine of cluster lab"):
            other.find_adoptee("a", name, old())
    with pytest.raises(RefusedError, match="machine of cluster lab"):
        other.adopt(seen, RECORD)
    other.release(seen)
    assert listed(backend, "db").size == SMALL


def test_a_vm_that_a_restart_would_lose_or_change_is_refused(host, backend):
    define(host, plain_domain("db"))
    host.virsh("start db; managedsave db")
    with pytest.raises(RefusedError, match=r"is saved.*start it first"):
        backend.find_adoptee("a", "db", old())
    machine = adopted(backend, "db", old(None))
    with pytest.raises(RefusedError, match="is saved"):
        backend.boot(machine, old())
    backend.release(machine)
    host.virsh("start db; setmaxmem db 1GiB --config")
    with pytest.raises(RefusedError, match="would start again with 1 CPU, 1Gi"):
        backend.find_adoptee("a", "db", old())
    host.virsh("undefine", "db")
    with pytest.raises(RefusedError, match="transient"):
        backend.find_adoptee("a", "db", old())


@pytest.mark.parametrize(
    ("xml", "spec", "why"),
    [
        (plain_domain("db").replace("<acpi/>", ""), old(), "needs ACPI"),
        (plain_domain("db"), old(replace(GROWS, mode="balloon")), "resize.mode: hotplug"),
        (plain_domain("db"), old(replace(GROWS, max_cpu=256)), "lower resize.maxCpu"),
        (plain_domain("db", sizes=TWO_CELLS, devices=DIMM.format(0)), old(), "in each cell"),
        *(
            (plain_domain("db", extra=extra), old(), why)
            for extra, why in [
                ("<memoryBacking><hugepages/></memoryBacking>", "huge pages"),
                ("<memoryBacking><locked/></memoryBacking>", "memoryHotplug: dimm"),
                ("<memtune><hard_limit unit='GiB'>1</hard_limit></memtune>", "hard_limit of 1Gi"),
            ]
        ),
    ],
    ids=["acpi", "balloon", "vcpus", "uneven", "huge pages", "locked", "hard limit"],
)
def test_what_cannot_be_given_room_is_refused_with_the_reason(host, backend, xml, spec, why):
    define(host, xml)
    with pytest.raises(RefusedError, match=f"db cannot be given room to grow: .*{why}"):
        backend.find_adoptee("a", "db", spec)
    assert backend.find_adoptee("a", "db", old(None)).headroom == ()


def test_a_vm_on_huge_pages_can_still_get_room_for_vcpus(host, backend):
    define(host, plain_domain("db", extra="<memoryBacking><hugepages/></memoryBacking>"))
    found = backend.find_adoptee("a", "db", old(replace(GROWS, max_memory=None)))
    assert found.headroom == ("raise the vCPU maximum from 1 to 4",)
