"""Merging `machine.domainXml` into a new definition."""

from xml.etree.ElementTree import Element

from providers.libvirt.elements import attribute, parse_verbatim
from providers.libvirt.settings.domain_xml import Fragment, adjusts

# Ours are only defaults, and their attributes would not mix with others.
_REPLACED = {
    "cpu": ("maxphysaddr",),
    "devices": ("video", "rng", "controller[@type='usb']"),
}


def merge(domain: Element, fragment: Fragment) -> None:
    theirs = parse_verbatim(fragment.text)
    for parent, paths in _REPLACED.items():
        ours = domain.findall(parent)[0]
        for path in paths:
            if theirs.find(f"{parent}/{path}") is not None:
                ours[:] = [child for child in ours if child not in ours.findall(path)]
    devices = domain.findall("devices")[0]
    interfaces = iter(devices.findall("interface"))
    disks = {attribute(disk, "target", "dev"): disk for disk in devices.iterfind("disk")}
    for device in theirs.iterfind("devices/*"):
        if device.tag == "interface":
            _overlay(next(interfaces), device)
        elif device.tag == "disk" and adjusts(device):
            _overlay(disks[attribute(device, "target", "dev")], device)
        else:
            devices.append(device)
    theirs[:] = [child for child in theirs if child.tag != "devices"]
    _overlay(domain, theirs)


def _overlay(ours: Element, theirs: Element) -> None:
    ours.attrib.update(theirs.attrib)
    if theirs.text and theirs.text.strip():
        ours.text = theirs.text
    # As they were, so that a list of theirs, such as timers, is not folded into its first entry.
    own = {child.tag: child for child in ours}
    for child in theirs:
        if child.tag in own:
            _overlay(own[child.tag], child)
        else:
            ours.append(child)
