"""The backend's part of the config file. Nothing here imports libvirt."""

from providers.libvirt.settings.hosts import HostSettings, LibvirtSettings, Overcommit, Reserved
from providers.libvirt.settings.machines import MachineSettings
from providers.libvirt.settings.text import volume_name

__all__ = [
    "HostSettings",
    "LibvirtSettings",
    "MachineSettings",
    "Overcommit",
    "Reserved",
    "volume_name",
]
