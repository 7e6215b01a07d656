"""The balloon device: taking back what a guest is not to use, and asking what it can spare."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import libvirt

from cloudprovider.sdk import KiB, Size
from providers.libvirt.domains import LIVE, SAVED, Guest
from providers.libvirt.elements import attribute
from providers.libvirt.errors import ignoring, partly_done
from providers.libvirt.hardware import Hardware
from providers.libvirt.making.definition import STATISTICS_PERIOD

_CPU_PERIOD = 100_000
_UNLIMITED = -1
_WAIT_FOR_REPORT = 4 * STATISTICS_PERIOD


def move(guest: Guest, size: Size) -> None:
    """The mark comes last, so that a listing never shows a size that is only partly in force."""
    assert guest.mark.balloon
    with partly_done():
        guest.domain.handle.setMemoryFlags(size.memory // KiB, guest.definitions())
        cap_cpu(guest, size.cpu)
        guest.save(replace(guest.mark, balloon=replace(guest.mark.balloon, size=size)))


def cap_cpu(guest: Guest, cpus: int) -> None:
    """A host without the CPU controller refuses the cap, and starts no domain that has one.

    So it is not part of a new definition, and is saved only once the running domain has taken it.
    """
    whole = cpus == Hardware.read(guest.domain.xml).largest.cpu
    quota = _UNLIMITED if whole else cpus * _CPU_PERIOD
    cap, definitions = {"global_period": _CPU_PERIOD, "global_quota": quota}, guest.definitions()
    with ignoring(libvirt.VIR_ERR_OPERATION_INVALID, libvirt.VIR_ERR_OPERATION_UNSUPPORTED):
        # The binding first reads the parameters, which libvirt allows for one definition at a time.
        for flag in LIVE, SAVED:
            if flag & definitions:
                guest.domain.handle.setSchedulerParametersFlags(cap, flag)


def spare_memory(guest: Guest) -> int | None:
    """Wait for the guest's next report: the time on its last is by the host's clock, not ours."""
    handle = guest.domain.handle
    if not guest.domain.active or "usable" not in (last := handle.memoryStats()):
        return None
    deadline = time.monotonic() + _WAIT_FOR_REPORT
    with _reporting(guest):
        while time.monotonic() < deadline:
            time.sleep(STATISTICS_PERIOD / 8)
            report = handle.memoryStats()
            if "usable" in report and report.get("last_update") != last.get("last_update"):
                return min(int(report["usable"]) * KiB, Hardware.read(guest.domain.xml).held.memory)
    return None


@contextmanager
def _reporting(guest: Guest) -> Iterator[None]:
    """An adopted guest may report seldom or only at boot, and its definition is not ours."""
    period = int(attribute(guest.domain.xml, "devices/memballoon/stats", "period") or 0)
    if 0 < period <= STATISTICS_PERIOD:
        yield
        return
    guest.domain.handle.setMemoryStatsPeriod(STATISTICS_PERIOD, LIVE)
    try:
        yield
    finally:
        guest.domain.handle.setMemoryStatsPeriod(period, LIVE)
