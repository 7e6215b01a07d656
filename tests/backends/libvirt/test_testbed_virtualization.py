"""The testbed's choice between KVM and emulation. No test here opens /dev/kvm."""

import os
from pathlib import Path

import pytest

from testbed import virtualization
from testbed.errors import SetupError
from tests.support import machine

DENIED = "Could not access KVM kernel module: Permission denied"


class Computer:
    """CPU flags, and a QEMU that notes its arguments."""

    def __init__(self, directory: Path) -> None:
        self.cpu_info = directory / "cpuinfo"
        self.qemu_arguments = directory / "arguments"
        self._qemu = directory / "qemu-system-x86_64"

    def has(self, flags: str, qemu: str) -> None:
        self.cpu_info.write_text(f"processor\t: 0\nflags\t\t: fpu {flags} lm\n")
        self._qemu.write_text(f'#!/bin/sh\necho "$@" >{self.qemu_arguments}\n{qemu}\n')
        self._qemu.chmod(0o700)


@pytest.fixture
def computer(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Computer:
    computer = Computer(tmp_path)
    monkeypatch.setattr(virtualization, "_CPU_INFO", computer.cpu_info)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    return computer


def test_the_trial_guest_runs_on_a_real_qemu() -> None:
    machine.require("qemu-system-x86_64")

    assert virtualization.trial_failure("tcg") is None
    assert "invalid accelerator" in str(virtualization.trial_failure("none-such"))


@pytest.mark.parametrize("flag", ["vmx", "svm"])
@pytest.mark.parametrize("wanted", [None, "kvm"])
def test_kvm_is_used_where_a_guest_runs(
    computer: Computer, flag: str, wanted: virtualization.Virtualization | None
) -> None:
    computer.has(flag, qemu="exit 85")

    assert virtualization.choose(wanted) == ("kvm", "KVM")
    assert "-accel kvm" in computer.qemu_arguments.read_text()


@pytest.mark.parametrize(
    ("flags", "qemu", "reason"),
    [
        ("hypervisor svm_lock", "exit 85", "neither vmx nor svm"),
        ("vmx", f"echo {DENIED} >&2; exit 1", DENIED),
        ("svm", "exit 0", "status 0"),
    ],
)
def test_where_kvm_fails_the_default_emulates_and_asking_for_it_is_an_error(
    computer: Computer, flags: str, qemu: str, reason: str
) -> None:
    computer.has(flags, qemu)

    chosen, description = virtualization.choose(None)

    assert chosen == "tcg"
    assert reason in description
    with pytest.raises(SetupError, match=reason):
        virtualization.choose("kvm")


@pytest.mark.parametrize(("flags", "wanted"), [("hypervisor", None), ("vmx", "tcg")])
def test_kvm_is_not_tried_without_the_flags_or_against_the_users_wish(
    computer: Computer, flags: str, wanted: virtualization.Virtualization | None
) -> None:
    computer.has(flags, qemu="exit 85")

    assert virtualization.choose(wanted)[0] == "tcg"
    assert not computer.qemu_arguments.exists()
