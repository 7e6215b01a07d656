"""QEMU guests on libvirt hosts. docs/libvirt.md is the manual."""

from providers.libvirt.backend import LibvirtBackend
from providers.libvirt.settings import LibvirtSettings, MachineSettings

__all__ = ["LibvirtBackend", "LibvirtSettings", "MachineSettings"]
