"""Extra disks and interfaces, and `domainXml`."""

import re
from dataclasses import replace
from xml.etree.ElementTree import fromstring

import pytest
import yaml

from cloudprovider.config import loading
from cloudprovider.sdk import GiB, MiB, MisconfiguredError, ResizeMode
from providers.libvirt import LibvirtBackend
from tests.support.libvirt_hosts import BRIDGE, GROWS, contents, group, launch, listed, ref
from tests.support.tiny_guest import report
from tests.support.waiting import until

TUNING = """<domain xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
  <!-- For the database. -->
  <description>R&amp;D</description>
  <metadata><ops:team xmlns:ops='urn:ops'>db</ops:team></metadata>
  <clock><timer name='rtc' tickpolicy='catchup'/><timer name='hpet' present='no'/></clock>
  <devices>
    <disk><target dev='vdc'/><driver cache='unsafe'/></disk>
    <interface/>
    <interface><link state='down'/></interface>
    <video><model type='cirrus'/></video>
    <watchdog model='i6300esb'/>
  </devices>
  <qemu:commandline><qemu:env name='TEAM' value='db'/></qemu:commandline>
</domain>"""
BALLOON = replace(GROWS, mode=ResizeMode.BALLOON)


@pytest.fixture
def xml_file(tmp_path):
    def write(text):
        file = tmp_path / "extra.xml"
        file.write_text(f"<domain>{text}</domain>" if "<domain" not in text else text)
        return str(file)

    return write


def test_a_guest_sees_its_extra_hardware_and_delete_removes_only_our_disks(
    host, connect, network, other_pool, xml_file
):
    backend = connect(host.uri, network=network())
    spec = group(
        boots=True,
        resize=GROWS,
        disks=[{"size": "32Mi"}, {"size": "2Gi", "pool": "other"}],
        interfaces=[{"network": network(), "mtu": 1400, "dhcp": True}, {"bridge": BRIDGE}],
        domainXml=xml_file(TUNING),
    )
    before = contents(host)
    assert backend.check([spec]) == []
    made = backend.create(launch(spec))
    xml = fromstring(host.virsh("dumpxml", made.name))
    macs = [mac.get("address") for mac in xml.iterfind("devices/interface/mac")]
    seen = report(host, made.name)
    assert seen.disks == f"disk1:{32 * MiB},disk2:{2 * GiB},"
    assert seen.interfaces == f"{macs[1]}/1400,{macs[2]}/1500,"
    until(lambda: listed(backend, made.name).addresses == (seen.address,), "its lease")
    assert "8086:25ab" in seen.pci
    assert macs[1] in contents(host)
    assert (xml.findtext("description"), xml.findtext("metadata/{urn:ops}team")) == ("R&D", "db")
    assert (xml.find("clock").get("offset"), len(xml.find("clock"))) == ("utc", 2)
    caches = [driver.get("cache") for driver in xml.iterfind("devices/disk/driver")]
    assert caches == [None, None, "unsafe", None]
    assert [i.find("link") is None for i in xml.iter("interface")] == [True, False, True]
    assert [model.get("type") for model in xml.iterfind("devices/video/model")] == ["cirrus"]
    assert backend.check([spec]) == []

    (ours,) = other_pool.iterdir()
    theirs = ours.name.replace("disk2", "disk3")
    host.virsh("vol-create-as", "other", theirs, "1M")
    host.virsh("attach-disk", made.name, f"/var/lib/libvirt/other/{theirs}", "vdx", "--config")
    backend.delete(ref(made))
    assert contents(host) == before | {theirs}
    (finding,) = backend.check([spec])
    assert (theirs in finding.problem, "--pool other" in finding.fix) == (True, True)


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"disks": [{"size": "1Gi", "pool": "x"}]}, "there is no pool x"),
        ({"interfaces": [{"network": "x"}]}, "there is no network x"),
        ({"interfaces": [{"bridge": "x"}]}, "there is no bridge x"),
        (
            {"domainXml": "<devices><watchdog model='x'/></devices>"},
            "libvirt refuses the domainXml",
        ),
    ],
)
def test_what_a_host_lacks_is_reported_and_leaves_nothing(host, backend, xml_file, keys, problem):
    if "domainXml" in keys:
        keys = {"domainXml": xml_file(keys["domainXml"])}
    spec, before = group(**{"disks": [{"size": "1Gi"}]} | keys), contents(host)
    (finding,) = backend.check([spec])
    assert problem in finding.problem
    with pytest.raises(MisconfiguredError):
        backend.create(launch(spec))
    assert contents(host) == before


def test_a_misspelled_element_fails_the_launch(backend, xml_file):
    with pytest.raises(MisconfiguredError, match="schema"):
        backend.create(launch(group(domainXml=xml_file("<descripton>db</descripton>"))))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<domain><devices></domain>", "not XML"),
        ("<!DOCTYPE domain><domain/>", "DOCTYPE"),
        ("<domains/>", "put it inside <domain>"),
        ("<domain type='kvm'/>", "set the backend's virtualization"),
        ("<name>x</name>", "sets name, which hotnode owns"),
        ("<vcpu>4</vcpu>", "number of vCPUs"),
        ("<cpu><numa/></cpu>", "numa.cells"),
        ("<os><kernel>/x</kernel></os>", "set machine.firmware, kernel"),
        ("<metadata><machine xmlns='urn:hotnode:machine'/></metadata>", "hotnode owns"),
        ("<memoryBacking><hugepages/></memoryBacking>", "only ordinary memory"),
        ("<memoryBacking><locked/></memoryBacking>", "memoryHotplug: dimm"),
        ("<cpu><topology sockets='1' cores='2' threads='1'/></cpu>", "the group's 4 vCPUs"),
        ("<devices><hostdev/></devices>", "set machine.devices"),
        ("<devices><interface type='bridge'/></devices>", "set machine.interfaces"),
        ("<devices><interface/><interface/></devices>", "more interfaces"),
        ("<devices><disk><target dev='vdc'/></disk></devices>", "add to disks"),
        ("<devices><disk><source/><target dev='vdc'/></disk></devices>", "would write to"),
        ("<devices><disk><source/><readonly/><target dev='vda'/></disk></devices>", "replaces vda"),
    ],
)
def test_a_domain_xml_that_cannot_work_is_refused(xml_file, text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        LibvirtBackend.validate_group(group(resize=GROWS, domainXml=xml_file(text)))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"domainXml": "/nonexistent.xml"}, "No such file"),
        ({"domainXml": "<domain/>"}, "path of an XML file"),
        ({"disks": [{"size": "200"}]}, "write 200Gi"),
        ({"interfaces": [{"mtu": 9000}]}, "either bridge or network"),
        ({"devices": [{"pci": "0000:01:00.0"}]}, "VENDOR:PRODUCT"),
        ({"devices": [{"pci": "10de:2236", "resource": "gpu"}]}, "device plugin"),
        ({"devices": [{"pci": "10de:2236"}, {"pci": "10DE:2236"}]}, "with a count"),
        ({"devices": [{"pci": "10de:2236"}], "resize": BALLOON}, "a balloon frees none"),
        (
            {"devices": [{"pci": "10de:2236"}], "resize": replace(GROWS, max_memory=256 * GiB)},
            "memoryHotplug: dimm",
        ),
    ],
)
def test_hardware_that_cannot_work_is_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        LibvirtBackend.validate_group(group(**keys))


def test_domain_xml_is_watched_and_outdates_machines_by_its_content(tmp_path):
    def load(name, text):
        (tmp_path / name).write_text(text)
        machine = {
            "image": "a",
            "domainXml": name,
            "addresses": {"range": "10.0.5.9", "prefix": 24},
        }
        workers = {"backend": "kvm", "maxSize": 1, "cpu": 1, "memory": "2Gi", "machine": machine}
        kvm = {"type": "libvirt", "hosts": [{"uri": "qemu:///system"}], "bridge": "br0"}
        config = {"cluster": "lab", "backends": {"kvm": kvm}, "groups": {"workers": workers}}
        (tmp_path / "hotnode.yaml").write_text(
            yaml.safe_dump(config | {"apiVersion": "hotnode/v1"})
        )
        loaded = loading.load(tmp_path / "hotnode.yaml")
        assert loaded.files == [tmp_path / name]
        return loaded.groups["workers"].launch_digest

    digest = load("a.xml", "<domain><title>db</title></domain>")
    assert load("b.xml", "<domain>\n  <!-- why -->\n  <title>db</title>\n</domain>") == digest
    assert load("a.xml", "<domain><title>web</title></domain>") != digest
