"""The account of PCI devices. The host is real but its devices are not, so nothing is started."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from xml.etree.ElementTree import fromstring

import libvirt
import pytest

from cloudprovider.sdk import NoCapacityError
from tests.support.libvirt_hosts import (
    ROOMY,
    contents,
    define,
    group,
    launch,
    plain_domain,
    ref,
)

GPU, SOUND = "10de:2236", "10de:1aef"
ADDRESS = "<source><address type='pci' bus='0xe1' slot='0' function='1'/></source>"


def function(bus, number, model, iommu_group, driver="vfio-pci"):
    vendor, product = model.split(":")
    xml = (
        f"<device><driver><name>{driver}</name></driver><capability type='pci'><domain>0</domain>"
        f"<bus>{bus}</bus><slot>0</slot><function>{number}</function><product id='0x{product}'/>"
        f"<vendor id='0x{vendor}'/>{f'<iommuGroup number={iommu_group!r}/>' if iommu_group else ''}"
        "</capability></device>"
    )
    return SimpleNamespace(XMLDesc=lambda: xml)


@pytest.fixture
def present(monkeypatch):
    devices = []
    monkeypatch.setattr(libvirt.virConnect, "listAllDevices", lambda *_: devices)
    monkeypatch.setattr(libvirt.virDomain, "create", lambda _: None)
    return devices


def given(host, made):
    hostdevs = fromstring(host.virsh("dumpxml", made.name)).findall("devices/hostdev")
    assert {each.get("managed") for each in hostdevs} == {"no"}
    addresses = (each.find("source/address") for each in hostdevs)
    return [(int(each.get("bus"), 16), int(each.get("function"), 16)) for each in addresses]


def test_each_iommu_group_goes_to_one_machine_even_while_that_is_stopped(host, backend, present):
    present += [function(0xE1, 0, GPU, "7"), function(0xE2, 0, GPU, "7")]
    present += [function(0xE3, 0, GPU, "8"), function(0xE4, 0, GPU, "9", "nvidia")]
    spec = group(devices=[{"pci": GPU}])
    with ThreadPoolExecutor() as threads:
        made = list(threads.map(backend.create, [launch(spec), launch(spec)]))
    assert sorted(given(host, each) for each in made) == [[(0xE1, 0)], [(0xE3, 0)]]
    before = contents(host)
    with pytest.raises(NoCapacityError, match="10de:2236: 0 free, of 3 bound to vfio-pci"):
        backend.create(launch(spec))
    assert contents(host) == before
    for each in made:
        backend.delete(ref(each))
    pair = backend.create(launch(group(devices=[{"pci": GPU, "count": 2}])))
    assert given(host, pair) == [(0xE1, 0), (0xE2, 0)]


@pytest.mark.parametrize(
    "theirs",
    [
        f"<hostdev mode='subsystem' type='pci'>{ADDRESS}</hostdev>",
        f"<interface type='hostdev'>{ADDRESS}</interface>",
    ],
    ids=["hostdev", "interface"],
)
def test_a_group_in_somebody_elses_stopped_domain_is_left_alone(host, backend, present, theirs):
    for bus in (0xE1, 0xE2):
        present += [function(bus, 0, GPU, str(bus)), function(bus, 1, SOUND, str(bus))]
    define(host, plain_domain("theirs", devices=theirs))
    made = backend.create(launch(group(devices=[{"pci": GPU}, {"pci": SOUND, "resource": ""}])))
    assert given(host, made) == [(0xE2, 0), (0xE2, 1)]


@pytest.mark.parametrize(
    ("devices", "fix"),
    [
        ([], "compare with `lspci -nn`"),
        ([function(0xE1, 0, GPU, None)], "turn on the IOMMU"),
        ([function(0xE1, 0, GPU, "7", "nvidia")], "driverctl set-override 0000:e1:00.0 vfio-pci"),
        (
            [function(0xE1, 0, GPU, "7"), function(0xE1, 1, SOUND, "7", "snd_hda_intel")],
            "bind 0000:e1:00.1 to vfio-pci too",
        ),
    ],
)
def test_a_device_that_the_owner_has_not_set_aside_is_reported(
    host, connect, present, devices, fix
):
    present += devices
    backend = connect(host.uri, overcommit=ROOMY["overcommit"] | {"memory": 1})
    (finding,) = backend.check([spec := group(devices=[{"pci": GPU}])])
    assert (finding.severity, fix in finding.fix) == ("error", True)
    with pytest.raises(NoCapacityError):
        backend.create(launch(spec))


def test_devices_are_in_the_template_under_their_plugins_names(connect, mock_host):
    devices = [
        {"pci": GPU, "count": 2},
        {"pci": "10de:20b5"},
        {"pci": SOUND, "resource": ""},
        {"pci": "1002:740f"},
        {"pci": "8086:154c", "resource": "intel.com/sriov"},
        {"pci": "144d:a808"},
    ]
    resources = connect(mock_host()).describe(group(devices=devices)).resources
    assert resources == {"nvidia.com/gpu": 3, "amd.com/gpu": 1, "intel.com/sriov": 1}
