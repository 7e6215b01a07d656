"""What another process uses."""

import re
import time
from pathlib import Path


def cpu_seconds(process):
    # The id of its CPU clock, as clock_getcpuclockid(3) gives it. /proc counts only in 10 ms.
    return time.clock_gettime(~process.pid << 3 | 2)


def resident_mib(process):
    """Now, and at the peak."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return tuple(int(re.search(rf"{key}:\s+(\d+)", status)[1]) / 1024 for key in ("VmRSS", "VmHWM"))
