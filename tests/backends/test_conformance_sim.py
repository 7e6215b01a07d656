from contextlib import contextmanager
from dataclasses import replace

import pytest

from cloudprovider.sdk import GiB, GroupSpec, ResizeMode, ResizeSpec, Size
from cloudprovider.sdk.conformance import Conformance, Subject
from providers.sim import SimBackend, SimMachine, SimSettings


class TestSim(Conformance):
    @pytest.fixture
    def subject(self, tmp_path):
        hosts = [{"name": name, "cpu": 16, "memory": "32Gi"} for name in "ab"]
        settings = SimSettings(hosts=hosts, state_dir=tmp_path)
        resize = ResizeSpec(mode=ResizeMode.HOTPLUG, max_cpu=4, max_memory=8 * GiB)
        group = GroupSpec(name="workers", machine=SimMachine(), size=Size(2, GiB), resize=resize)

        @contextmanager
        def silence(host):
            faults = tmp_path / "faults.json"
            faults.write_text(f'[{{"effect": "tryAgain", "host": "{host}"}}]')
            yield
            faults.unlink(missing_ok=True)

        return Subject(
            backend=lambda cluster: SimBackend(cluster, settings),
            group=group,
            oversized_group=replace(group, size=Size(64, GiB), resize=None),
            silence=silence,
            resources=lambda: list(tmp_path.glob("machines/*")),
        )
