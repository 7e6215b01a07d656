"""Chooses between KVM and emulation (TCG), by trying KVM."""

import subprocess
import tempfile
from pathlib import Path
from typing import Literal

from testbed.errors import SetupError

Virtualization = Literal["kvm", "tcg"]

_CPU_INFO = Path("/proc/cpuinfo")
_PATIENCE = 60
# At the reset vector: mov al, 42; out 0xf4, al. QEMU then exits with twice that, plus one.
_FIRMWARE = bytes(0xFFF0) + bytes([0xB0, 42, 0xE6, 0xF4]).ljust(16, b"\0")
_GUEST_RAN = 85


def choose(wanted: Virtualization | None) -> tuple[Virtualization, str]:
    """Return the choice, and words for the user. With nothing `wanted`, KVM if it works."""
    if wanted == "tcg":
        return "tcg", "emulated (TCG)"
    # The flags come first: without them, a /dev/kvm is not one that QEMU should be given.
    if not {"vmx", "svm"} & set(_CPU_INFO.read_text().split()):
        obstacle: str | None = "the CPU shows neither vmx nor svm"
    else:
        obstacle = trial_failure("kvm")
    if not obstacle:
        return "kvm", "KVM"
    if wanted == "kvm":
        raise SetupError(f"KVM does not work here ({obstacle}): use --virtualization tcg")
    return "tcg", f"emulated (TCG), because KVM does not work here: {obstacle}"


def trial_failure(accelerator: str) -> str | None:
    """Run a guest of two instructions, and return why that failed, if it did."""
    with tempfile.NamedTemporaryFile() as firmware:
        Path(firmware.name).write_bytes(_FIRMWARE)
        command = ["qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot"]
        command += ["-display", "none", "-accel", accelerator, "-cpu", "max", "-m", "16"]
        command += ["-bios", firmware.name, "-device", "isa-debug-exit,iobase=0xf4"]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE)
        except subprocess.TimeoutExpired:
            return f"a trial guest did not finish in {_PATIENCE} s"
    if done.returncode == _GUEST_RAN:
        return None
    return " ".join(done.stderr.split()) or f"QEMU exited with status {done.returncode}"
