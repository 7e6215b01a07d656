"""A network namespace with no route out, so that nothing started here can reach a real network."""

import ctypes
import os
import subprocess
from pathlib import Path

_CLONE_NEWNET = 0x40000000


def leave_network() -> Path:
    """Move this process, and all that it starts, to a new namespace that has only loopback.

    Needs root, and must come before any thread is started. Returns a path for `nsenter --net=`
    that leads back to the first namespace, for installing packages.
    """
    outside = os.open("/proc/self/ns/net", os.O_RDONLY)
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    return Path(f"/proc/{os.getpid()}/fd/{outside}")
