"""KVM definitions against libvirt's schema and parser."""

from dataclasses import replace
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import fromstring

import libvirt
import pytest

from cloudprovider.sdk import GiB, Size
from providers.libvirt import LibvirtSettings
from providers.libvirt.hardware import Hardware
from providers.libvirt.making.definition import Definition
from providers.libvirt.making.links import Link
from providers.libvirt.mark import Mark, Phase
from providers.libvirt.settings.machines import Interface
from tests.support.libvirt_hosts import GROWS, SMALL, group, settings

STORED = fromstring((Path(__file__).parent / "fixtures/domain-format-1.xml").read_text())


@pytest.mark.parametrize("phase", [Phase.DRAFT, Phase.STARTING])
@pytest.mark.parametrize(
    "machine",
    [{}, {"firmware": "uefi", "memoryHotplug": "dimm", "cpuMode": "host-passthrough"}],
    ids=["defaults", "others"],
)
def test_a_kvm_definition_is_valid_and_has_the_groups_sizes(mock_host, machine, phase):
    uri, spec = mock_host(), group(resize=GROWS, **machine)
    definition = Definition(
        settings=LibvirtSettings.model_validate(settings([uri], virtualization="kvm")),
        group=spec,
        directory=PurePosixPath("/pool"),
        links=(Link(Interface(bridge="br0"), "52:00:00:00:00:01"),),
        console_log=True,
    )
    xml = definition.to_xml(replace(Mark.read(STORED, "lab"), phase=phase))
    domain = libvirt.open(uri).defineXMLFlags(xml, libvirt.VIR_DOMAIN_DEFINE_VALIDATE)
    parsed = fromstring(domain.XMLDesc())
    hardware = Hardware.read(parsed)
    assert (hardware.kvm, hardware.size, hardware.largest) == (True, SMALL, Size(4, 2 * GiB))
    assert parsed.find("cpu").get("mode") == spec.machine.cpu_mode
    assert parsed.find("features/tcg") is None
