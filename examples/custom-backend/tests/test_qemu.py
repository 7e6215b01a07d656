import os
import signal
import subprocess
from dataclasses import replace

import pytest
from hotnode_qemu import QemuBackend, QemuMachine, QemuSettings

from cloudprovider.sdk import GiB, GroupSpec, MiB, Size
from cloudprovider.sdk.conformance import Conformance, Subject


class TestQemu(Conformance):
    @pytest.fixture
    def subject(self, tmp_path):
        image = tmp_path / "blank.qcow2"
        subprocess.run(["qemu-img", "create", "-q", "-f", "qcow2", image, "1G"], check=True)
        settings = QemuSettings(
            directory=tmp_path, cpu=4, memory=GiB, accelerator="tcg", nic="user,restrict=on"
        )
        group = GroupSpec(name="workers", machine=QemuMachine(image=image), size=Size(1, 128 * MiB))

        def read(machine, file):
            return next(tmp_path.glob(f"*/{machine.name}/{file}")).read_text(encoding="utf-8")

        return Subject(
            backend=lambda cluster: QemuBackend(cluster, settings),
            group=group,
            oversized_group=replace(group, size=Size(1, 2 * GiB)),
            misconfigured_group=replace(group, machine=QemuMachine(image=tmp_path / "absent")),
            resources=lambda: [*tmp_path.glob("*.qcow2"), *tmp_path.glob("*/*")],
            power_off=lambda machine: os.kill(int(read(machine, "pid")), signal.SIGKILL),
            user_data=lambda machine: read(machine, "seed/user-data"),
        )
