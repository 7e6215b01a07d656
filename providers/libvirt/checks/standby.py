"""Whether a host can keep sleepers."""

from collections.abc import Iterator, Sequence

import libvirt

from cloudprovider.sdk import Finding, GroupSpec, SleepMode, format_bytes
from providers.libvirt.host import Host
from providers.libvirt.settings import MachineSettings
from providers.libvirt.sizes import initial_size
from providers.libvirt.storage.saves import DIRECTORY


def findings(
    host: Host, connection: libvirt.virConnect, groups: Sequence[GroupSpec[MachineSettings]]
) -> Iterator[Finding]:
    if not (saved := [group for group in groups if group.standby is SleepMode.SAVED]):
        return
    free = host.saves.free_space(connection)
    for group in saved:
        if free < initial_size(group).memory + host.settings.reserved.disk:
            problem = (
                f"no standby machine of group {group.name} can be saved: "
                f"{DIRECTORY} has {format_bytes(free)} free"
            )
            fix = "make room there for its memory and reserved.disk, or set standby.mode: paused"
            yield Finding("warning", problem, fix)
