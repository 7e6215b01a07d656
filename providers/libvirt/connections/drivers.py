"""libvirt's drivers for storage, networks, interfaces and devices, which a host can be without."""

import libvirt

from providers.libvirt.errors import is_disconnect


def is_missing_driver(connection: libvirt.virConnect, error: libvirt.libvirtError) -> bool:
    """With modular daemons, the one that we talk to reports that it cannot reach another."""
    unreachable = is_disconnect(error) and connection.isAlive()
    return bool(unreachable) or error.get_error_code() == libvirt.VIR_ERR_NO_SUPPORT


def how_to_start(driver: str) -> str:
    return (
        f"install libvirt's {driver} driver; "
        f"with modular daemons, run `systemctl enable --now virt{driver}d.socket`"
    )
