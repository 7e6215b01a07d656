"""A group's `machine` section."""

from typing import Literal, Self

from pydantic import model_validator

from cloudprovider.sdk import Settings
from providers.libvirt.settings.text import Text, VolumeName


class MachineSettings(Settings):
    image: VolumeName
    machine_type: Text = "q35"
    firmware: Literal["bios", "uefi"] = "bios"
    kernel: VolumeName | None = None
    initrd: VolumeName | None = None
    cmdline: Text | None = None
    cpu_mode: Literal["host-model", "host-passthrough"] = "host-model"
    memory_hotplug: Literal["virtio-mem", "dimm"] = "virtio-mem"
    remove_cpus: bool = False

    @model_validator(mode="after")
    def _has_a_kernel_if_needed(self) -> Self:
        if not self.kernel and (self.initrd or self.cmdline):
            raise ValueError("initrd and cmdline are for direct boot: set kernel too")
        return self
