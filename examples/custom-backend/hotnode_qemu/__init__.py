"""Machines as plain QEMU processes on the provider's own host.

Each is a directory, DIRECTORY/CLUSTER/NAME. The path is the cluster's mark, and the files are all
of the state, so the provider can be killed at any point.
"""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from cloudprovider.sdk import (
    Backend,
    Bytes,
    ConfigPath,
    Finding,
    GiB,
    GroupSpec,
    Launch,
    Listing,
    Machine,
    MachineRef,
    MachineState,
    MiB,
    MisconfiguredError,
    NoCapacityError,
    Placement,
    Record,
    RefusedError,
    Settings,
    Shape,
    Size,
    TryAgainError,
)

HOST = "local"
QEMU = "qemu-system-x86_64"


class QemuSettings(Settings):
    directory: ConfigPath
    cpu: int
    """The vCPUs that all machines together may have. So for `memory`."""
    memory: Bytes
    accelerator: Literal["kvm", "tcg"] = "kvm"
    nic: str = "user"
    """As for QEMU's -nic, such as `bridge,br=br0`."""


class QemuMachine(Settings):
    image: ConfigPath
    """A qcow2 image with cloud-init."""


class QemuBackend(Backend[QemuSettings, QemuMachine]):
    settings_model = QemuSettings
    machine_model = QemuMachine

    def __init__(self, cluster: str, settings: QemuSettings) -> None:
        super().__init__(cluster, settings)
        self._home = settings.directory.absolute() / cluster
        self._claiming = threading.Lock()

    def hosts(self) -> Sequence[str]:
        return [HOST]

    def describe(self, group: GroupSpec[QemuMachine]) -> Shape:
        assert group.size  # The inherited validate_group has seen to it.
        size = Size(group.size.cpu, group.size.memory // MiB * MiB)
        return Shape(size=size, disk=group.disk or 20 * GiB, placements=(Placement(HOST),))

    def list_machines(self, host: str) -> Listing:
        return Listing(machines=self._scan(self.cluster), room=self._room())

    def create(self, launch: Launch[QemuMachine]) -> Machine:
        folder, shape = self._home / launch.name, self.describe(launch.group)
        with self._claiming:
            if not (folder / "machine.json").exists():
                if not shape.size.fits_in(self._room()):
                    raise NoCapacityError(f"this host has no room for {shape.size}")
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # User data holds secrets.
                _write(folder, launch.provider_id, shape.size, launch.record)
        if _read(folder).state is MachineState.INCOMPLETE:
            try:
                self._boot(folder, launch, shape)
            except MisconfiguredError:
                shutil.rmtree(folder)  # This error promises that nothing was made.
                raise
        return _read(folder)

    def delete(self, machine: MachineRef) -> None:
        folder = self._home / machine.name
        if pid := _pid(folder):
            os.kill(pid, signal.SIGKILL)
        if folder.exists():
            # These go before the record: while that is there, the core calls again after a crash.
            for name in "disk.qcow2", "seed/user-data":
                (folder / name).unlink(missing_ok=True)
            shutil.rmtree(folder)

    def save_record(self, machine: Machine, record: Record) -> None:
        folder = self._home / machine.name
        if not (folder / "machine.json").exists():
            raise RefusedError(f"{machine.name} is not a machine of {self.cluster}")
        _write(folder, machine.provider_id, machine.size, record)

    def check(self, groups: Sequence[GroupSpec[QemuMachine]]) -> Sequence[Finding]:
        absent = [program for program in (QEMU, "qemu-img") if not shutil.which(program)]
        faults = [(f"{program} is missing", "install QEMU") for program in absent]
        if not self.settings.directory.is_dir():
            faults.append((f"{self.settings.directory} is missing", "create it"))
        for group in groups:
            if not group.machine.image.is_file():
                faults.append((f"{group.machine.image} is missing", "correct machine.image"))
        return [Finding("error", problem, fix) for problem, fix in faults]

    def console_tail(self, machine: Machine) -> str:
        """Having this method is all that it takes to be a `Console`."""
        log = self._home / machine.name / "console.log"
        return log.read_bytes()[-4096:].decode(errors="replace") if log.exists() else ""

    def _scan(self, cluster: str) -> tuple[Machine, ...]:
        # An unmounted disk must not look like a host whose machines are all gone.
        if not self.settings.directory.is_dir():
            raise MisconfiguredError(f"{self.settings.directory} is missing")
        try:
            files = self.settings.directory.glob(f"{cluster}/*/machine.json")
            return tuple(_read(file.parent) for file in files)
        except OSError as error:
            raise TryAgainError(str(error)) from error

    def _room(self) -> Size:
        used = sum((machine.size for machine in self._scan("*")), Size(0, 0))
        return Size(self.settings.cpu, self.settings.memory) - used

    def _boot(self, folder: Path, launch: Launch[QemuMachine], shape: Shape) -> None:
        """Each step overwrites what an interrupted one left, and starting comes last."""
        seed = folder / "seed"
        seed.mkdir(exist_ok=True)
        (seed / "user-data").write_bytes(launch.user_data.encode())
        identity = {"instance-id": launch.name, "local-hostname": launch.name}
        (seed / "meta-data").write_text(json.dumps(identity))
        image, disk = launch.group.machine.image.absolute(), folder / "disk.qcow2"
        _run("qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b", image, disk, shape.disk)

        here = str(folder).replace(",", ",,")
        mac = "52:" + hashlib.sha256(launch.provider_id.encode()).digest()[:5].hex(":")
        _run(
            *(QEMU, "-nodefaults", "-display", "none", "-daemonize", "-pidfile", folder / "pid"),
            *("-machine", "q35", "-accel", self.settings.accelerator, "-cpu", "max"),
            *("-smp", shape.size.cpu, "-m", shape.size.memory // MiB),
            *("-drive", f"if=virtio,format=qcow2,file={here}/disk.qcow2"),
            *("-drive", f"if=virtio,driver=vvfat,read-only=on,label=CIDATA,dir={here}/seed"),
            *("-nic", f"{self.settings.nic},model=virtio-net-pci,mac={mac}"),
            *("-serial", f"file:{folder}/console.log"),
        )


def _write(folder: Path, provider_id: str, size: Size, record: Record) -> None:
    facts = {"id": provider_id, "cpu": size.cpu, "memory": size.memory, "record": dict(record)}
    (folder / "draft.json").write_text(json.dumps(facts))
    (folder / "draft.json").replace(folder / "machine.json")  # A reader sees all of it or none.


def _read(folder: Path) -> Machine:
    facts = json.loads((folder / "machine.json").read_text())
    at_rest = MachineState.STOPPED if (folder / "console.log").exists() else MachineState.INCOMPLETE
    return Machine(
        name=folder.name,
        provider_id=facts["id"],
        host=HOST,
        state=MachineState.RUNNING if _pid(folder) else at_rest,
        size=Size(facts["cpu"], facts["memory"]),
        record=facts["record"],
    )


def _pid(folder: Path) -> int | None:
    """QEMU keeps its pid file locked, so a number that another process now has cannot fool us."""
    try:
        with (folder / "pid").open() as file:
            try:
                os.lockf(file.fileno(), os.F_TEST, 0)
            except (BlockingIOError, PermissionError):
                return int(file.read() or 0) or None
    except FileNotFoundError:
        pass
    return None


def _run(program: str, *arguments: object) -> None:
    command = [program, *map(str, arguments)]
    try:
        subprocess.run(command, check=True, capture_output=True, text=True, timeout=120)
    except FileNotFoundError as error:
        raise MisconfiguredError(f"{program} is missing") from error
    except subprocess.CalledProcessError as error:
        raise MisconfiguredError(" ".join(error.stderr.split())) from error
    except subprocess.TimeoutExpired as error:
        raise TryAgainError(f"{program} did not finish") from error
